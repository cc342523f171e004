"""Where a solution is wanted, in the one layout that the network and the solver both fill."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from ._arrays import Doubles


@dataclass(slots=True)
class Blocks:
    """Each block is a grid of its own times t [block, time] and, for each axis, [block, point].

    A grid is one block, and each scattered point is a block of size 1. Answers are laid out as
    [mu, block, time, x] or [mu, block, time, x, y].
    """

    t: Doubles
    space: Sequence[Doubles]
    key: tuple[bytes, ...] | None = None
    """For a grid that is small enough to keep things for, the bytes of t and of each axis."""

    @classmethod
    def of_key(cls, key: tuple[bytes, ...]) -> "Blocks":
        t, *space = (np.frombuffer(axis)[None] for axis in key)
        return cls(t, space, key)

    @classmethod
    def grid(cls, t: Doubles, *axes: Doubles) -> "Blocks":
        return cls(t[None], [axis[None] for axis in axes])

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.t.shape, *[axis.shape[1] for axis in self.space])

    @property
    def points(self) -> int:
        """In one block."""
        return math.prod([axis.shape[1] for axis in self.space])

    def tiles(self, times: int, side: int) -> Iterator[tuple[tuple[slice, ...], "Blocks"]]:
        """Pieces with at most so many times, and points on an axis, each with its place."""
        block_count, time_count, *sides = self.shape
        for block in spans(block_count, min(times // time_count, side // max(sides))):
            for points in product(*(spans(count, side) for count in sides)):
                space = [axis[block, part] for axis, part in zip(self.space, points, strict=True)]
                for time in spans(time_count, times):
                    yield (block, time, *points), Blocks(self.t[block, time], space)


def spans(count: int, size: int) -> Iterator[slice]:
    size = max(1, size)
    return (slice(start, start + size) for start in range(0, count, size))
