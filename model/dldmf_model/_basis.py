"""The spatial basis: the only place that knows how a field depends on x and y.

A *spectrum* holds modes on its last axis, and a field's values on the basis's
*grid* lie flat on the last axis too. Networks work on real *coefficients*, whose basis functions
are products of one *feature* of each coordinate. Methods take numpy arrays or torch tensors.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, TypeAlias

import numpy as np
from array_api_compat import array_namespace, device

from ._arrays import Array, Doubles

Order: TypeAlias = tuple[int, ...]
"""How often a derivative is taken along each axis."""


def _range(count: int, like: Array) -> Array:
    return array_namespace(like).arange(count, dtype=like.dtype, device=device(like))


@dataclass(frozen=True)
class Basis(ABC):
    """So many `modes` along each of the `intervals`. What is not abstract is Fourier's."""

    is_periodic: ClassVar[bool] = True

    intervals: tuple[tuple[float, float], ...]
    modes: int

    @property
    def lengths(self) -> tuple[float, ...]:
        return tuple(right - left for left, right in self.intervals)

    @property
    def feature_count(self) -> int:
        return 2 * self.modes

    @property
    def size(self) -> int:
        """The number of real coefficients."""
        return self.feature_count ** len(self.intervals)

    @property
    def side(self) -> int:
        """The grid's points along an axis: enough for a product of two fields not to alias."""
        return 3 * self.modes

    @property
    def grid_size(self) -> int:
        return self.side ** len(self.intervals)

    def axes(self, like: Array, side: int | None = None) -> list[Array]:
        side = side or self.side
        return [
            left + _range(side, like) * ((right - left) / side) for left, right in self.intervals
        ]

    def even_axes(self, side: int) -> list[Doubles]:
        """Evenly spaced points, over which a mean stands for the domain's."""
        return self.axes(np.zeros(1), side)

    def search_axes(self, oversampling: int) -> list[Doubles]:
        """So many times the grid's points, evenly spaced in the basis's angle, ends included."""
        return self.even_axes(oversampling * self.side)

    def search_values(self, spectrum: Array, oversampling: int = 1) -> Array:
        """A numpy spectrum's values on `search_axes`, flat on the last axis."""
        finer = replace(self, modes=oversampling * self.modes)
        return finer.to_grid(finer.resize(spectrum, (self.modes,) * len(self.intervals)))

    def neighbours(self, index: Array, count: int) -> Array:
        """Indices on a search axis of `count` points, for indices that may lie past its ends."""
        return index % count

    def panel_edges(self) -> list[Doubles]:
        """Of panels on which 16 Gauss points integrate the product of two basis functions."""
        return [np.linspace(*ends, self.modes // 2 + 2) for ends in self.intervals]

    def spacing(self, axis: int, x: Array) -> Array:
        """The width of the thinnest thing that the basis can hold at x: half its shortest wave."""
        return self.lengths[axis] / (2 * self.modes) + 0 * x

    def quadrature(self) -> Doubles:
        """The weights along an axis of the grid, which sum to 1."""
        return np.full(self.side, 1 / self.side)

    def falloff(self) -> Doubles:
        """Each coefficient's typical size: spectra fall off with the mode number."""
        index = np.arange(self.feature_count) % self.modes
        waves = np.linalg.norm(np.meshgrid(*[index] * len(self.intervals)), axis=0)
        return 1 / (1 + waves.ravel()) ** len(self.intervals)

    def low_features(self, count: int) -> list[int]:
        """The smoothest features that are not constant."""
        low = range(1, min(self.modes, count + 1))
        return [*low, *(self.modes + k for k in low)]

    def grid(self, like: Array, side: int | None = None) -> dict[str, Array]:
        """Each coordinate at every point of the grid."""
        xp = array_namespace(like)
        mesh = xp.meshgrid(*self.axes(like, side), indexing="ij")
        return {name: xp.reshape(values, (-1,)) for name, values in zip("xy", mesh, strict=False)}

    def derivative(self, order: Order, like: Array) -> Array:
        """What a derivative multiplies a spectrum by; real for an even order."""
        factor = (-1) ** (sum(order) // 2)
        for index, length, count in zip(self.indices(like), self.lengths, order, strict=True):
            factor = factor * (index * (2 * math.pi / length)) ** count
        return 1j * factor if sum(order) % 2 else factor

    def apply(self, factor: Array, spectrum: Array) -> Array:
        """Apply what `derivative` gave."""
        return factor * spectrum

    def inverse_laplacian(self, like: Array) -> Array:
        """What Δ⁻¹ multiplies a spectrum by. It drops the mean."""
        pairs = zip(self.indices(like), self.lengths, strict=True)
        squared = sum((index * (2 * math.pi / length)) ** 2 for index, length in pairs)
        return -1 / array_namespace(like).where(squared > 0, squared, math.inf)

    def rms(self, spectrum: Array) -> Array:
        """The RMS over the domain, by Parseval's theorem."""
        xp = array_namespace(spectrum)
        power = xp.real(spectrum) ** 2 + xp.imag(spectrum) ** 2
        # Along the last coordinate, every mode but the first stands for its conjugate too.
        return xp.sqrt(2 * xp.sum(power, axis=-1) - xp.sum(power[..., :: self.modes], axis=-1))

    def features(self, axis: int, x: Array, dtype: object) -> Array:
        """Cosines and then sines along one axis at x [..., point], as [..., feature, point].

        x wraps in its own precision before it is rounded to `dtype`, so x and x + length agree.
        """
        xp = array_namespace(x)
        turns = (x - self.intervals[axis][0]) / self.lengths[axis]
        angle = xp.astype(2 * math.pi * (turns - xp.round(turns)), dtype)
        index = _range(self.modes, angle)[:, None]
        phase = index * angle[..., None, :]
        weight = 1 + xp.sign(index)
        return xp.concat([weight * xp.cos(phase), -weight * xp.sin(phase)], axis=-2)

    def translate(self, coefficients: Array, turns: Array) -> Array:
        """The coefficients after a move by `turns` [..., 1] of the length, along the last axis."""
        xp = array_namespace(coefficients)
        fraction = xp.astype(turns - xp.round(turns), coefficients.dtype)
        phase = fraction @ (2 * math.pi * _range(self.modes, fraction))[None, :]
        cos, sin = xp.cos(phase), xp.sin(phase)
        real, imaginary = coefficients[..., : self.modes], coefficients[..., self.modes :]
        return xp.concat([real * cos + imaginary * sin, imaginary * cos - real * sin], axis=-1)

    @abstractmethod
    def indices(self, like: Array) -> list[Array]:
        """Each mode's whole number of waves along each axis."""

    @abstractmethod
    def to_grid(self, spectrum: Array) -> Array: ...

    @abstractmethod
    def from_grid(self, values: Array) -> Array:
        """The spectrum of values on this basis's grid, or on a finer one."""

    @abstractmethod
    def to_coefficients(self, spectrum: Array) -> Array: ...

    @abstractmethod
    def from_coefficients(self, coefficients: Array) -> Array: ...

    @abstractmethod
    def resize(self, spectrum: Array, modes: tuple[int, ...]) -> Array:
        """A spectrum with so many modes along each axis, cut or padded to fit this basis."""

    @abstractmethod
    def evaluate(self, coefficients: Array, features: Sequence[Array]) -> Array:
        """u [mu, block, time, *point] from [mu, block, time, coefficient] and blocks' features."""


def fit_last_axis(values: Array, size: int) -> Array:
    xp = array_namespace(values)
    shape = (*values.shape[:-1], max(0, size - values.shape[-1]))
    padding = xp.zeros(shape, dtype=values.dtype, device=device(values))
    return xp.concat([values[..., :size], padding], axis=-1)


def _split(values: Array) -> Array:
    xp = array_namespace(values)
    return xp.concat([xp.real(values), xp.imag(values)], axis=-1)


def _join(values: Array) -> Array:
    half = values.shape[-1] // 2
    return values[..., :half] + 1j * values[..., half:]


class Line(Basis):
    """u = c₀ + 2 Re Σ cₖ exp(2πik(x − left)/length). Coefficients are Re c and then Im c."""

    def indices(self, like: Array) -> list[Array]:
        return [_range(self.modes, like)]

    def to_grid(self, spectrum: Array) -> Array:
        return array_namespace(spectrum).fft.irfft(spectrum, n=self.side, norm="forward")

    def from_grid(self, values: Array) -> Array:
        return array_namespace(values).fft.rfft(values, norm="forward")[..., : self.modes]

    def to_coefficients(self, spectrum: Array) -> Array:
        return _split(spectrum)

    def from_coefficients(self, coefficients: Array) -> Array:
        return _join(coefficients)

    def resize(self, spectrum: Array, modes: tuple[int, ...]) -> Array:
        return fit_last_axis(spectrum, self.modes)

    def evaluate(self, coefficients: Array, features: Sequence[Array]) -> Array:
        return coefficients @ features[0]


class Plane(Basis):
    """The spectrum is rfft2's layout, flattened: rows for kx = 0, 1, …, −2, −1; columns for ky."""

    def _rows(self, flat: Array, columns: int | None = None) -> Array:
        columns = columns or self.modes
        shape = (*flat.shape[:-1], flat.shape[-1] // columns, columns)
        return array_namespace(flat).reshape(flat, shape)

    def _flat(self, rows: Array) -> Array:
        shape = (*rows.shape[:-2], rows.shape[-2] * rows.shape[-1])
        return array_namespace(rows).reshape(rows, shape)

    def _with_rows(self, rows: Array, kept: int, count: int) -> Array:
        """Keep |kx| < `kept`, and put zeros between the signs to make `count` rows."""
        xp = array_namespace(rows)
        shape = (*rows.shape[:-2], count - 2 * kept + 1, rows.shape[-1])
        zeros = xp.zeros(shape, dtype=rows.dtype, device=device(rows))
        negative = rows[..., rows.shape[-2] - kept + 1 :, :]
        return xp.concat([rows[..., :kept, :], zeros, negative], axis=-2)

    def indices(self, like: Array) -> list[Array]:
        xp, up = array_namespace(like), _range(self.modes, like)
        mesh = xp.meshgrid(xp.concat([up, -xp.flip(up[1:])]), up, indexing="ij")
        return [self._flat(index) for index in mesh]

    def to_grid(self, spectrum: Array) -> Array:
        fft = array_namespace(spectrum).fft
        rows = self._with_rows(self._rows(spectrum), self.modes, self.side)
        return self._flat(
            fft.irfft(fft.ifft(rows, axis=-2, norm="forward"), n=self.side, norm="forward")
        )

    def from_grid(self, values: Array) -> Array:
        fft = array_namespace(values).fft
        columns = fft.rfft(self._rows(values, math.isqrt(values.shape[-1])), norm="forward")
        rows = fft.fft(columns[..., : self.modes], axis=-2, norm="forward")
        return self._flat(self._with_rows(rows, self.modes, 2 * self.modes - 1))

    def to_coefficients(self, spectrum: Array) -> Array:
        xp, rows = array_namespace(spectrum), self._rows(spectrum)
        up = rows[..., : self.modes, :]
        down = xp.concat([up[..., :1, :], xp.flip(rows[..., self.modes :, :], axis=-2)], axis=-2)
        return self._flat(_split(xp.concat([(up + down) / 2, (up - down) / 2j], axis=-2)))

    def from_coefficients(self, coefficients: Array) -> Array:
        xp = array_namespace(coefficients)
        square = self._rows(coefficients, 2 * self.modes)
        # The sines of k = 0 are zero, so their coefficients must not count.
        counts = xp.astype(_range(2 * self.modes, square) != self.modes, square.dtype)
        rows = _join(square * (counts[:, None] * counts))
        cos, sin = rows[..., : self.modes, :], 1j * rows[..., self.modes :, :]
        return self._flat(
            xp.concat([cos + sin, xp.flip((cos - sin)[..., 1:, :], axis=-2)], axis=-2)
        )

    def resize(self, spectrum: Array, modes: tuple[int, ...]) -> Array:
        rows = fit_last_axis(self._rows(spectrum, modes[1]), self.modes)
        return self._flat(self._with_rows(rows, min(modes[0], self.modes), 2 * self.modes - 1))

    def evaluate(self, coefficients: Array, features: Sequence[Array]) -> Array:
        xp, (along_x, along_y) = array_namespace(coefficients), features
        count, leading = 2 * self.modes, coefficients.shape[:3]
        # All times share one product along y.
        partial = xp.reshape(coefficients, (*leading[:2], -1, count)) @ along_y
        return along_x.mT[:, None] @ xp.reshape(partial, (*leading, count, -1))
