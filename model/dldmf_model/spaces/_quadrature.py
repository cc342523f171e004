"""Grids of Gauss points on panels, whose edges lie on a formula's jumps and around its peaks.

A basis's own grid would pass over a thin source, and put a jump at the nearest point. Projections
on these grids are exact for any formula that is smooth on each panel. They take numpy arrays.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from jaxtyping import Float, Float64, Inexact
from numpy import ndarray

from ..problem import TooIntricateError
from ..support import Array, Coordinates
from ._basis import Basis
from ._fourier import FourierLine, FourierPlane

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(16)
_MOST_ENTRIES = 2**25
_MOST_CACHED_BREAKS = 256
# On a line, values come by interpolation from an even grid that an FFT fills.
_OVERSAMPLING, _STENCIL = 8, 16


def gauss_rule(edges: Coordinates) -> tuple[Float64[ndarray, " point"], Float64[ndarray, " point"]]:
    """Points and weights for the mean between the outermost of the sorted `edges`."""
    if len(edges) == 1:
        return edges, np.ones(1)
    half = np.diff(edges)[:, None] / 2
    nodes = edges[:-1, None] + half * (1 + _NODES)
    return nodes.ravel(), (half * _WEIGHTS).ravel() / (edges[-1] - edges[0])


class PanelGrid(ABC):
    """Stands in for the grid of `basis`, with further edges at each axis's `breaks`."""

    def __init__(self, basis: Basis, breaks: Sequence[Coordinates]) -> None:
        self._basis = basis
        edges = [np.union1d(a, b) for a, b in zip(basis.panel_edges(), breaks, strict=True)]
        self.axes, self._weights = zip(*map(gauss_rule, edges), strict=True)
        self.grid_size = math.prod(map(len, self.axes))
        if self._entries() > _MOST_ENTRIES:
            raise TooIntricateError
        self._prepare()

    def grid(self, like: Array) -> dict[str, Float64[ndarray, " point"]]:
        mesh = np.meshgrid(*self.axes, indexing="ij")
        return {name: values.ravel() for name, values in zip("xy", mesh, strict=False)}

    @abstractmethod
    def _entries(self) -> int:
        """Of the largest array that it needs."""

    @abstractmethod
    def _prepare(self) -> None: ...

    @abstractmethod
    def to_grid(self, spectrum: Inexact[Array, "*batch mode"]) -> Float[Array, "*batch point"]: ...

    @abstractmethod
    def from_grid(self, values: Float[Array, "*batch point"]) -> Inexact[Array, "*batch mode"]: ...


class _LineGrid(PanelGrid):
    def _entries(self) -> int:
        return self.grid_size * _STENCIL

    def _prepare(self) -> None:
        from scipy.sparse import csr_array

        self._side = side = _OVERSAMPLING * self._basis.modes
        place = (self.axes[0] - self._basis.intervals[0][0]) * (side / self._basis.lengths[0])
        columns = np.floor(place).astype(int)[:, None] + np.arange(_STENCIL) + 1 - _STENCIL // 2
        # Lagrange's polynomials, in the barycentric form for evenly spaced points.
        signs = np.array([(-1) ** j * math.comb(_STENCIL - 1, j) for j in range(_STENCIL)])
        distance = place[:, None] - columns
        shares = signs / np.where(distance == 0, 1e-200, distance)
        shares /= shares.sum(axis=1, keepdims=True)
        starts = np.arange(0, shares.size + 1, _STENCIL)
        layout = (shares.ravel(), columns.ravel() % side, starts)
        self._interpolation = csr_array(layout, shape=(len(place), side))

    def to_grid(self, spectrum: Inexact[Array, "*batch mode"]) -> Float[Array, "*batch point"]:
        even = np.fft.irfft(spectrum, n=self._side, norm="forward").reshape(-1, self._side)
        return (self._interpolation @ even.T).T.reshape(*spectrum.shape[:-1], -1)

    def from_grid(self, values: Float[Array, "*batch point"]) -> Inexact[Array, "*batch mode"]:
        weighted = (values * self._weights[0]).reshape(-1, self.grid_size)
        spectrum = np.fft.rfft((self._interpolation.T @ weighted.T).T)[:, : self._basis.modes]
        return spectrum.reshape(*values.shape[:-1], -1)


class _PlaneGrid(PanelGrid):
    def _entries(self) -> int:
        return 8 * self.grid_size

    def _prepare(self) -> None:
        up = np.arange(self._basis.modes)
        self._waves = [
            np.exp(2j * np.pi * np.outer(index, (x - left) / (right - left)))
            for index, x, (left, right) in zip(
                (np.r_[up, -up[:0:-1]], up), self.axes, self._basis.intervals, strict=True
            )
        ]
        self._copies = 1 + np.sign(up)[:, None]  # Each ky but 0 stands for its conjugate too.

    def to_grid(self, spectrum: Inexact[Array, "*batch mode"]) -> Float[Array, "*batch point"]:
        along_x, along_y = self._waves
        rows = spectrum.reshape(*spectrum.shape[:-1], len(along_x), -1)
        return (along_x.T @ rows @ (self._copies * along_y)).real.reshape(*rows.shape[:-2], -1)

    def from_grid(self, values: Float[Array, "*batch point"]) -> Inexact[Array, "*batch mode"]:
        along_x, along_y = (a.conj() * w for a, w in zip(self._waves, self._weights, strict=True))
        rows = values.reshape(*values.shape[:-1], along_x.shape[1], -1)
        return (along_x @ (rows @ along_y.T)).reshape(*values.shape[:-1], -1)


_GRIDS: dict[type[Basis], type[PanelGrid]] = {
    FourierLine: _LineGrid,
    FourierPlane: _PlaneGrid,
}


def panel_grid(basis: Basis, breaks: Sequence[Coordinates]) -> PanelGrid:
    if sum(map(len, breaks)) > _MOST_CACHED_BREAKS:
        return _GRIDS[type(basis)](basis, breaks)
    return _cached(basis, *(places.tobytes() for places in breaks))


@lru_cache(8)
def _cached(basis: Basis, *breaks: bytes) -> PanelGrid:
    return _GRIDS[type(basis)](basis, [np.frombuffer(places) for places in breaks])
