"""The basis for a bounded interval: Legendre polynomials."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from array_api_compat import array_namespace, device
from numpy.polynomial import legendre

from ._arrays import Array, Doubles
from ._basis import Basis, Order, fit_last_axis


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


def like_array(values: Doubles, like: Array) -> Array:
    return array_namespace(like).asarray(values, dtype=like.dtype, device=device(like))


class Interval(Basis):
    """u = Σ cₖ √(2k + 1) Pₖ for k < modes. The spectrum is real, and is its own coefficients.

    The polynomials are orthonormal in the mean, so an RMS is the spectrum's length. They meet no
    boundary condition by themselves.
    """

    is_periodic = False

    @property
    def feature_count(self) -> int:
        return self.modes

    @property
    def side(self) -> int:
        return 3 * self.modes // 2 + 1

    def quadrature(self) -> Doubles:
        return _nodes(self.side)[1]

    def falloff(self) -> Doubles:
        return (1.0 + np.arange(self.modes)) ** -1.5

    def low_features(self, count: int) -> list[int]:
        return list(range(1, min(self.modes, count + 1)))

    def indices(self, like: Array) -> list[Array]:
        return [like_array(np.arange(float(self.modes)), like)]

    def axes(self, like: Array, side: int | None = None) -> list[Array]:
        nodes = _nodes(side or self.side)[0]
        return [like_array(self.intervals[0][0] + (nodes + 1) * (self.lengths[0] / 2), like)]

    def even_axes(self, side: int) -> list[Doubles]:
        return [np.linspace(*self.intervals[0], side)]

    def search_axes(self, oversampling: int) -> list[Doubles]:
        return [self._by_angle(oversampling * self.side)]

    def search_values(self, spectrum: Array, oversampling: int = 1) -> Array:
        return product(spectrum, _on_search_axis(self.modes, oversampling * self.side))

    def neighbours(self, index: Array, count: int) -> Array:
        return count - 1 - abs(count - 1 - abs(index))

    def panel_edges(self) -> list[Doubles]:
        return [self._by_angle(self.modes // 4 + 3)]

    def spacing(self, axis: int, x: Array) -> Array:
        (left, right), angle = self.intervals[0], np.pi / self.modes
        return angle * np.sqrt(abs((x - left) * (right - x))) + angle**2 * (right - left) / 4

    def _by_angle(self, count: int) -> Doubles:
        return np.interp(_chebyshev_points(count), (-1, 1), self.intervals[0])

    def derivative(self, order: Order, like: Array) -> Array:
        return like_array(
            _derivative(self.modes, order[0]) * (2 / self.lengths[0]) ** order[0], like
        )

    def apply(self, factor: Array, spectrum: Array) -> Array:
        return product(spectrum, factor)

    def ends(self) -> Doubles:
        """The polynomials at the ends, as [value or slope, mode, left or right]."""
        values = self.features(0, np.array(self.intervals[0]), np.float64)
        return np.stack([values, self.derivative((1,), values) @ values])

    def rms(self, spectrum: Array) -> Array:
        xp = array_namespace(spectrum)
        return xp.sqrt(xp.sum(spectrum**2, axis=-1))

    def features(self, axis: int, x: Array, dtype: object) -> Array:
        xp = array_namespace(x)
        unit = (x - self.intervals[0][0]) * (2 / self.lengths[0]) - 1
        rows = [xp.ones_like(unit), unit]
        for k in range(1, self.modes - 1):
            rows.append(((2 * k + 1) * unit * rows[k] - k * rows[k - 1]) / (k + 1))
        return xp.astype(
            xp.stack(rows, axis=-2) * like_array(_norms(self.modes), x)[:, None], dtype
        )

    def to_grid(self, spectrum: Array) -> Array:
        return product(spectrum, _on_nodes(self.modes, self.side))

    def from_grid(self, values: Array) -> Array:
        count = values.shape[-1]
        return product(
            values * like_array(_nodes(count)[1], values), _on_nodes(self.modes, count).T
        )

    def to_coefficients(self, spectrum: Array) -> Array:
        return spectrum

    def from_coefficients(self, coefficients: Array) -> Array:
        return coefficients

    def resize(self, spectrum: Array, modes: tuple[int, ...]) -> Array:
        return fit_last_axis(spectrum, self.modes)

    def evaluate(self, coefficients: Array, features: Sequence[Array]) -> Array:
        return coefficients @ features[0]


def product(rows: Array, matrix: Array) -> Array:
    """One product for all the rows; numpy would make one for each leading index."""
    xp = array_namespace(rows)
    flat = xp.reshape(rows, (-1, rows.shape[-1])) @ like_array(matrix, rows)
    return xp.reshape(flat, (*rows.shape[:-1], matrix.shape[-1]))
