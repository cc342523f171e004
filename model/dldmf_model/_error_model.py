"""The error model: how far the surrogate is from the truth, for a μ and a span of time."""

import math
from bisect import bisect_left
from collections.abc import Mapping
from operator import le

import numpy as np
import safetensors.numpy

from ._arrays import Array, Doubles
from ._card import Card
from ._query import Query

LARGEST_ESTIMATE = 0.1
"""Beyond this the network is simply wrong, and how wrong is not modelled."""

# Lets float32(0.1) and 0.1 * 3 count as on a face that is at 0.1 or 0.3.
_ROUNDING = 1e-6
# More would wake BLAS's threads, which then spin on the cores that the network wants.
_ROWS_AT_ONCE = 240


def log_error(xp: Array, weights: Mapping[str, Array], mu: Array) -> Array:
    """The log of the largest error in each bin of time, as [mu, bin], by a small MLP.

    Errors change fastest where a parameter nears zero, which its asinh spreads out.
    """
    spread = xp.asinh(mu * weights["magnifier"])
    hidden = xp.tanh(mu @ weights["from_mu"] + spread @ weights["from_spread"] + weights["bias"])
    hidden = xp.tanh(hidden @ weights["inner"] + weights["inner_bias"])
    return hidden @ weights["output"] + weights["output_bias"]


class ErrorModel:
    """Inside the measured region an MLP estimates the error. Outside it nothing is known."""

    def __init__(self, card: Card, content: bytes) -> None:
        measured = card.validation.measured
        low, high = np.array([measured.mu[name] for name in card.parameters]).T[:, None]
        self._low, self._high = low - _ROUNDING * abs(low), high + _ROUNDING * abs(high)
        self._lows, self._highs = self._low[0].tolist(), self._high[0].tolist()
        self._weights = safetensors.numpy.load(content)
        self._bin_ends = (self._weights.pop("bin_ends") * (1 + _ROUNDING)).tolist()

    def estimate(self, query: Query) -> Doubles:
        """Each μ's largest error from the first requested time to the last; inf where unknown."""
        mu, ends = query.mu, self._bin_ends
        if query.latest > ends[-1]:
            return np.full(len(mu), math.inf)
        bins = slice(bisect_left(ends, query.earliest), bisect_left(ends, query.latest) + 1)
        if (
            len(mu) == 1
            and all(map(le, self._lows, row := mu.tolist()[0]))
            and all(map(le, row, self._highs))
        ):
            # For the commonest request, plain floats take a third less time than arrays.
            estimate = math.exp(max(log_error(np, self._weights, mu).tolist()[0][bins]))
            return np.array([estimate if estimate <= LARGEST_ESTIMATE else math.inf])
        parts = np.array_split(mu, len(mu) // _ROWS_AT_ONCE + 1)
        return np.concatenate([self._estimate(part, bins) for part in parts])

    def _estimate(self, mu: Doubles, bins: slice) -> Doubles:
        nearest = np.minimum(np.maximum(mu, self._low), self._high)
        estimate = np.exp(np.maximum.reduce(log_error(np, self._weights, nearest)[:, bins], axis=1))
        is_known = (nearest == mu).all(axis=1) & (estimate <= LARGEST_ESTIMATE)
        return np.where(is_known, estimate, math.inf)
