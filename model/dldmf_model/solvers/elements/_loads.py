"""What drives a linear system away from its start, as polynomials on pieces of time."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Float64
from numpy import ndarray
from numpy.polynomial import chebyshev

from ...spaces import ElementSystem
from ...support import Array, Coordinates

_MOST_ROUNDS = 6
_MOST_VALUES = 2**22
_ROUNDING = 16 * float(np.finfo(float).eps)


class Loads(NamedTuple):
    edges: Coordinates
    """Of the pieces, from 0 to the last output."""
    derivatives: Float64[ndarray, "mu piece order unknown"]
    """At each piece's middle, by a time that runs from −1 to 1 within it."""


@cache
def _rule(count: int) -> tuple[Array, Array, Array]:
    """Chebyshev's nodes in (0, 1), and what takes values to a series, and that to derivatives."""
    nodes = chebyshev.chebpts1(count)
    at_middle = [chebyshev.chebval(0.0, chebyshev.chebder(np.eye(count), k)) for k in range(count)]
    to_series = np.linalg.inv(chebyshev.chebvander(nodes, count - 1))
    return (1 + nodes) / 2, to_series, np.array(at_middle)


def fit_loads(
    system: ElementSystem,
    start: Float64[ndarray, "mu unknown"],
    edges: Coordinates,
    nodes: int,
    tolerance: float = math.inf,
) -> Loads | None:
    """Minus the residual of the start. None if it is not finite, or needs too many pieces.

    Args:
        edges: The formulas must be smooth between them.
        nodes: How many each piece has.
        tolerance: A piece is halved until its series ends below this share of a formula's range.
    """
    assembly, u = system.assembly, start[:, None]
    shares, to_series, to_derivatives = _rule(nodes if assembly.terms.holds_time else 1)
    rate = np.zeros(u.shape)
    for _ in range(_MOST_ROUNDS):
        lengths = edges[1:] - edges[:-1]
        t = edges[:-1, None] + lengths[:, None] * shares
        if len(u) * t.size * assembly.size * 3 > _MOST_VALUES:
            break
        values = system.integrands(u, rate, t.reshape(1, -1))
        series = to_series @ values.reshape(len(u), *t.shape, -1)
        if not math.isfinite(series.sum()):
            break
        if len(shares) > 1:
            low, high = values.min(axis=1)[:, None, None], values.max(axis=1)[:, None, None]
            beyond_rounding = abs(series) - _ROUNDING * np.maximum(high, -low)
            is_coarse = (beyond_rounding[:, :, -2:] > tolerance * (high - low)).any(axis=(0, 2, 3))
            if is_coarse.any():
                edges = np.sort(np.append(edges, (edges[:-1] + lengths / 2)[is_coarse]))
                continue
            # Steps and ramps need few terms, and are that much cheaper to integrate.
            count = 1 + (beyond_rounding > 0).any(axis=(0, 1, 3)).nonzero()[0].max(initial=0)
            series = to_derivatives[:count, :count] @ series[:, :, :count]
        return Loads(edges, -assembly.testing.scatter(series))
    return None
