"""The `Domain` seam: the part of space on which a problem is posed."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import ClassVar, Literal, TypeAlias

import numpy as np
from jaxtyping import Bool, Float64
from numpy import ndarray

from ..support import Coordinates
from ._expression import INVERSE_LAPLACIAN, Expression, over

# Farther out, float64 no longer places a point within its period.
_MAX_PERIODS = 1e9
_ROUNDING = 2e-7  # Lets an end that was rounded to float32 count as inside.


# The sides of a box, at the low and the high end of each axis.
_SIDES = (("left", "right"), ("bottom", "top"), ("back", "front"))
# The power of x in the volume element, and its factor.
_SYMMETRIES = {None: (0, 1.0), "cylinder": (1, 2 * math.pi), "sphere": (2, 4 * math.pi)}

Box: TypeAlias = tuple[tuple[float, float], ...]
"""The least and the largest value of each coordinate."""
Symmetry: TypeAlias = Literal["cylinder", "sphere"]


@dataclass(frozen=True)
class Domain(ABC):
    """Coordinates and their ranges, regions and boundaries. It knows nothing of fields or time.

    The contract, which `tests/model/problem/test_domain.py` checks for every kind:

    - `contains` accepts exactly the points at which a solution may be asked for.
    - `fold` moves each of those into `intervals`, to a point with the same solution.
    - Its regions and boundaries lie in it, and each has a `measure`.
    - `even_axes` lie in the domain, and a mean over them tends to the domain's mean.
    """

    intervals: Box
    symmetry: Symmetry | None = None
    """With one, x is the radius. A cylinder's volumes and areas are for a unit of its length."""
    regions: tuple[tuple[str, Box], ...] = ()
    """Named parts of the domain."""

    is_periodic: ClassVar[bool]
    operators: ClassVar[tuple[str, ...]] = ()
    """The operators that formulas may use on this kind of domain alone."""

    @cached_property
    def axes(self) -> tuple[str, ...]:
        """The names of the coordinates."""
        return ("x", "y", "z")[: len(self.intervals)]

    def is_diagonal(self, order: tuple[int, ...]) -> bool:
        """Whether a derivative of that order only scales each of a spectral basis's modes."""
        return self.is_periodic or order in ((0,), (2,))

    @property
    def obstacle(self) -> str | None:
        """Why no equation can be solved on it."""
        return None

    @property
    def locates_slowly(self) -> bool:
        """Whether finding a point in it may take seconds, the first time."""
        return False

    @property
    def grid_axes(self) -> tuple[str, ...]:
        """The axes of `EvaluationPoints` here. A network takes features for each."""
        return self.axes

    @cached_property
    def lengths(self) -> tuple[float, ...]:
        return tuple(right - left for left, right in self.intervals)

    @property
    def curvature(self) -> Expression:
        """What the symmetry adds to a divergence, as a factor of the vector's x component."""
        return over(float(_SYMMETRIES[self.symmetry][0]), "x")

    def volume_factor(self, x: Float64[ndarray, "*shape"]) -> Float64[ndarray, "*shape"]:
        """The volume element over that of the coordinates."""
        power, factor = _SYMMETRIES[self.symmetry]
        return factor * x**power

    def measure(self, over: str | None = None) -> float:
        """The length, area or volume: of the whole, or `over` a region or a boundary."""
        (left, right), *others = self.intervals if over is None else self.parts[over]
        power, factor = _SYMMETRIES[self.symmetry]
        along_x = (
            right**power
            if left == right
            else (right ** (power + 1) - left ** (power + 1)) / (power + 1)
        )
        return factor * along_x * math.prod(high - low or 1.0 for low, high in others)

    @cached_property
    def parts(self) -> dict[str, Box]:
        """The regions and the boundaries. A boundary has no width along its `side`'s axis."""
        found = dict(self.regions)
        for name in self.boundaries:
            axis, end = self.side(name)
            box = list(self.intervals)
            box[axis] = (box[axis][end], box[axis][end])
            found[name] = tuple(box)
        return found

    def side(self, boundary: str) -> tuple[int, int]:
        """The axis that a boundary is normal to, and 0 at its low end or 1 at its high one."""
        return divmod(self.boundaries.index(boundary), 2)

    def is_within(
        self, part: str, points: Float64[ndarray, "point axis"]
    ) -> Bool[ndarray, " point"]:
        """Whether each point is in a region or on a boundary."""
        low, high = np.transpose(self.parts[part])
        return ((low <= points) & (points <= high)).all(axis=1)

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
        box = ", ".join(f"{name} in [{left:g}, {right:g}]" for name, (left, right) in sides)
        return f"{box} (the radius of a {self.symmetry})" if self.symmetry else box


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
    """An interval, a rectangle or a brick, with a boundary at each end of each axis."""

    is_periodic = False

    @property
    def obstacle(self) -> str | None:
        return "a 2D domain must be periodic; drop the [boundary] tables" if self.axes[1:] else None

    @property
    def mode_limits(self) -> tuple[int, int]:
        return 4, 1024

    @property
    def boundaries(self) -> tuple[str, ...]:
        return tuple(chain(*_SIDES[: len(self.axes)]))

    def limits(self, axis: int) -> tuple[float, float]:
        (left, right), reach = self.intervals[axis], _ROUNDING * self.lengths[axis]
        return left - reach, right + reach

    def fold(self, axis: int, x: Float64[ndarray, "*shape"]) -> Float64[ndarray, "*shape"]:
        return x.clip(*self.intervals[axis])

    def even_axes(self, count: int) -> list[Coordinates]:
        return [np.linspace(*ends, count) for ends in self.intervals]
