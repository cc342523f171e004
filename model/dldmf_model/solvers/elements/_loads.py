"""What drives a linear system away from a state, as polynomials on pieces of time."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Float64
from numpy import ndarray
from numpy.polynomial import chebyshev

from ...spaces import ElementSystem
from ...support import Array, Coordinates

_MOST_ROUNDS, _MOST_PARTS = 5, 8
MOST_LOADS = 2**19
"""Unknowns, over all rows and pieces, which bounds the memory."""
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
    return (1 + nodes) / 2, to_series.T.copy(), np.transpose(at_middle)


def _split(edges: Coordinates, parts: Float64[ndarray, " piece"]) -> Coordinates:
    counted = np.concatenate([[0], parts.cumsum()])
    return np.interp(np.arange(counted[-1] + 1), counted, edges)


def fit_loads(
    system: ElementSystem,
    state: Float64[ndarray, "mu unknown"],
    edges: Coordinates,
    nodes: int,
    tolerance: float = math.inf,
) -> Loads | None:
    """Minus the residual of the state. None if it is not finite, or needs too many pieces.

    Args:
        edges: The formulas must be smooth between them.
        nodes: How many each piece has.
        tolerance: A piece is split until its series ends below this share of a formula's range.
    """
    assembly, u = system.assembly, state[:, None]
    rate, timed = np.zeros(u.shape), assembly.timed_points
    shares, to_series, to_derivatives = _rule(nodes if len(timed) else 1)
    for _ in range(_MOST_ROUNDS):
        lengths = edges[1:] - edges[:-1]
        if state.size * len(lengths) > MOST_LOADS:
            break
        t = edges[:-1, None] + lengths[:, None] * shares
        everywhere = system.integrands(u, rate, t.reshape(1, -1))
        values = everywhere.mT[:, timed]
        series = values.reshape(*values.shape[:2], *t.shape) @ to_series
        low, high = values.min(axis=2)[..., None, None], values.max(axis=2)[..., None, None]
        # Each term's size, as a share of its formula's range, less what rounding explains.
        sizes = (abs(series) - _ROUNDING * np.maximum(high, -low)) / (high - low + 1e-300)
        sizes = sizes.max(axis=(0, 1), initial=0, where=high != low)
        if not math.isfinite(sizes.sum() + everywhere[:, 0].sum()):
            break
        if (excess := sizes[:, -2:].max(axis=1) / tolerance).max() > 1:
            edges = _split(edges, np.ceil(excess ** (1 / (nodes - 3))).clip(1, _MOST_PARTS))
            continue
        # Steps and ramps need few terms, and are that much cheaper to integrate.
        count = 1 + max(sizes.any(axis=0).nonzero()[0], default=0)
        found = np.zeros((len(u), len(lengths), count, everywhere.shape[2]))
        found[:, :, 0] = everywhere[:, :1]
        found[..., timed] = (series[..., :count] @ to_derivatives[:count, :count]).transpose(
            0, 2, 3, 1
        )
        return Loads(edges, -assembly.testing.scatter(found))
    return None
