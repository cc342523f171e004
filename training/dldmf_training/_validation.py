"""Measuring a network against the reference solver. A small loss is no proof of accuracy."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from dldmf_model import Spec
from dldmf_model.core import (
    ERROR_FLOOR,
    Blocks,
    Doubles,
    FourierBasis,
    Region,
    Scales,
    Singles,
    Solver,
    Surrogate,
    Validation,
    spans,
)

from ._errors import TrainingError
from ._sampling import place, sample_mu

_SAMPLES = 512
_MAX_CORNERS = 64
_TIMES = 48
_ROWS_AT_ONCE = 32
# Each reference is as accurate as the first of these that the solver reaches.
_REFERENCE_ACCURACIES = (1e-4, 2.5e-3)
# Between the samples the error can be larger than at any of them.
_MARGIN = 2.0


@dataclass(frozen=True)
class Errors:
    """One entry for each μ, over all fields."""

    overall: Doubles
    """Relative L2 over space and time."""
    worst: Doubles
    """The largest relative RMS error at any one time."""


class Reference:
    """The solver's answers on a sample of a region: its corners, its faces and its inside."""

    def __init__(
        self,
        spec: Spec,
        scales: Scales,
        region: Region,
        basis: FourierBasis,
        report: Callable[[float], None],
    ) -> None:
        self._region = region
        self._floor = ERROR_FLOOR * np.array(scales.magnitude)[:, None, None]
        # A stream of its own, so that no μ here was trained on.
        rng = np.random.default_rng(np.random.SeedSequence(0, spawn_key=(1,)))
        corners = rng.permutation(list(product((0.0, 1.0), repeat=len(spec.parameters))))
        mu = [place(spec, region, corners[:_MAX_CORNERS]), sample_mu(spec, region, _SAMPLES, rng)]
        self._mu = np.unique(np.concatenate(mu), axis=0)
        early = np.geomspace(1e-4, 1, _TIMES // 2, endpoint=False)
        t = region.t_max * np.sort(np.concatenate([early, np.linspace(0, 1, _TIMES // 2)]))
        # An odd count, finer than the network's own grid: its errors cannot hide between points.
        self._where = Blocks(t[None], basis.grid(t, max(256, 4 * basis.modes) + 1)[None])

        solver = Solver(spec, scales.magnitude)
        self._u = np.zeros((len(spec.fields), len(self._mu), *self._where.shape[1:]), np.float32)
        self._error = np.full(len(self._mu), np.inf)
        for rows in spans(len(self._mu), _ROWS_AT_ONCE):
            self._solve(solver, np.arange(len(self._mu))[rows])
            report(min(1.0, rows.stop / len(self._mu)))

    def _solve(self, solver: Solver, rows: NDArray[np.intp]) -> None:
        for accuracy in _REFERENCE_ACCURACIES:
            for field, u in enumerate(self._u):
                found, self._error[rows] = solver.solve(
                    self._mu[rows], self._where, field, accuracy
                )
                u[rows] = found[:, 0]
            rows = rows[np.isinf(self._error[rows])]
            if not len(rows):
                return

    def judge(self, surrogate: Surrogate) -> Validation:
        converged = np.isfinite(self._error)
        if not converged.any():
            raise TrainingError(
                "the reference solver converged for no sampled μ, so nothing can be validated. "
                "Check the equation's signs, and that its solution stays smooth and finite"
            )
        mu, truth = self._mu[converged], self._u[:, converged]
        u = np.stack([surrogate.solve(mu, self._where, f)[:, 0] for f in range(len(truth))])
        with np.errstate(all="ignore"):
            errors = self._compare(u, truth)
        untrained = self._compare(truth[:, :, :1], truth).overall.mean()
        if not errors.overall.mean() <= max(1.0, 2 * untrained):
            raise TrainingError(
                f"training diverged: the error against the solver is {errors.overall.mean():.3g} "
                "times the solution. Nothing was published. Try a lower learning_rate"
            )
        bound = float((_MARGIN * errors.worst + self._error[converged]).max())
        return Validation(
            region=self._region,
            samples=len(self._mu),
            unconverged=int((~converged).sum()),
            mean_error=float(errors.overall.mean()),
            worst_error=float(errors.worst.max()),
            error_bound=bound if converged.all() else None,
        )

    def _compare(self, u: Singles, truth: Singles) -> Errors:
        """Both are [field, mu, time, point]."""
        miss = np.square(u - truth, dtype=np.float64).mean(axis=-1)
        size = np.maximum(np.square(truth, dtype=np.float64).mean(axis=-1), self._floor**2)
        t = self._where.t[0]
        overall = np.trapezoid(miss, t) / np.trapezoid(size, t)
        return Errors(np.sqrt(overall.max(axis=0)), np.sqrt((miss / size).max(axis=(0, 2))))
