"""Deciding which answers of a network can be trusted."""

import math

import numpy as np

from ._arrays import Doubles
from ._card import Card
from ._query import Query

# Lets float32(0.1) and 0.1 * 3 count as on a face that is at 0.1 or 0.3.
_ROUNDING = 1e-6


class Guard:
    """Inside the validated region the card's bound holds. Outside it nothing is known."""

    def __init__(self, card: Card) -> None:
        self._validation = validation = card.validation
        low, high = np.array([validation.region.mu[name] for name in card.parameters]).T
        self._low, self._high = low - _ROUNDING * abs(low), high + _ROUNDING * abs(high)
        self._t_max = validation.region.t_max * (1 + _ROUNDING)
        self._bound = math.inf if validation.error_bound is None else validation.error_bound

    def estimate(self, query: Query) -> Doubles:
        """Each μ's largest error over the requested times; inf where it is unknown."""
        inside = ((self._low <= query.mu) & (query.mu <= self._high)).all(axis=1)
        return np.where(inside, self._bound if query.latest <= self._t_max else math.inf, math.inf)

    def describe(self) -> str:
        if self._validation.error_bound is None:
            return "it could not be validated, because the solver failed on part of its range"
        region = self._validation.region
        box = ", ".join(f"{name} in [{low:g}, {high:g}]" for name, (low, high) in region.mu.items())
        return f"it is validated to {self._bound:.2g} for {box} and t up to {region.t_max:g}"
