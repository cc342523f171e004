"""Reducing a function of a basis over its domain, from its values on a grid."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce

import numpy as np
from jaxtyping import Float, Float64
from numpy import ndarray

from ..problem import Reduction
from ..support import Array, Doubles
from ._basis import Basis
from ._extremes import largest, spread_among_candidates

_OVERSAMPLING = 4
_FEWEST_MODES = 16


class DomainReducer:
    """Chooses the `axes` on which to evaluate a function, and reduces its values there.

    A sum on those points is exact for the basis. An extreme is interpolated between them.
    """

    def __init__(self, basis: Basis, reduction: Reduction) -> None:
        self._basis = basis = replace(basis, modes=max(basis.modes, _FEWEST_MODES))
        self._sign = reduction.sign
        self.axes = basis.search_axes(_OVERSAMPLING) if self._sign else basis.axes(np.zeros(1))
        shares = reduce(np.outer, [basis.quadrature()] * len(self.axes)).ravel()
        self._weights = reduction.gain(basis.domain) * shares

    def apply(
        self, values: Float[ndarray, "output mu 1 time *point"], error: Float64[ndarray, " mu"]
    ) -> tuple[Float[ndarray, "output mu 1 time"], Float64[ndarray, "output mu"] | None]:
        """Reduce u and its derivatives. An extreme also gives what it adds to u's own `error`."""
        if not self._sign:
            return values.reshape(*values.shape[:4], -1) @ self._weights.astype(values.dtype), None
        found, added = extreme(values, self._sign, error, partial(largest, self._basis))
        return found, added.max(axis=(2, 3))


def extreme(
    values: Float[ndarray, "output mu 1 time *point"],
    sign: int,
    error: Float64[ndarray, " mu"],
    search: Callable[[Array, Doubles], tuple[Array, Doubles]],
) -> tuple[Float[ndarray, "output mu 1 time"], Float64[ndarray, "output mu 1 time"]]:
    """Each output where sign × the first is largest, and the error that the search adds.

    For a derivative that includes not knowing where the extreme lies, given the first output's
    `error`. `search` is as `largest`.
    """
    signed = values.reshape(len(values), -1, *values.shape[4:])
    signed, error = signed if sign > 0 else -signed, error.repeat(values.shape[3])
    found, added = search(signed, error)
    added[1:] += spread_among_candidates(signed, found, error + added[0])
    return sign * found.reshape(values.shape[:4]), added.reshape(values.shape[:4])


def largest_sample(values: Array, _: Doubles) -> tuple[Array, Doubles]:
    """A `search` for `extreme` that looks at nothing between the points."""
    found = np.take_along_axis(values, values[:1].argmax(axis=-1, keepdims=True), -1)[..., 0]
    return found, np.zeros(found.shape)
