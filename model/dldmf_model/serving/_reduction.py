"""Reducing an answer over the request's own points."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from jaxtyping import Bool, Float, Float64
from numpy import ndarray

from ..problem import Domain, Reduce, Reduction
from ..spaces import extreme, largest_sample
from ..support import Coordinates, Doubles, InvalidRequestError


@dataclass(frozen=True)
class PointReduction:
    """A weighted sum over a grid's points, or with no `weights` the extreme that `sign` names."""

    sign: int
    weights: Float64[ndarray, " point"] | None = None

    @classmethod
    def of(cls, kind: Reduce, axes: Sequence[Coordinates], domain: Domain) -> "PointReduction":
        """A mean is the plain one, and an integral is over the volume, by the trapezoidal rule."""
        if sign := Reduction(kind).sign:
            return cls(sign)
        if kind == "integral" and min(map(len, axes)) < 2:
            raise InvalidRequestError(
                "an integral needs two points or more on each axis, or none for the whole domain"
            )
        shares = [np.full(len(x), 1 / len(x)) if kind == "mean" else _trapezoid(x) for x in axes]
        if kind == "integral":
            shares[0] *= domain.volume_factor(axes[0])
        return cls(0, reduce(np.outer, shares).ravel())

    @property
    def gain(self) -> float:
        """What it makes of a constant 1."""
        return 1.0 if self.weights is None else float(self.weights.sum())

    def apply(
        self,
        values: Float[ndarray, "output mu 1 time *point"],
        error: Float64[ndarray, " mu"],
        is_inexact: Bool[ndarray, " time"],
    ) -> tuple[Float[ndarray, "output mu 1 time"], Float64[ndarray, "output mu"] | None]:
        """As `DomainReducer.apply`. Only the times that `is_inexact` marks can add an error."""
        flat = values.reshape(*values.shape[:4], -1)
        if self.weights is not None:
            return flat @ self.weights.astype(flat.dtype), None
        found, added = extreme(flat, self.sign, error, largest_sample)
        return found, added.max(axis=(2, 3), where=is_inexact, initial=0)


def _trapezoid(x: Doubles) -> Doubles:
    order, weights = np.argsort(x), np.zeros(len(x))
    gaps = np.diff(x[order])
    weights[order] = (np.pad(gaps, (0, 1)) + np.pad(gaps, (1, 0))) / 2
    return weights
