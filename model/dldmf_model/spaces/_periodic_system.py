"""A spec's equations on a periodic domain."""

import math
from collections.abc import Mapping

import numpy as np
from jaxtyping import Float, Float64
from numpy import ndarray

from ..problem import INVERSE_LAPLACIAN, Order, Spec
from ..support import Array
from ._basis import Basis
from ._fourier import FourierBasis
from ._quadrature import PanelGrid
from ._spectral_system import LazyFields, Spectra, SpectralSystem

_EPSILON = float(np.finfo(float).eps)


class PeriodicSystem(SpectralSystem):
    """The state is the spectrum.

    On a line it is seen from a frame that moves at `drift`. That takes constant transport out of
    the equation exactly, so its speed never limits a step. With x in the equation the frame stands
    still.
    """

    basis: FourierBasis

    def __init__(
        self,
        spec: Spec,
        basis: Basis,
        mu: Float[Array, "mu parameter"],
        panels: PanelGrid | None = None,
    ) -> None:
        super().__init__(spec, basis, mu, panels)
        self.factors[INVERSE_LAPLACIAN] = self.basis.inverse_laplacian(mu)
        self._terms, self.drift = super()._linear_terms(), None
        if "x" not in spec.used and (1,) in self._terms[0]:
            drift = -self._terms[0].pop((1,))
            for other in self._terms[1:]:
                other[1,] = other.get((1,), 0.0) + drift
            self.drift = drift[..., None]

    def _linear_terms(self) -> list[dict[Order, Array]]:
        return self._terms

    def symbol(self, field: int, order: Order) -> Array:
        return self.basis.derivative(order, self.mu)

    def to_state(self, spectrum: Spectra) -> Spectra:
        return spectrum

    def to_spectrum(self, state: Spectra, t: Float[Array, "#mu #time"]) -> Spectra:
        return state

    def nonlinear(self, state: Spectra, t: Float[Array, "#mu #time"]) -> Spectra:
        values = LazyFields(self, state, t)
        return self.stack([values.spectrum_of(equation.rest) for equation in self.spec.equations])

    def state_rate(self, spectrum: Spectra, t: Float[Array, "#mu #time"]) -> Spectra:
        linear = self.linear
        if self.drift is not None:
            linear = linear - self.drift * self.basis.derivative((1,), t)
        return linear * spectrum + self.nonlinear(spectrum, t)

    def rate(
        self,
        spectrum: Spectra,
        t: Float[Array, "#mu #time"],
        derivatives: Mapping[str, Float[Array, "mu time point"]] | None = None,
    ) -> Spectra:
        if derivatives:
            return super().rate(spectrum, t, derivatives)
        return self.state_rate(spectrum, t)

    def at_rest(
        self, spectrum: Spectra, t: Float64[ndarray, "mu time"]
    ) -> tuple[Spectra, Float64[ndarray, "mu time field"]]:
        """Rounding the frame's position costs an error that grows with t, whatever the modes."""
        if self.drift is None:
            return super().at_rest(spectrum, t)
        basis = self.basis
        turns = self.drift * t[..., None, None] / basis.lengths[0]
        slope = basis.rms(spectrum * basis.indices(t)[0]) * (2 * math.pi)
        slip = np.minimum(4 * _EPSILON * abs(turns[..., 0]), 1.0)
        moved = basis.translate(basis.to_coefficients(spectrum), turns)
        return basis.from_coefficients(moved), slope * slip
