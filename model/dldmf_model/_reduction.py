"""Reducing an answer over space, so that a big sweep returns little data."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Literal, TypeAlias

import numpy as np

from ._arrays import Array, Doubles
from ._basis import Basis
from ._errors import InvalidRequestError
from ._extremes import largest, rivalry

Reduce: TypeAlias = Literal["mean", "integral", "min", "max", "minimum", "maximum"]

_SIGNS = {"min": -1, "minimum": -1, "max": 1, "maximum": 1}
_OVERSAMPLING = 4


@dataclass(frozen=True)
class Reduction:
    """A weighted sum over the points, or with no `weights` the extreme that `kind` names."""

    kind: Reduce
    weights: Doubles | None
    basis: Basis | None = None
    """For a reduction over the whole domain, the basis that chose the points."""

    @property
    def sign(self) -> int:
        """1 for the largest value, −1 for the least, and 0 for a sum."""
        return _SIGNS.get(self.kind, 0)

    @property
    def gain(self) -> float:
        """What it makes of a constant 1, and so of an error that is the same everywhere."""
        return 1.0 if self.weights is None else float(self.weights.sum())

    @classmethod
    def over_points(cls, kind: Reduce, axes: Sequence[Doubles]) -> "Reduction":
        """The plain mean of the points, or the trapezoidal rule between the outermost."""
        if kind == "mean":
            return cls(kind, _product([np.full(len(x), 1 / len(x)) for x in axes]))
        if kind != "integral":
            return cls(kind, None)
        if min(map(len, axes)) < 2:
            raise InvalidRequestError(
                "an integral needs two points or more on each axis, or none for the whole domain"
            )
        return cls(kind, _product([_trapezoid(x) for x in axes]))

    @classmethod
    def over_domain(cls, kind: Reduce, basis: Basis) -> tuple["Reduction", list[Doubles]]:
        """With the axes that a network is evaluated on. A sum on them is exact for its basis."""
        if kind in _SIGNS:
            return cls(kind, None, basis), basis.search_axes(_OVERSAMPLING)
        shares = [
            basis.quadrature() * (length if kind == "integral" else 1) for length in basis.lengths
        ]
        return cls(kind, _product(shares), basis), basis.axes(np.zeros(1))

    def apply(
        self, values: Array, error: Doubles, is_judged: Array
    ) -> tuple[Array, Doubles | None]:
        """From u and its derivatives [output, mu, 1, time, *point] to [output, mu, 1, time].

        An extreme also gives the errors [output, mu] that it adds to u's own `error` [mu]: that of
        sampling the domain, and for a derivative that of not knowing where the extreme lies. They
        are the largest at the times that `is_judged` marks.
        """
        flat = values.reshape(*values.shape[:4], -1)
        if self.weights is not None:
            return flat @ self.weights.astype(flat.dtype), None
        signed = values.reshape(len(values), -1, *values.shape[4:])
        signed, error = signed if self.sign > 0 else -signed, error.repeat(values.shape[3])
        if self.basis is None:
            signed = signed.reshape(*signed.shape[:2], -1)
            found = np.take_along_axis(signed, signed[:1].argmax(axis=-1, keepdims=True), -1)[
                ..., 0
            ]
            added = np.zeros(found.shape)
        else:
            found, added = largest(self.basis, signed, error)
        added[1:] += rivalry(signed, found, error + added[0])
        shape = values.shape[:4]
        return self.sign * found.reshape(shape), added.reshape(shape).max(
            axis=(2, 3), where=is_judged, initial=0
        )


def _product(shares: list[Doubles]) -> Doubles:
    return reduce(np.outer, shares).ravel()


def _trapezoid(x: Doubles) -> Doubles:
    order, weights = np.argsort(x), np.zeros(len(x))
    gaps = np.diff(x[order])
    weights[order] = (np.pad(gaps, (0, 1)) + np.pad(gaps, (1, 0))) / 2
    return weights
