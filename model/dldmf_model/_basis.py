"""The spatial basis: the only place that knows how a field depends on x."""

import math
from dataclasses import dataclass

from array_api_compat import array_namespace, device

from ._arrays import Array


@dataclass(frozen=True)
class FourierBasis:
    """u(x) = c₀ + 2 Re Σ cₖ exp(2πik(x − left)/length), for 0 < k < modes, on a periodic interval.

    The last axis of a *spectrum* holds the complex cₖ. Networks work on real *coefficients*: the
    real parts, then the imaginary parts. Every method takes numpy arrays or torch tensors.
    """

    interval: tuple[float, float]
    modes: int

    @property
    def length(self) -> float:
        return self.interval[1] - self.interval[0]

    @property
    def size(self) -> int:
        """The number of real coefficients."""
        return 2 * self.modes

    @property
    def grid_size(self) -> int:
        """Enough points for a product of two fields not to alias."""
        return 3 * self.modes

    def _range(self, count: int, like: Array) -> Array:
        return array_namespace(like).arange(count, dtype=like.dtype, device=device(like))

    def grid(self, like: Array, size: int | None = None) -> Array:
        size = size or self.grid_size
        return self.interval[0] + self._range(size, like) * (self.length / size)

    def wavenumbers(self, like: Array) -> Array:
        return self._range(self.modes, like) * (2 * math.pi / self.length)

    def derivative(self, order: int, like: Array) -> Array:
        """What ∂ⁿ/∂xⁿ multiplies a spectrum by; real for an even order."""
        factor = (-1) ** (order // 2) * self.wavenumbers(like) ** order
        return 1j * factor if order % 2 else factor

    def to_grid(self, spectrum: Array) -> Array:
        return array_namespace(spectrum).fft.irfft(spectrum, n=self.grid_size, norm="forward")

    def from_grid(self, values: Array) -> Array:
        return array_namespace(values).fft.rfft(values, norm="forward")[..., : self.modes]

    def to_coefficients(self, spectrum: Array) -> Array:
        xp = array_namespace(spectrum)
        return xp.concat([xp.real(spectrum), xp.imag(spectrum)], axis=-1)

    def from_coefficients(self, coefficients: Array) -> Array:
        return coefficients[..., : self.modes] + 1j * coefficients[..., self.modes :]

    def rms(self, spectrum: Array) -> Array:
        """The RMS over the domain, by Parseval's theorem, for any number of modes."""
        xp = array_namespace(spectrum)
        power = xp.real(spectrum) ** 2 + xp.imag(spectrum) ** 2
        return xp.sqrt(2 * xp.sum(power, axis=-1) - power[..., 0])

    def features(self, x: Array, dtype: object) -> Array:
        """The basis functions at x [..., point] as [..., coefficient, point].

        x wraps in its own precision before it is rounded to `dtype`, so x and x + length agree.
        """
        xp = array_namespace(x)
        turns = (x - self.interval[0]) / self.length
        angle = xp.astype(2 * math.pi * (turns - xp.round(turns)), dtype)
        index = self._range(self.modes, angle)[:, None]
        phase = index * angle[..., None, :]
        weight = 1 + xp.sign(index)
        return xp.concat([weight * xp.cos(phase), -weight * xp.sin(phase)], axis=-2)

    def translate(self, coefficients: Array, turns: Array) -> Array:
        """The coefficients of u(x − turns · length); `turns` has a last axis of size 1."""
        xp = array_namespace(coefficients)
        fraction = xp.astype(turns - xp.round(turns), coefficients.dtype)
        phase = fraction @ (2 * math.pi * self._range(self.modes, fraction))[None, :]
        cos, sin = xp.cos(phase), xp.sin(phase)
        real, imaginary = coefficients[..., : self.modes], coefficients[..., self.modes :]
        return xp.concat([real * cos + imaginary * sin, imaginary * cos - real * sin], axis=-1)
