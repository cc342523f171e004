"""The error model and the routing of a model from data, which refuses what it cannot promise."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from ..problem import DataSpec, EvaluationPoints, Output, Region
from ..support import Array, Doubles, MuBatch, chunks
from ._error_model import FACE_ROUNDING, LARGEST_ESTIMATE, ErrorModel
from ._query import Query
from ._routing import Router

_ROWS_AT_ONCE = 4096  # Each takes a distance to every run.
_FAR = 1e6  # A squared distance that no μ in the unit cube has.


class CoveredErrorModel(ErrorModel):
    """Nothing is known of a μ that is far from every run that spans the times asked for."""

    def __init__(
        self, spec: DataSpec, content: bytes | None, can_reduce: Callable[[Output], bool]
    ) -> None:
        self._coverage = spec.coverage
        self._is_log = np.array([own.scale == "log" for own in spec.parameters.values()])
        super().__init__(spec, content, can_reduce)

    def estimate(
        self,
        mu: MuBatch,
        where: EvaluationPoints,
        latest: float,
        outputs: tuple[Output, ...],
        exact_start: bool,
    ) -> Float64[ndarray, "error mu"]:
        estimate = super().estimate
        if len(mu) <= _ROWS_AT_ONCE:
            return estimate(mu, where, latest, outputs, exact_start)
        parts = chunks(len(mu), _ROWS_AT_ONCE)
        return np.hstack([estimate(mu[p], where, latest, outputs, exact_start) for p in parts])

    def _of_times(self, t: Doubles, exact_start: bool) -> tuple[Array, ...]:
        runs, counts = self._coverage.runs, self._coverage.reaching(t.min(), t.max())
        return *super()._of_times(t, exact_start), np.where(counts, -(runs**2).sum(1), -_FAR)[None]

    def _is_outside(self, xp: Any, mu: Array, *of_times: Array) -> Array:
        """The nearest run has the largest 2 μ·run − |run|², which is one small layer."""
        coverage, box = self._coverage, self._coverage.box
        low, high = (np.log(end, out=end.copy(), where=self._is_log) for end in (box.low, box.high))
        unit = (xp.where(self._is_log, xp.log(mu), mu) + -low) * (1 / (high - low))
        unit = xp.concat([unit], axis=1)
        nearest = xp.max(unit @ (2 * coverage.runs.T) + of_times[0], axis=-1, keepdims=True)
        square = xp.concat([unit * unit], axis=1) @ np.ones((len(low), 1))
        return super()._is_outside(xp, mu) + xp.less(nearest + coverage.reach**2, square)


class RefusingRouter(Router):
    """It has no solver to route to, so it says what keeps the data from answering."""

    has_solver = False

    def __init__(self, reference: str, spec: DataSpec, measured: Region) -> None:
        super().__init__(reference, spec.parameters, "")
        self._coverage, self._measured = spec.coverage, measured
        self._is_steady = spec.is_steady

    def _cause(self, query: Query, row: int, error: float) -> str:
        coverage, mu = self._coverage, query.mu[row]
        for (name, (low, high)), value in zip(self._measured.mu.items(), mu, strict=True):
            if not low - FACE_ROUNDING * abs(low) <= value <= high + FACE_ROUNDING * abs(high):
                return f"that is outside the data, where {name} runs from {low:g} to {high:g}"
        counts = coverage.reaching(query.earliest, query.latest)
        if not counts.any() or query.latest > self._measured.t_max * (1 + FACE_ROUNDING):
            return (
                f"that is outside the data, where t runs from {coverage.start:g} to "
                f"{self._measured.t_max:g}"
            )
        if (distance := coverage.distances(mu[None])[0, counts].min()) > coverage.reach:
            run = "run" if counts.all() else "run with those times"
            return (
                f"that is outside the data: the nearest {run} is {distance:.0%} of the ranges "
                f"away, and the limit is {coverage.reach:.0%}. Add runs there, and train again"
            )
        size = f"up to {error:.2g}" if error < math.inf else f"over {LARGEST_ESTIMATE:.0%}"
        return (
            f"its error there may be {size}, and a model from data has no solver. Accept "
            "a larger error, use the fallback 'none', or add runs there"
        )
