"""The reference solver: spectral in space, and checked by refinement."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from array_api_compat import array_namespace, device

from ._arrays import Array, Doubles
from ._basis import FourierBasis
from ._blocks import Blocks, spans
from ._spec import Spec
from ._stepping import Budget, OutOfWorkError, integrate
from ._system import System, initial_spectrum

MIN_MODES = 32
MAX_MODES = 4096
ERROR_FLOOR = 0.01
"""Errors are relative to the solution's RMS, or to this share of its typical size if larger."""

# In grid values × steps. The first is about ten seconds on one core.
_WORK_FOR_A_CALL = 4e7
_WORK_FOR_A_ROW = 2e5
_TIMES_AT_ONCE = 512
_MODES_AT_ONCE = 2**19


@dataclass(frozen=True)
class Converged:
    """The solution for some `rows` of a batch, which all needed the same basis."""

    rows: Array
    basis: FourierBasis
    coefficients: Array
    """[mu, time, field, coefficient]"""
    error: Array


class Solver:
    """Solves a spec's equations numerically, in float64, on numpy arrays or torch tensors.

    Each μ is solved again and again, with twice the modes and a tighter step each time, until two
    solutions agree. The finer one is returned, with their difference as its error. Solutions that
    are too sharp for `MAX_MODES`, that blow up, or that exhaust the work budget do not converge.
    """

    def __init__(self, spec: Spec, magnitude: Sequence[float]) -> None:
        self._spec = spec
        self._floor = [ERROR_FLOOR * size for size in magnitude]

    def solve(
        self, mu: Doubles, where: Blocks, field: int, accuracy: float, dtype: type = np.float64
    ) -> tuple[Array, Doubles]:
        """u [mu, block, time, point] and each μ's error, which is inf if it did not converge."""
        u: Array = np.full((len(mu), *where.shape), np.nan, dtype)
        worst = np.zeros(len(mu))
        budget = Budget(_WORK_FOR_A_CALL)
        for block, time, _ in where.tiles(_TIMES_AT_ONCE, where.x.size):
            t, x = where.t[block, time], where.x[block]
            error = np.full(len(mu), np.inf)
            hopeful = np.flatnonzero(np.isfinite(worst))
            for found in self.converge(mu[hopeful], t.ravel(), accuracy, budget):
                rows = hopeful[found.rows]
                error[rows] = found.error
                coefficients = found.coefficients[:, :, field].reshape(len(rows), *t.shape, -1)
                for point in spans(x.shape[1], _MODES_AT_ONCE // (len(x) * found.basis.modes)):
                    features = found.basis.features(x[:, point], np.float64)
                    u[rows, block, time, point] = coefficients @ features
            worst = np.maximum(worst, error)
        return u, worst

    def converge(self, mu: Array, t: Array, accuracy: float, budget: Budget) -> Iterator[Converged]:
        """Yield every row of mu that converges to `accuracy` at all the times t."""
        xp = array_namespace(mu)
        budget.work += _WORK_FOR_A_ROW * mu.shape[0]
        floor = xp.asarray(self._floor, dtype=mu.dtype, device=device(mu))
        pending = [(xp.arange(mu.shape[0], device=device(mu)), MIN_MODES, None)]
        while pending:
            rows, modes, coarse = pending.pop()
            if not rows.shape[0] or modes > MAX_MODES:
                continue
            # At least 64 times are counted, to leave room for the steps' own working arrays.
            fitting = max(1, _MODES_AT_ONCE // (max(t.shape[0], 64) * len(self._floor) * modes))
            if rows.shape[0] > fitting:
                for part in spans(rows.shape[0], fitting):
                    pending.append((rows[part], modes, None if coarse is None else coarse[part]))
                continue

            basis = FourierBasis(self._spec.domain.x, modes)
            step_accuracy = max(min(accuracy, 1e-3) * (MIN_MODES / modes) ** 2 / 4, 1e-13)
            with np.errstate(all="ignore"):
                system = System(self._spec, basis, mu[rows])
                start = initial_spectrum(self._spec, basis, mu[rows])
                try:
                    fine = integrate(
                        system, start, t, accuracy=step_accuracy, floor=floor, budget=budget
                    )
                except OutOfWorkError:
                    return
                error = _distance(basis, coarse, fine, floor)
                turns = system.drift * t[:, None, None] / basis.length
                error = error + _phase_error(basis, fine, turns, floor)
                done = error <= accuracy
                coefficients = basis.translate(basis.to_coefficients(fine[done]), turns[done])
            if xp.any(done):
                yield Converged(rows[done], basis, coefficients, error[done])
            pending.append((rows[~done], 2 * modes, fine[~done]))


def _distance(basis: FourierBasis, coarse: Array | None, fine: Array, floor: Array) -> Array:
    """For each μ, the largest relative RMS difference over times and fields."""
    xp = array_namespace(fine)
    if coarse is None:
        return xp.full_like(xp.real(fine[:, 0, 0, 0]), math.inf)
    difference = xp.asarray(fine, copy=True)
    difference[..., : coarse.shape[-1]] -= coarse
    return xp.max(basis.rms(difference) / xp.maximum(basis.rms(fine), floor), axis=(1, 2))


def _phase_error(basis: FourierBasis, spectrum: Array, turns: Array, floor: Array) -> Array:
    """What rounding the frame's position costs. Refinement cannot see it, and it grows with t."""
    xp = array_namespace(spectrum)
    slope = basis.rms(spectrum * basis.wavenumbers(turns)) * basis.length
    slip = xp.clip(4 * xp.finfo(turns.dtype).eps * xp.abs(turns[..., 0]), max=1.0)
    return xp.max(slope * slip / xp.maximum(basis.rms(spectrum), floor), axis=(1, 2))
