"""Where a solution is wanted, in the one layout that the network and the solver both fill."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from ..support import Coordinates, Doubles, chunks
from ._domain import Domain


@dataclass(slots=True)
class EvaluationPoints:
    """Each block is a grid of its own times t [block, time] and, for each axis, [block, point].

    A grid is one block, and each scattered point is a block of size 1. Answers are laid out as
    [mu, block, time, x] or [mu, block, time, x, y]. For a reduction there are no axes. Nodes and
    sensors in a plane or a volume may be *listed*: one axis of rows, as [block, point, coordinate].
    """

    t: Float64[ndarray, "block time"]
    space: Sequence[Float64[ndarray, "block _points ..."]]
    key: tuple[bytes, ...] | None = None
    """For a grid that is small enough to keep things for, the bytes of t and of each axis."""
    shape: tuple[int, ...] = field(init=False)
    points: int = field(init=False)
    """In one block."""

    @classmethod
    def of_key(cls, key: tuple[bytes, ...]) -> "EvaluationPoints":
        t, *space = (np.frombuffer(axis)[None] for axis in key)
        return cls(t, space, key)

    @classmethod
    def grid(cls, t: Coordinates, *axes: Doubles) -> "EvaluationPoints":
        return cls(t[None], [axis[None] for axis in axes])

    @classmethod
    def at_sensors(
        cls, t: Coordinates, sensors: Float64[ndarray, "sensor axis"]
    ) -> "EvaluationPoints":
        """Their values come in the order [time, sensor]."""
        if sensors.shape[1] == 1:
            return cls.grid(t, sensors[:, 0])
        return cls(t.repeat(len(sensors))[:, None], list(np.tile(sensors.T, len(t))[..., None]))

    def __post_init__(self) -> None:
        sides = [axis.shape[1] for axis in self.space]
        self.shape, self.points = (*self.t.shape, *sides), math.prod(sides)

    @property
    def is_listed(self) -> bool:
        return bool(self.space) and self.space[0].ndim == 3

    def coordinates(self, domain: Domain) -> Float64[ndarray, "point axis"]:
        """Every block's points in a row, folded into the domain."""
        columns = np.empty((len(self.t), *self.shape[2:], len(self.space)))
        for axis, x in enumerate(self.space):
            shape = [len(x), *(-1 if other == axis else 1 for other in range(len(self.space)))]
            columns[..., axis] = domain.fold(axis, x).reshape(shape)
        return columns.reshape(-1, len(self.space))

    def tiles(
        self, times: int, side: int
    ) -> Iterator[tuple[tuple[slice, ...], "EvaluationPoints"]]:
        """Pieces with at most so many times, and points on an axis, each with its place."""
        block_count, time_count, *sides = self.shape
        for block in chunks(block_count, min(times // time_count, side // max(sides, default=1))):
            for points in product(*(chunks(count, side) for count in sides)):
                space = [axis[block, part] for axis, part in zip(self.space, points, strict=True)]
                for time in chunks(time_count, times):
                    yield (block, time, *points), EvaluationPoints(self.t[block, time], space)
