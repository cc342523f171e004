"""The basis for a bounded interval: Legendre polynomials."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from array_api_compat import array_namespace, device
from jaxtyping import Float, Float64, Inexact, Int
from numpy import ndarray
from numpy.polynomial import legendre

from ..problem import Order
from ..support import Array, Coordinates, Doubles
from ._basis import Basis, Interpolant, fit_last_axis
from ._sizing import INTERVAL_SIZING


def _norms(modes: int) -> Doubles:
    return np.sqrt(2 * np.arange(modes) + 1)


@lru_cache(maxsize=16)
def _nodes(count: int) -> tuple[Doubles, Doubles]:
    """Gauss–Legendre nodes on [−1, 1], and weights that sum to 1."""
    from scipy.special import roots_legendre  # numpy's own takes seconds for thousands of nodes.

    nodes, weights = roots_legendre(count)
    return nodes, weights / 2


@lru_cache(maxsize=16)
def _on_nodes(modes: int, count: int) -> Doubles:
    return np.ascontiguousarray((legendre.legvander(_nodes(count)[0], modes - 1) * _norms(modes)).T)


def _chebyshev_points(count: int) -> Doubles:
    return -np.cos(np.linspace(0, np.pi, count))


@lru_cache(maxsize=16)
def _on_search_axis(modes: int, count: int) -> Doubles:
    return (legendre.legvander(_chebyshev_points(count), modes - 1) * _norms(modes)).T


@lru_cache(maxsize=16)
def _derivative(modes: int, order: int) -> Doubles:
    """On [−1, 1], as the matrix that a spectrum is multiplied by from the right."""
    row, column = np.ogrid[:modes, :modes]
    first = np.outer(_norms(modes), _norms(modes)) * ((row > column) & ((row - column) % 2 == 1))
    return np.linalg.matrix_power(first, order)


def as_array_like(values: Doubles, like: Array) -> Array:
    return array_namespace(like).asarray(values, dtype=like.dtype, device=device(like))


class LegendreBasis(Basis):
    """u = Σ cₖ √(2k + 1) Pₖ for k < modes. The spectrum is real, and is its own coefficients.

    The polynomials are orthonormal in the mean, so an RMS is the spectrum's length. They meet no
    boundary condition by themselves.
    """

    sizing, suits_float32 = INTERVAL_SIZING, False

    @property
    def feature_count(self) -> int:
        return self.modes

    @property
    def side(self) -> int:
        return 3 * self.modes // 2 + 1

    def quadrature(self) -> Float64[ndarray, " side"]:
        return _nodes(self.side)[1]

    def falloff(self) -> Float64[ndarray, " size"]:
        return (1.0 + np.arange(self.modes)) ** -1.5

    def low_features(self, count: int) -> list[int]:
        return list(range(1, min(self.modes, count + 1)))

    def indices(self, like: Array) -> list[Float[Array, " mode"]]:
        return [as_array_like(np.arange(float(self.modes)), like)]

    def axes(self, like: Array, side: int | None = None) -> list[Float[Array, " side"]]:
        nodes = _nodes(side or self.side)[0]
        return [as_array_like(self.intervals[0][0] + (nodes + 1) * (self.lengths[0] / 2), like)]

    def search_axes(self, oversampling: int) -> list[Coordinates]:
        return [self._by_angle(oversampling * self.side)]

    def search_values(
        self, spectrum: Inexact[Array, "*batch mode"], oversampling: int = 1
    ) -> Float[ndarray, "*batch point"]:
        return matmul_rows(spectrum, _on_search_axis(self.modes, oversampling * self.side))

    def neighbours(self, index: Int[ndarray, "*shape"], count: int) -> Int[ndarray, "*shape"]:
        return count - 1 - abs(count - 1 - abs(index))

    def panel_edges(self) -> list[Coordinates]:
        return [self._by_angle(self.modes // 4 + 3)]

    def spacing(self, axis: int, x: Array) -> Array:
        (left, right), angle = self.intervals[0], np.pi / self.modes
        return angle * np.sqrt(abs((x - left) * (right - x))) + angle**2 * (right - left) / 4

    def _by_angle(self, count: int) -> Doubles:
        return np.interp(_chebyshev_points(count), (-1, 1), self.intervals[0])

    def derivative(self, order: Order, like: Array) -> Array:
        return as_array_like(
            _derivative(self.modes, order[0]) * (2 / self.lengths[0]) ** order[0], like
        )

    def apply(
        self, factor: Array, spectrum: Inexact[Array, "*batch mode"]
    ) -> Inexact[Array, "*batch mode"]:
        return matmul_rows(spectrum, factor)

    def ends(self) -> Float64[ndarray, "2 mode 2"]:
        """The polynomials at the ends, as [value or slope, mode, left or right]."""
        values = self.features(0, np.array(self.intervals[0]), np.float64)
        return np.stack([values, self.derivative((1,), values) @ values])

    def rms(self, spectrum: Inexact[Array, "*batch mode"]) -> Float[Array, "*batch"]:
        xp = array_namespace(spectrum)
        return xp.sqrt(xp.sum(spectrum**2, axis=-1))

    def features(
        self, axis: int, x: Float[Array, "*batch point"], dtype: object
    ) -> Float[Array, "*batch feature point"]:
        xp = array_namespace(x)
        unit = (x - self.intervals[0][0]) * (2 / self.lengths[0]) - 1
        rows = [xp.ones_like(unit), unit]
        for k in range(1, self.modes - 1):
            rows.append(((2 * k + 1) * unit * rows[k] - k * rows[k - 1]) / (k + 1))
        return xp.astype(
            xp.stack(rows, axis=-2) * as_array_like(_norms(self.modes), x)[:, None], dtype
        )

    def without_transport(
        self, spectrum: Inexact[Array, "*batch mode"]
    ) -> Float[ndarray, "*batch mode"]:
        return spectrum

    def project_samples(self, samples: Float64[ndarray, "*side"]) -> Inexact[Array, " mode"]:
        (x,) = self.axes(samples, max(self.sizing.projection_side, 2 * self.side))
        return self.from_grid(self.interpolate_samples(samples, (0,))([x]))

    def interpolate_samples(self, samples: Float64[ndarray, "*side"], order: Order) -> Interpolant:
        from scipy.interpolate import CubicSpline

        spline = CubicSpline(*self.domain.even_axes(len(samples)), samples)
        return lambda axes: spline(axes[0], order[0])

    def to_grid(self, spectrum: Inexact[Array, "*batch mode"]) -> Float[Array, "*batch point"]:
        return matmul_rows(spectrum, _on_nodes(self.modes, self.side))

    def from_grid(self, values: Float[Array, "*batch point"]) -> Inexact[Array, "*batch mode"]:
        count = values.shape[-1]
        return matmul_rows(
            values * as_array_like(_nodes(count)[1], values), _on_nodes(self.modes, count).T
        )

    def to_coefficients(
        self, spectrum: Inexact[Array, "*batch mode"]
    ) -> Float[Array, "*batch size"]:
        return spectrum

    def from_coefficients(
        self, coefficients: Float[Array, "*batch size"]
    ) -> Inexact[Array, "*batch mode"]:
        return coefficients

    def resize(
        self, spectrum: Inexact[Array, "*batch other"], modes: tuple[int, ...]
    ) -> Inexact[Array, "*batch mode"]:
        return fit_last_axis(spectrum, self.modes)

    def evaluate(
        self,
        coefficients: Float[Array, "mu block time size"],
        features: Sequence[Float[Array, "block feature _points"]],
    ) -> Float[Array, "mu block time *point"]:
        return coefficients @ features[0]


def matmul_rows(
    rows: Float[Array, "*batch inner"], matrix: Float[Array, "inner column"]
) -> Float[Array, "*batch column"]:
    """One product for all the rows; numpy would make one for each leading index."""
    xp = array_namespace(rows)
    flat = xp.reshape(rows, (-1, rows.shape[-1])) @ as_array_like(matrix, rows)
    return xp.reshape(flat, (*rows.shape[:-1], matrix.shape[-1]))
