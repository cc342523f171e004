"""Where a solution is wanted, in the one layout that the network and the solver both fill."""

from collections.abc import Iterator
from dataclasses import dataclass

from ._arrays import Doubles


@dataclass(frozen=True, slots=True)
class Blocks:
    """Each block is a grid of its own times t [block, time] and points x [block, point].

    A grid is one block, and each scattered point is a block of 1 × 1. Answers are laid out as
    [mu, block, time, point].
    """

    t: Doubles
    x: Doubles

    @property
    def shape(self) -> tuple[int, int, int]:
        return (*self.t.shape, self.x.shape[1])

    def tiles(self, times: int, points: int) -> Iterator[tuple[slice, slice, slice]]:
        """Cut into pieces of at most so many times and points, so that working memory is fixed."""
        block_count, time_count, point_count = self.shape
        together = max(1, min(times // time_count, points // point_count))
        for block in spans(block_count, together):
            for point in spans(point_count, points):
                for time in spans(time_count, times):
                    yield block, time, point


def spans(count: int, size: int) -> Iterator[slice]:
    size = max(1, size)
    return (slice(start, start + size) for start in range(0, count, size))
