"""The reference solver: spectral in space, and checked by refinement."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from array_api_compat import array_namespace, device

from ._arrays import Array, Doubles
from ._basis import Basis, Line, Plane
from ._blocks import Blocks, spans
from ._characteristics import follow, transport_speed
from ._discretise import make_basis, make_system
from ._interval import Interval
from ._spec import Spec
from ._stepping import Budget, OutOfWorkError, integrate
from ._system import System, initial_spectrum

ERROR_FLOOR = 0.01
"""Errors are relative to the solution's RMS, or to this share of its typical size if larger."""


@dataclass(frozen=True)
class _Effort:
    """Work is counted in grid values × steps, of which one core does about 1e7 in a second."""

    modes: tuple[int, ...]
    tightening: float
    """Of the steps' accuracy, from each level to the next."""
    times_at_once: int
    work_for_a_call: float
    work_for_a_row: float


_EFFORT: dict[type[Basis], _Effort] = {
    Line: _Effort((32, 64, 128, 256, 512, 1024, 2048, 4096), 2.0, 512, 8e7, 4e5),
    Plane: _Effort((12, 16, 24, 36, 54, 80, 120), 2.0, 128, 4e8, 1e8),
    Interval: _Effort((16, 32, 64, 128, 192, 288, 432, 648, 972), 1.6, 512, 6e7, 4e5),
}
_MODES_AT_ONCE = 2**19
_SIDE_AT_ONCE = 256
_LOOSEST_STEP = 1e-3
_LEVELS_BEFORE_CHARACTERISTICS = 4
_VALUES_FOR_A_ROW = 2**12


@dataclass(frozen=True)
class Refined:
    """The finest solution for some `rows` of a batch, which all ended on the same basis."""

    rows: Array
    basis: Basis
    coefficients: Array
    """[mu, time, output, coefficient]"""
    error: Array
    """[mu, time]"""


class Solver:
    """Solves a spec's equations numerically, in float64.

    Each μ is solved again and again, with more modes and a tighter step each time, until two
    solutions agree. The finer one is returned, with their difference as its error. Solutions that
    are too sharp for `most_modes`, that blow up, or that exhaust the budget do not converge.
    """

    def __init__(
        self, spec: Spec, magnitude: Sequence[float], most_modes: float = math.inf
    ) -> None:
        self._spec, self._effort = spec, _EFFORT[type(make_basis(spec, 0))]
        self._floor = [ERROR_FLOOR * size for size in magnitude]
        self._levels = [modes for modes in self._effort.modes if modes <= most_modes]

    def solve(
        self,
        mu: Doubles,
        where: Blocks,
        outputs: Sequence[int],
        accuracy: float,
        *,
        dtype: type = np.float64,
        check: Callable[[], None] = lambda: None,
    ) -> tuple[Array, Doubles]:
        """u [output, mu, *where.shape] and its error [mu, block, time], which may be inf.

        A μ has converged where its error is within `accuracy`.
        """
        u: Array = np.full((len(outputs), len(mu), *where.shape), np.nan, dtype)
        error = np.full((len(mu), *where.t.shape), np.inf)
        budget = Budget(self._effort.work_for_a_call, check)
        with np.errstate(all="ignore"):
            end = float(where.t.max())
            speeds = [transport_speed(self._spec, row, end) for row in mu]
            is_local = np.array([speed is not None for speed in speeds])
            hopeful, whole = np.arange(len(mu)), where.t.size * where.points
            for (block, time, *_), tile in where.tiles(self._effort.times_at_once, whole):
                # A few levels are quicker than characteristics; beyond them, those win.
                levels = np.where(is_local[hopeful], _LEVELS_BEFORE_CHARACTERISTICS, math.inf)
                for found in self.refine(mu[hopeful], tile.t.ravel(), accuracy, budget, levels):
                    rows = hopeful[found.rows]
                    error[rows, block, time] = found.error.reshape(-1, *tile.t.shape)
                    for target, output in zip(u, outputs, strict=True):
                        _sample(found, output, tile, target[:, block, time], rows, check)
                hopeful = hopeful[error[hopeful, block, time].max(axis=(1, 2)) <= accuracy]

            with suppress(OutOfWorkError):
                for row in np.setdiff1d(np.flatnonzero(is_local), hopeful):
                    budget.work += self._effort.work_for_a_row * (1 + whole / _VALUES_FOR_A_ROW)
                    arguments = (speeds[row] or 0.0, where, accuracy, self._floor[0], budget)
                    u[0, row], error[row] = follow(self._spec, mu[row], *arguments)
        return u, error

    def refine(
        self, mu: Array, t: Array, accuracy: float, budget: Budget, most_levels: Array = None
    ) -> Iterator[Refined]:
        """Refine each row until it meets `accuracy` at all the times t, or has had its levels.

        This takes numpy arrays or torch tensors. It ends early when the budget is spent.
        """
        xp = array_namespace(mu)
        budget.work += self._effort.work_for_a_row * mu.shape[0]
        floor = xp.asarray(self._floor, dtype=mu.dtype, device=device(mu))
        pending = [(xp.arange(mu.shape[0], device=device(mu)), 0, None)]
        while pending:
            rows, level, coarse = pending.pop()
            basis = make_basis(self._spec, self._levels[level])
            # At least 32 times are counted, to keep the steps' own working arrays in the cache.
            fitting = max(1, _MODES_AT_ONCE // (max(t.shape[0], 32) * len(floor) * basis.size // 2))
            if self._spec.has_varying_boundary:  # Then each μ has its own eigenfunctions.
                fitting = min(fitting, max(1, 4 * _MODES_AT_ONCE // basis.size**2))
            if not 0 < rows.shape[0] <= fitting:
                for part in spans(rows.shape[0], fitting):
                    pending.append((rows[part], level, None if coarse is None else coarse[part]))
                continue

            system = make_system(self._spec, basis, mu[rows])
            step_accuracy = min(accuracy, _LOOSEST_STEP) / self._effort.tightening**level
            try:
                fine, sharpness = _attempt(system, t, step_accuracy, floor, budget)
            except OutOfWorkError:
                return
            if coarse is None:
                pending.append((rows, level + 1, fine))
                continue

            coarse_modes = (self._levels[level - 1],) * len(self._spec.axes)
            coefficients, miss = _at_rest(system, fine, t)
            miss = miss + basis.rms(fine - basis.resize(coarse, coarse_modes))
            error = xp.max(miss / xp.maximum(basis.rms(fine), floor), axis=2)
            error = xp.where(xp.isnan(error), xp.inf, error)
            if (
                basis.is_periodic
            ):  # On an interval, fine eigenfunctions also carry the ends' values.
                error = xp.maximum(error, sharpness)
            if self._spec.profiles:
                sees = system.sees_profiles(t[:: 1 + t.shape[0] // 4])
                error = xp.where(sees[:, None], error, xp.clip(error, min=1.0))
            done = (xp.max(error, axis=1) <= accuracy) | (level + 1 == len(self._levels))
            if most_levels is not None:
                done = done | (level + 1 >= most_levels[rows])
            if xp.any(done):
                yield Refined(rows[done], basis, coefficients[done], error[done])
            if not xp.all(done):
                pending.append((rows[~done], level + 1, fine[~done]))


def _attempt(
    system: System, t: Array, accuracy: float, floor: Array, budget: Budget
) -> tuple[Array, Array]:
    """Every output's spectrum, in the system's own frame, and `integrate`'s sharpness."""
    start = initial_spectrum(system.spec, system.basis, system.mu)[:, None]
    state, floor = system.to_state(start)[:, 0], floor[: len(system.spec.fields)]
    states, sharpness = integrate(system, state, t, accuracy=accuracy, floor=floor, budget=budget)
    spectrum = system.to_spectrum(states, t[None])
    spectrum[:, t == 0] = start  # As it was given, even if it breaks a boundary condition.
    return system.outputs(spectrum, t[None]), sharpness


def _sample(
    found: Refined, output: int, where: Blocks, u: Array, rows: Array, check: Callable[[], None]
) -> None:
    basis = found.basis
    coefficients = found.coefficients[:, :, output].reshape(len(rows), *where.t.shape, -1)
    for place, tile in where.tiles(where.t.size, _SIDE_AT_ONCE):
        check()
        features = [basis.features(i, x, np.float64) for i, x in enumerate(tile.space)]
        u[rows, *place] = basis.evaluate(coefficients[:, *place[:2]], features)


def _at_rest(system: System, spectrum: Array, t: Array) -> tuple[Array, Array]:
    """Coefficients in the frame at rest, and the RMS error that rounding its position costs.

    Refinement cannot see that error, and it grows with t.
    """
    xp, basis = array_namespace(spectrum), system.basis
    if system.drift is None:
        return basis.to_coefficients(spectrum), 0.0
    turns = system.drift * t[:, None, None] / basis.lengths[0]
    slope = basis.rms(spectrum * basis.indices(t)[0]) * (2 * math.pi)
    slip = xp.clip(4 * xp.finfo(t.dtype).eps * xp.abs(turns[..., 0]), max=1.0)
    return basis.translate(basis.to_coefficients(spectrum), turns), slope * slip
