"""A field at one time, as a solver leaves it and can start from it again."""

from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

import numpy as np
from jaxtyping import Float64
from numpy import ndarray
from numpy.polynomial import legendre

from ..support import Array, Coordinates, Doubles

_SMOOTH_DEGREE, _NEGLIGIBLE = 3, 1e-5


@cache
def profile_nodes(degree: int) -> Coordinates:
    """The places in a cell, from 0 to 1, at which `Profile.through` takes its values."""
    return (1 + legendre.leggauss(degree + 1)[0]) / 2


@cache
def _to_series(count: int) -> Doubles:
    return np.linalg.inv(legendre.legvander(2 * profile_nodes(count - 1) - 1, count - 1)).T


@dataclass(frozen=True, eq=False)
class Profile:
    """A Legendre series on each cell of a line. A point on an edge counts to its right."""

    edges: Coordinates
    series: Float64[ndarray, "cell term"]

    @classmethod
    def through(cls, edges: Coordinates, values: Float64[ndarray, " point"]) -> "Profile":
        """From the values at the `profile_nodes` of one cell after another."""
        by_cell = values.reshape(len(edges) - 1, -1)
        return cls(edges, by_cell @ _to_series(by_cell.shape[1]))

    def at(self, x: Array, order: int = 0) -> Doubles:
        """Its values, or its derivative of that order."""
        cell = self.edges[1:-1].searchsorted(x, "right")
        half = np.diff(self.edges)[cell] / 2
        series = legendre.legder(self.series.T, order)[:, cell]
        return legendre.legval((x - self.edges[cell]) / half - 1, series, False) / half**order

    def mean(self) -> float:
        return float(np.average(self.series[:, 0], weights=np.diff(self.edges)))

    def rough_cells(self) -> Float64[ndarray, "_cell 2"]:
        """The ends of the cells whose detail a much larger cell would lose."""
        span = np.ptp(self.series[:, 0]) + abs(self.series[:, 1:]).max(initial=0)
        least = _NEGLIGIBLE * (span + _NEGLIGIBLE * abs(self.series).max())
        is_rough = abs(self.series[:, _SMOOTH_DEGREE + 1 :]).sum(axis=1) > least
        return np.c_[self.edges[:-1], self.edges[1:]][is_rough]


Sampled: TypeAlias = np.ndarray | Profile
"""A start that is no formula: evenly spaced samples, or a profile."""
