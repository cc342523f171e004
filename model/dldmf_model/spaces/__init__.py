"""Function spaces, and a spec's equations discretised on each."""

from ._basis import Basis
from ._discretise import make_basis, make_system
from ._extremes import largest
from ._fourier import FourierLine, FourierPlane
from ._initial import InitialCondition
from ._legendre import LegendreBasis
from ._network_start import initial_spectrum
from ._quadrature import panel_grid
from ._reductions import DomainReducer, extreme
from ._spectral_system import Spectra, SpectralSystem
from ._start_reductions import StartReductions

__all__ = [
    "Basis",
    "DomainReducer",
    "FourierLine",
    "FourierPlane",
    "InitialCondition",
    "LegendreBasis",
    "Spectra",
    "SpectralSystem",
    "StartReductions",
    "extreme",
    "initial_spectrum",
    "largest",
    "make_basis",
    "make_system",
    "panel_grid",
]
