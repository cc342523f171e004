"""Choosing the basis and the system that suit a spec's domain."""

from jaxtyping import Float

from ..problem import Spec
from ..support import Array
from ._basis import Basis
from ._fourier import FourierLine, FourierPlane
from ._legendre import LegendreBasis
from ._legendre_system import LegendreSystem
from ._periodic_system import PeriodicSystem
from ._quadrature import PanelGrid
from ._spectral_system import SpectralSystem


def make_basis(spec: Spec, modes: int) -> Basis:
    """The spectral basis for the spec's domain, with so many modes along each axis."""
    if not spec.domain.is_periodic:
        return LegendreBasis(spec.domain, modes)
    return (FourierPlane if len(spec.axes) == 2 else FourierLine)(spec.domain, modes)


def make_system(
    spec: Spec, basis: Basis, mu: Float[Array, "mu parameter"], panels: PanelGrid | None = None
) -> SpectralSystem:
    """The spec's equations on a basis from `make_basis`."""
    kind = PeriodicSystem if spec.domain.is_periodic else LegendreSystem
    return kind(spec, basis, mu, panels)
