"""Time series, and how they stand in a formula."""

from typing import NamedTuple, Self, TypeAlias

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from ..support import Array, Coordinates

SeriesKey: TypeAlias = tuple[bytes, bytes, bool]


class Series(NamedTuple):
    """Samples at rising times. It is linear between them, and constant beyond them."""

    t: Coordinates
    value: Float64[ndarray, " _sample"]
    is_held: bool = False
    """Then each value holds from just after its own time, up to and including the next."""

    @classmethod
    def constant(cls, value: float) -> "Series":
        return cls(np.zeros(1), np.array([value]), is_held=True)

    @classmethod
    def of_key(cls, key: SeriesKey) -> "Series":
        return cls(np.frombuffer(key[0]), np.frombuffer(key[1]), key[2])

    @property
    def key(self) -> SeriesKey:
        """The same as plain data, for a cache or another process."""
        return self.t.tobytes(), self.value.tobytes(), self.is_held

    def at(self, t: Array) -> Array:
        if self.is_held:
            return self.value[self.t[1:].searchsorted(t)]
        return np.interp(t, self.t, self.value)

    def during(self, start: float, end: float) -> "Series":
        """Only the samples that matter between two times."""
        first = self.t[1:].searchsorted(start, "right")
        stop = max(self.t.searchsorted(end) + (not self.is_held), first + 1)
        return Series(self.t[first:stop], self.value[first:stop], self.is_held)

    def bounds(self, low: Array, high: Array) -> tuple[Array, Array]:
        """Its least and its largest value between each pair of times."""
        ends = np.stack([self.t.searchsorted(low), self.t.searchsorted(high)], axis=-1)
        padded, first, last = np.append(self.value, 0.0), self.at(low), self.at(high)
        has_samples = ends[..., 0] < ends[..., 1]

        def extreme(pick: np.ufunc) -> Array:
            within = pick.reduceat(padded, ends.ravel())[::2].reshape(np.shape(low))
            return pick(pick(first, last), np.where(has_samples, within, first))

        return extreme(np.minimum), extreme(np.maximum)


def signal_key(name: str) -> str:
    return f"signal {name}"


class SignalFunction(str):
    """The function of a call that looks a signal up at a time. It equals only itself."""

    name: str
    series: Series

    def __new__(cls, name: str, series: Series) -> Self:
        found = super().__new__(cls, signal_key(name))
        found.name, found.series = name, series
        return found

    def __eq__(self, other: object) -> bool:
        return self is other

    __hash__ = object.__hash__
