"""The `Domain` seam: the part of space on which a problem is posed."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from jaxtyping import Bool, Float64
from numpy import ndarray

from ..support import Coordinates
from ._expression import INVERSE_LAPLACIAN

# Farther out, float64 no longer places a point within its period.
_MAX_PERIODS = 1e9
_ROUNDING = 2e-7  # Lets an end that was rounded to float32 count as inside.


@dataclass(frozen=True)
class Domain(ABC):
    """Coordinates, their ranges and named boundaries. It knows nothing of fields or time.

    The contract, which `tests/model/problem/test_domain.py` checks for every kind:

    - `contains` accepts exactly the points at which a solution may be asked for.
    - `fold` moves each of those into `intervals`, to a point with the same solution.
    - `even_axes` lie in the domain, and a mean over them tends to the domain's mean.
    """

    intervals: tuple[tuple[float, float], ...]
    """The least and the largest value of each coordinate."""

    is_periodic: ClassVar[bool]
    operators: ClassVar[tuple[str, ...]] = ()
    """The operators that formulas may use on this kind of domain alone."""

    @cached_property
    def axes(self) -> tuple[str, ...]:
        """The names of the coordinates."""
        return ("x", "y", "z")[: len(self.intervals)]

    @cached_property
    def lengths(self) -> tuple[float, ...]:
        return tuple(right - left for left, right in self.intervals)

    @property
    def measure(self) -> float:
        """The length, area or volume."""
        return math.prod(self.lengths)

    @property
    @abstractmethod
    def boundaries(self) -> tuple[str, ...]:
        """The names of the parts of the boundary, on which conditions can be given."""

    @property
    @abstractmethod
    def mode_limits(self) -> tuple[int, int]:
        """The fewest and the most modes along an axis that a network may be given."""

    @abstractmethod
    def limits(self, axis: int) -> tuple[float, float]:
        """The least and the largest value that a request may give for a coordinate."""

    @abstractmethod
    def fold(self, axis: int, x: Float64[ndarray, "*shape"]) -> Float64[ndarray, "*shape"]:
        """Coordinates within their `limits`, moved into their interval."""

    @abstractmethod
    def even_axes(self, count: int) -> list[Coordinates]:
        """For each axis, `count` evenly spaced coordinates that cover it once."""

    def contains(self, points: Float64[ndarray, "point axis"]) -> Bool[ndarray, " point"]:
        low, high = np.transpose([self.limits(axis) for axis in range(len(self.axes))])
        return ((low <= points) & (points <= high)).all(axis=1)

    def __str__(self) -> str:
        sides = zip(self.axes, self.intervals, strict=True)
        return ", ".join(f"{name} in [{left:g}, {right:g}]" for name, (left, right) in sides)


class PeriodicBox(Domain):
    """A line or a rectangle whose opposite sides are joined. Coordinates wrap around."""

    is_periodic, operators = True, (INVERSE_LAPLACIAN,)

    @property
    def mode_limits(self) -> tuple[int, int]:
        return 2, 1024 if len(self.axes) == 1 else 128

    @property
    def boundaries(self) -> tuple[str, ...]:
        return ()

    def limits(self, axis: int) -> tuple[float, float]:
        (left, right), reach = self.intervals[axis], _MAX_PERIODS * self.lengths[axis]
        return left - reach, right + reach

    def fold(self, axis: int, x: Float64[ndarray, "*shape"]) -> Float64[ndarray, "*shape"]:
        left, right = self.intervals[axis]
        return np.where((left <= x) & (x < right), x, left + (x - left) % (right - left))

    def even_axes(self, count: int) -> list[Coordinates]:
        return [np.linspace(*ends, count, endpoint=False) for ends in self.intervals]

    def __str__(self) -> str:
        return f"{super().__str__()} (periodic)"


class BoundedBox(Domain):
    """An interval with two ends."""

    is_periodic = False

    @property
    def mode_limits(self) -> tuple[int, int]:
        return 4, 1024

    @property
    def boundaries(self) -> tuple[str, ...]:
        return ("left", "right")

    def limits(self, axis: int) -> tuple[float, float]:
        (left, right), reach = self.intervals[axis], _ROUNDING * self.lengths[axis]
        return left - reach, right + reach

    def fold(self, axis: int, x: Float64[ndarray, "*shape"]) -> Float64[ndarray, "*shape"]:
        return x.clip(*self.intervals[axis])

    def even_axes(self, count: int) -> list[Coordinates]:
        return [np.linspace(*ends, count) for ends in self.intervals]
