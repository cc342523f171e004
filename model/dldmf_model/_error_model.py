"""The error model: how far the surrogate is from the truth, for a μ and a span of time."""

import math
from bisect import bisect_left
from collections.abc import Mapping
from functools import cache

import numpy as np
import safetensors.numpy

from ._arrays import Array, Doubles, Singles
from ._card import Card
from ._query import Query
from .fused import Program, Stage, symbols

LARGEST_ESTIMATE = 0.1
"""Beyond this the network is simply wrong, and how wrong is not modelled."""

# Lets float32(0.1) and 0.1 * 3 count as on a face that is at 0.1 or 0.3.
_ROUNDING = 1e-6


def log_error(xp: Array, weights: Mapping[str, Array], mu: Array) -> Array:
    """The log of the largest error in each bin of time, as [mu, bin], by a small MLP.

    Errors change fastest where a parameter nears zero, which its asinh spreads out.
    """
    inputs = xp.concat([mu, xp.asinh(mu * weights["magnifier"]), mu[:, :1] * 0 + 1], axis=1)
    first = xp.concat([weights[name] for name in ("from_mu", "from_spread", "bias")], axis=0)
    hidden = xp.tanh(inputs @ first)
    hidden = xp.tanh(hidden @ weights["inner"] + weights["inner_bias"])
    return hidden @ weights["output"] + weights["output_bias"]


class ErrorModel:
    """Inside the measured region an MLP estimates the error. Outside it nothing is known."""

    def __init__(self, card: Card, content: bytes) -> None:
        weights, measured = safetensors.numpy.load(content), card.validation.measured
        self._bin_ends = (weights.pop("bin_ends") * (1 + _ROUNDING)).tolist()
        low, high = np.array([measured.mu[name] for name in card.parameters]).T
        count = len(self._bin_ends)

        mu = symbols.argument(0, 8, Stage.ROW, 0, (1, len(low)))
        is_outside = symbols.less(mu, low - _ROUNDING * abs(low))
        is_outside += symbols.less(high + _ROUNDING * abs(high), mu)
        first, last = symbols.argument(1, 4, Stage.ROW, 0, (1, 2))[0]
        logs = log_error(symbols, weights, mu)
        bins = np.arange(count)
        is_skipped = symbols.less(bins, first) + symbols.less(last, bins)
        estimate = symbols.exp(symbols.largest(symbols.where(is_skipped, -math.inf, logs)))
        known = symbols.where(symbols.less(estimate, LARGEST_ESTIMATE), estimate, math.inf)
        result = symbols.where(symbols.largest(is_outside), math.inf, symbols.cast(known, 8))
        self._program = Program(2, [result])

    def estimate(self, query: Query) -> Doubles:
        """Each μ's largest error from the first requested time to the last; inf where unknown."""
        rows, ends = len(query.mu), self._bin_ends
        if query.latest > ends[-1]:
            return np.full(rows, math.inf)
        bins = _span(bisect_left(ends, query.earliest), bisect_left(ends, query.latest))
        estimate = np.empty(rows)
        self._program((query.mu, bins, estimate), rows)
        return estimate


@cache
def _span(first: int, last: int) -> Singles:
    return np.array([[first, last]], np.float32)
