"""The box of μ that an analysis explores."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from .._arrays import Doubles
from .._model import Model
from .._target import sides_of

Sides: TypeAlias = Mapping[str, float | Sequence[float]]


class Box:
    """The model's own region, with `given` parameters fixed at a value or held to [low, high]."""

    def __init__(self, model: Model, given: Sides | None) -> None:
        sides = sides_of(model.spec, {**model.card.validation.region.mu, **(given or {})})
        self.names = list(sides)
        self.low, self.high = np.array(list(sides.values())).T
        self.free = self.low < self.high
        self.free_names = [name for name, is_free in zip(sides, self.free, strict=True) if is_free]
        self._is_log = np.array([p.scale == "log" for p in model.spec.parameters.values()])[
            self.free
        ]

    def place(self, unit: Doubles) -> Doubles:
        """μ [..., parameter] for points of the free ones' unit cube, each on its own scale."""
        low, high = self.low[self.free], self.high[self.free]
        mu = np.tile(self.low, (*unit.shape[:-1], 1))
        ratio = np.divide(high, low, out=np.ones_like(low), where=self._is_log)
        mu[..., self.free] = np.where(self._is_log, low * ratio**unit, low + (high - low) * unit)
        return mu.clip(self.low, self.high)

    def named(self, mu: Doubles) -> dict[str, float]:
        return dict(zip(self.names, mu.tolist(), strict=True))
