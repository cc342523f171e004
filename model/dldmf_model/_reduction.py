"""Reducing an answer over space, so that a big sweep returns little data."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Literal, TypeAlias

import numpy as np

from ._arrays import Array, Doubles
from ._basis import Basis
from ._errors import InvalidRequestError

Reduce: TypeAlias = Literal["mean", "integral", "min", "max", "minimum", "maximum"]


@dataclass(frozen=True)
class Reduction:
    """A weighted sum over the points, or with no `weights` the extreme that `kind` names."""

    kind: Reduce
    weights: Doubles | None

    @classmethod
    def over_points(cls, kind: Reduce, axes: Sequence[Doubles]) -> "Reduction":
        """The plain mean of the points, or the trapezoidal rule between the outermost."""
        if kind == "mean":
            return cls._product(kind, [np.full(len(x), 1 / len(x)) for x in axes])
        if kind == "integral" and min(map(len, axes)) < 2:
            raise InvalidRequestError(
                "an integral needs two points or more on each axis, or none for the whole domain"
            )
        return cls._product(kind, [_trapezoid(x) for x in axes])

    @classmethod
    def over_domain(cls, kind: Reduce, basis: Basis) -> tuple["Reduction", list[Doubles]]:
        """With the axes that it needs."""
        if kind not in ("mean", "integral"):
            return cls(kind, None), basis.even_axes(4 * basis.side)
        shares = [
            basis.quadrature() * (length if kind == "integral" else 1) for length in basis.lengths
        ]
        return cls._product(kind, shares), basis.axes(np.zeros(1))

    @classmethod
    def _product(cls, kind: Reduce, shares: list[Doubles]) -> "Reduction":
        return cls(kind, reduce(np.outer, shares).ravel() if kind in ("mean", "integral") else None)

    def apply(self, values: Array) -> Array:
        """From u and its derivatives, [count, mu, 1, time, *point], to [count, mu, 1, time]."""
        flat = values.reshape(*values.shape[:4], -1)
        if self.weights is not None:
            return flat @ self.weights.astype(flat.dtype)
        choose = np.argmin if self.kind.startswith("min") else np.argmax
        return np.take_along_axis(flat, choose(flat[:1], axis=-1, keepdims=True), -1)[..., 0]


def _trapezoid(x: Doubles) -> Doubles:
    order, weights = np.argsort(x), np.zeros(len(x))
    gaps = np.diff(x[order])
    weights[order] = (np.pad(gaps, (0, 1)) + np.pad(gaps, (1, 0))) / 2
    return weights
