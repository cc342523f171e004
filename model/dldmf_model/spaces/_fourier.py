"""Fourier bases, for periodic domains."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from array_api_compat import array_namespace, device
from jaxtyping import Float, Float64, Inexact, Int
from numpy import ndarray

from ..problem import Order
from ..support import Array, Coordinates, Doubles
from ._basis import Basis, Interpolant, fit_last_axis
from ._sizing import LINE_SIZING, PLANE_SIZING


def _range(count: int, like: Array) -> Array:
    return array_namespace(like).arange(count, dtype=like.dtype, device=device(like))


def _split(values: Array) -> Array:
    xp = array_namespace(values)
    return xp.concat([xp.real(values), xp.imag(values)], axis=-1)


def _join(values: Array) -> Array:
    half = values.shape[-1] // 2
    return values[..., :half] + 1j * values[..., half:]


class FourierBasis(Basis):
    """Along each axis, the cosines and sines of 0 to `modes` − 1 waves over the period."""

    suits_float32 = True

    @property
    def feature_count(self) -> int:
        return 2 * self.modes

    @property
    def side(self) -> int:
        return 3 * self.modes

    def axes(self, like: Array, side: int | None = None) -> list[Float[Array, " side"]]:
        side = side or self.side
        return [
            left + _range(side, like) * ((right - left) / side) for left, right in self.intervals
        ]

    def search_axes(self, oversampling: int) -> list[Coordinates]:
        return self.axes(np.zeros(1), oversampling * self.side)

    def search_values(
        self, spectrum: Inexact[Array, "*batch mode"], oversampling: int = 1
    ) -> Float[ndarray, "*batch point"]:
        finer = replace(self, modes=oversampling * self.modes)
        return finer.to_grid(finer.resize(spectrum, (self.modes,) * len(self.intervals)))

    def neighbours(self, index: Int[ndarray, "*shape"], count: int) -> Int[ndarray, "*shape"]:
        return index % count

    def panel_edges(self) -> list[Coordinates]:
        return [np.linspace(*ends, self.modes // 2 + 2) for ends in self.intervals]

    def spacing(self, axis: int, x: Array) -> Array:
        return self.lengths[axis] / (2 * self.modes) + 0 * x

    def quadrature(self) -> Float64[ndarray, " side"]:
        return np.full(self.side, 1 / self.side)

    def falloff(self) -> Float64[ndarray, " size"]:
        index = np.arange(self.feature_count) % self.modes
        waves = np.linalg.norm(np.meshgrid(*[index] * len(self.intervals)), axis=0)
        return 1 / (1 + waves.ravel()) ** len(self.intervals)

    def low_features(self, count: int) -> list[int]:
        low = range(1, min(self.modes, count + 1))
        return [*low, *(self.modes + k for k in low)]

    def derivative(self, order: Order, like: Array) -> Array:
        factor = (-1) ** (sum(order) // 2)
        for index, length, count in zip(self.indices(like), self.lengths, order, strict=True):
            factor = factor * (index * (2 * math.pi / length)) ** count
        return 1j * factor if sum(order) % 2 else factor

    def apply(
        self, factor: Array, spectrum: Inexact[Array, "*batch mode"]
    ) -> Inexact[Array, "*batch mode"]:
        return factor * spectrum

    def inverse_laplacian(self, like: Array) -> Float[Array, " mode"]:
        """What Δ⁻¹ multiplies a spectrum by. It drops the mean."""
        pairs = zip(self.indices(like), self.lengths, strict=True)
        squared = sum((index * (2 * math.pi / length)) ** 2 for index, length in pairs)
        return -1 / array_namespace(like).where(squared > 0, squared, math.inf)

    def rms(self, spectrum: Inexact[Array, "*batch mode"]) -> Float[Array, "*batch"]:
        """The RMS over the domain, by Parseval's theorem."""
        xp = array_namespace(spectrum)
        power = xp.real(spectrum) ** 2 + xp.imag(spectrum) ** 2
        # Along the last coordinate, every mode but the first stands for its conjugate too.
        return xp.sqrt(2 * xp.sum(power, axis=-1) - xp.sum(power[..., :: self.modes], axis=-1))

    def features(
        self, axis: int, x: Float[Array, "*batch point"], dtype: object
    ) -> Float[Array, "*batch feature point"]:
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

    def without_transport(
        self, spectrum: Inexact[Array, "*batch mode"]
    ) -> Float[ndarray, "*batch mode"]:
        return np.abs(spectrum)

    def project_samples(self, samples: Float64[ndarray, "*side"]) -> Inexact[Array, " mode"]:
        spectrum = np.fft.fftn(samples, norm="forward")
        modes = tuple(count // 2 + 1 for count in samples.shape)
        for axis, (count, kept) in enumerate(zip(samples.shape, modes, strict=True)):
            is_last = axis == samples.ndim - 1
            index = np.r_[:kept] if is_last else np.r_[:kept, 1 - kept : 0]
            share = np.where(2 * abs(index) == count, 0.5, 1.0)  # ±Nyquist split their amplitude.
            spectrum = np.moveaxis(np.moveaxis(spectrum, axis, -1)[..., index] * share, -1, axis)
        return self.resize(spectrum.ravel(), modes)

    def interpolate_samples(self, samples: Float64[ndarray, "*side"], order: Order) -> Interpolant:
        basis = replace(self, modes=max(samples.shape) // 2 + 1)
        spectrum = basis.project_samples(samples) * basis.derivative(order, samples)
        coefficients = basis.to_coefficients(spectrum)

        def values(axes: Sequence[Doubles]) -> Doubles:
            each = np.broadcast_to(coefficients, (1, len(axes[0]), 1, basis.size))
            return basis.at(each, axes)[0, :, 0]

        return values


class FourierLine(FourierBasis):
    """u = c₀ + 2 Re Σ cₖ exp(2πik(x − left)/length). Coefficients are Re c and then Im c."""

    sizing, can_translate = LINE_SIZING, True

    def translate(
        self, coefficients: Float[Array, "*#batch size"], turns: Float[Array, "*#batch 1"]
    ) -> Float[Array, "*#batch size"]:
        """The coefficients after a move by `turns` [..., 1] of the length, along the last axis."""
        xp = array_namespace(coefficients)
        fraction = xp.astype(turns - xp.round(turns), coefficients.dtype)
        phase = fraction @ (2 * math.pi * _range(self.modes, fraction))[None, :]
        cos, sin = xp.cos(phase), xp.sin(phase)
        real, imaginary = coefficients[..., : self.modes], coefficients[..., self.modes :]
        return xp.concat([real * cos + imaginary * sin, imaginary * cos - real * sin], axis=-1)

    def indices(self, like: Array) -> list[Float[Array, " mode"]]:
        return [_range(self.modes, like)]

    def to_grid(self, spectrum: Inexact[Array, "*batch mode"]) -> Float[Array, "*batch point"]:
        return array_namespace(spectrum).fft.irfft(spectrum, n=self.side, norm="forward")

    def from_grid(self, values: Float[Array, "*batch point"]) -> Inexact[Array, "*batch mode"]:
        return array_namespace(values).fft.rfft(values, norm="forward")[..., : self.modes]

    def to_coefficients(
        self, spectrum: Inexact[Array, "*batch mode"]
    ) -> Float[Array, "*batch size"]:
        return _split(spectrum)

    def from_coefficients(
        self, coefficients: Float[Array, "*batch size"]
    ) -> Inexact[Array, "*batch mode"]:
        return _join(coefficients)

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


class FourierPlane(FourierBasis):
    """The spectrum is rfft2's layout, flattened: rows for kx = 0, 1, …, −2, −1; columns for ky."""

    sizing = PLANE_SIZING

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

    def indices(self, like: Array) -> list[Float[Array, " mode"]]:
        xp, up = array_namespace(like), _range(self.modes, like)
        mesh = xp.meshgrid(xp.concat([up, -xp.flip(up[1:])]), up, indexing="ij")
        return [self._flat(index) for index in mesh]

    def to_grid(self, spectrum: Inexact[Array, "*batch mode"]) -> Float[Array, "*batch point"]:
        fft = array_namespace(spectrum).fft
        rows = self._with_rows(self._rows(spectrum), self.modes, self.side)
        return self._flat(
            fft.irfft(fft.ifft(rows, axis=-2, norm="forward"), n=self.side, norm="forward")
        )

    def from_grid(self, values: Float[Array, "*batch point"]) -> Inexact[Array, "*batch mode"]:
        fft = array_namespace(values).fft
        columns = fft.rfft(self._rows(values, math.isqrt(values.shape[-1])), norm="forward")
        rows = fft.fft(columns[..., : self.modes], axis=-2, norm="forward")
        return self._flat(self._with_rows(rows, self.modes, 2 * self.modes - 1))

    def to_coefficients(
        self, spectrum: Inexact[Array, "*batch mode"]
    ) -> Float[Array, "*batch size"]:
        xp, rows = array_namespace(spectrum), self._rows(spectrum)
        up = rows[..., : self.modes, :]
        down = xp.concat([up[..., :1, :], xp.flip(rows[..., self.modes :, :], axis=-2)], axis=-2)
        return self._flat(_split(xp.concat([(up + down) / 2, (up - down) / 2j], axis=-2)))

    def from_coefficients(
        self, coefficients: Float[Array, "*batch size"]
    ) -> Inexact[Array, "*batch mode"]:
        xp = array_namespace(coefficients)
        square = self._rows(coefficients, 2 * self.modes)
        # The sines of k = 0 are zero, so their coefficients must not count.
        counts = xp.astype(_range(2 * self.modes, square) != self.modes, square.dtype)
        rows = _join(square * (counts[:, None] * counts))
        cos, sin = rows[..., : self.modes, :], 1j * rows[..., self.modes :, :]
        return self._flat(
            xp.concat([cos + sin, xp.flip((cos - sin)[..., 1:, :], axis=-2)], axis=-2)
        )

    def resize(
        self, spectrum: Inexact[Array, "*batch other"], modes: tuple[int, ...]
    ) -> Inexact[Array, "*batch mode"]:
        rows = fit_last_axis(self._rows(spectrum, modes[1]), self.modes)
        return self._flat(self._with_rows(rows, min(modes[0], self.modes), 2 * self.modes - 1))

    def evaluate(
        self,
        coefficients: Float[Array, "mu block time size"],
        features: Sequence[Float[Array, "block feature _points"]],
    ) -> Float[Array, "mu block time *point"]:
        xp, (along_x, along_y) = array_namespace(coefficients), features
        count, leading = 2 * self.modes, coefficients.shape[:3]
        # All times share one product along y.
        partial = xp.reshape(coefficients, (*leading[:2], -1, count)) @ along_y
        return along_x.mT[:, None] @ xp.reshape(partial, (*leading, count, -1))
