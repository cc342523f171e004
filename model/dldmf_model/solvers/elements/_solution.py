"""What one run on one mesh gives, whether the problem is steady or not."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float64
from numpy import ndarray

from ...problem import ERROR_FLOOR
from ...spaces import ElementSystem, Unknowns
from ...support import Array, Coordinates

LEAST_SPAN = 1e-6
"""Of a function's size. A smaller span is mostly rounding."""
_LEAST_DISTANCE = 1e-8  # Of the original's span: a copy counts as at least so far from it.


class State(NamedTuple):
    """A system's unknowns at some times."""

    system: ElementSystem
    u: Unknowns
    rate: Unknowns
    t: Float64[ndarray, "mu time"]


@dataclass(frozen=True)
class ElementRun:
    """Its rows are those of the system, so each copy of a μ has one."""

    history: State
    """After each step. Its rates are 0, and a row that took fewer steps repeats its last."""
    at: Callable[[Coordinates, float], State]
    """The state at some of the times that were asked for, moved by a tiny share of their step."""
    steps_at: Callable[[Coordinates], Float64[ndarray, "mu time"]]
    """The lengths of those steps."""
    failed_at: Float64[ndarray, " mu"]
    """When a row could not be continued, or inf. From then on its states are NaN."""
    spans: Float64[ndarray, "mu field"]
    """Roughly, of each unknown function. For a copy, of its difference from the original."""


@dataclass(frozen=True)
class Accuracy:
    """What a run aims at. Each error counts against its function's span, or its size if less."""

    rms: Float64[ndarray, " mu"]
    pointwise: Float64[ndarray, " mu"]
    absolute: Float64[ndarray, " field"]
    least_spans: Float64[ndarray, " field"]
    is_watched: Bool[ndarray, " field"]
    """False for a function whose own errors matter only through the others'."""
    copies: int
    """So many rows in a run are copies of the first. They all take the same steps."""

    def times(self, factor: float) -> "Accuracy":
        """Looser by a factor."""
        return replace(
            self,
            rms=self.rms * factor,
            pointwise=self.pointwise * factor,
            absolute=self.absolute * factor,
        )

    def for_each(self, count: int) -> "Accuracy":
        """From that of one μ's copies to that of so many μ."""
        if count == 1:
            return self
        return replace(self, rms=np.tile(self.rms, count), pointwise=np.tile(self.pointwise, count))

    def take(self, rows: Array) -> "Accuracy":
        return replace(self, rms=self.rms[rows], pointwise=self.pointwise[rows])

    def apart(self, values: Float64[ndarray, " mu *shape"]) -> Float64[ndarray, " mu *shape"]:
        """With each copy's values replaced by their difference from its original's."""
        if self.copies == 1:
            return values
        grouped = values.reshape(-1, self.copies, *values.shape[1:]).copy()
        grouped[:, 1:] -= grouped[:, :1]
        return grouped.reshape(values.shape)

    def worst_copy(self, values: Float64[ndarray, " mu"]) -> Float64[ndarray, " mu"]:
        if self.copies == 1:
            return values
        return values.reshape(-1, self.copies).max(axis=1).repeat(self.copies)

    def allowed(
        self, spans: Float64[ndarray, "mu field"], sizes: Float64[ndarray, "mu field"]
    ) -> tuple[Float64[ndarray, "mu field"], Float64[ndarray, "mu field"]]:
        """The RMS and the pointwise error for functions of these spans and present sizes."""
        least = np.maximum(self.least_spans, LEAST_SPAN * sizes + 1e-290)
        if self.copies > 1:
            original = np.maximum(spans, least)[:: self.copies].repeat(self.copies, axis=0)
            is_copy = np.arange(len(spans))[:, None] % self.copies > 0
            noise = np.maximum(
                _LEAST_DISTANCE * original,
                1e-10 * sizes[:: self.copies].repeat(self.copies, axis=0),
            )
            least = np.where(is_copy, noise, least)
        spans = np.maximum(spans, least)
        scales = np.minimum(spans, np.maximum(sizes, ERROR_FLOOR * spans))
        pointwise = np.minimum(self.pointwise[:, None] * spans, self.absolute)
        return np.minimum(self.rms[:, None] * scales, pointwise), pointwise
