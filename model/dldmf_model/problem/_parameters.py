"""A problem's parameters, boxes of their values, and the one sampler of such boxes."""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Annotated, Literal, Self

import numpy as np
from jaxtyping import Float64
from numpy import ndarray
from pydantic import AllowInfNan, BeforeValidator, Strict, ValidationInfo, model_validator

from ..support import MuBatch
from ._parser import parse
from ._settings import FrozenModel

MOST_CORNERS = 16
# The hard cases lie on and near the box's faces, above all where a coefficient vanishes.
_ON_LOW_FACE, _ON_HIGH_FACE = 0.2, 0.04


def _constant(value: object, info: ValidationInfo) -> object:
    return parse(value, (), info.context or {}) if isinstance(value, str) else value


SpecNumber = Annotated[float, Strict(), BeforeValidator(_constant)]
"""A number in a spec file, which may be written as a formula of constants."""
_Limit = Annotated[float, Strict(), AllowInfNan()]


class Parameter(FrozenModel):
    """`range` is what training covers; a request outside `valid` is refused."""

    range: tuple[SpecNumber, SpecNumber]
    scale: Literal["linear", "log"] = "linear"
    valid: tuple[_Limit, _Limit] = (-math.inf, math.inf)

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        low, high = self.range
        if not low < high:
            raise ValueError("range must be [low, high] with low < high")
        if not (self.valid[0] <= low and high <= self.valid[1]):
            raise ValueError("range must lie inside valid")
        if self.scale == "log" and low <= 0:
            raise ValueError("a log range must be positive")
        return self


class Region(FrozenModel):
    """A box of μ, from t = 0 to `t_max`."""

    mu: dict[str, tuple[float, float]]
    t_max: float

    @property
    def is_point(self) -> bool:
        return all(low == high for low, high in self.mu.values())

    def __str__(self) -> str:
        sides = (
            f"{name}={low:g}" + (f":{high:g}" if low < high else "")
            for name, (low, high) in self.mu.items()
        )
        return ", ".join([*sides, f"t<={self.t_max:g}" if self.t_max else "steady"])


class ParameterBox:
    """Samples μ in a box, evenly on each parameter's own scale.

    Args:
        parameters: The spec's, which give the order and the scales.
        sides: [low, high] for each. A parameter whose two are equal is fixed, and else free.
    """

    def __init__(
        self, parameters: Mapping[str, Parameter], sides: Mapping[str, Sequence[float]]
    ) -> None:
        self.names = list(parameters)
        self.low, self.high = np.array([sides[name] for name in parameters], float).T
        self.free = self.low < self.high
        self.free_names = [name for name in parameters if sides[name][0] < sides[name][1]]
        self._is_log = np.array([parameter.scale == "log" for parameter in parameters.values()])

    def place(self, unit: Float64[ndarray, "*batch _axes"]) -> Float64[ndarray, "*batch parameter"]:
        """μ at points of the unit cube, which has an axis for each parameter or each free one."""
        share = unit
        if unit.shape[-1] < len(self.names):
            share = np.zeros((*unit.shape[:-1], len(self.names)))
            share[..., self.free] = unit
        low, high = self.low, self.high
        ratio = np.divide(high, low, out=np.ones_like(low), where=self._is_log)
        mu = np.where(self._is_log, low * ratio**share, low + (high - low) * share)
        return np.where(share == 1, high, mu.clip(low, high))

    def unit(self, mu: MuBatch) -> Float64[ndarray, "mu parameter"]:
        """The points of the unit cube that `place` takes to these μ."""
        low, high, own = (
            np.log(np.abs(v), out=v + 0.0, where=self._is_log) for v in (self.low, self.high, mu)
        )
        return (own - low) / np.where(self.free, high - low, np.inf)

    def uniform(self, count: int, rng: np.random.Generator) -> MuBatch:
        """Independent random μ."""
        return self.place(rng.random((count, len(self.free_names))))

    def near_faces(self, count: int, rng: np.random.Generator, near_low_end: float) -> MuBatch:
        """Random μ, with many on the faces and the share `near_low_end` near the low ones."""
        shape = (count, len(self.names))
        unit, kind = rng.random(shape), rng.random(shape)
        thresholds = np.cumsum([_ON_LOW_FACE, _ON_HIGH_FACE, near_low_end])
        return self.place(np.choose(np.searchsorted(thresholds, kind), [0.0, 1.0, unit**4, unit]))

    def corners(self, rng: np.random.Generator) -> MuBatch:
        """Up to `MOST_CORNERS` of them, in a random order."""
        every = list(product((0.0, 1.0), repeat=len(self.names)))
        return self.place(rng.permutation(every)[:MOST_CORNERS])

    def named(self, mu: Float64[ndarray, " parameter"]) -> dict[str, float]:
        return dict(zip(self.names, mu.tolist(), strict=True))
