"""Function spaces, and a spec's equations discretised on each."""

from ._basis import Basis
from ._coupling import Eigenmodes, cross_terms
from ._discretise import make_basis, make_system
from ._extremes import largest
from ._fourier import FourierLine, FourierPlane
from ._initial import InitialCondition
from ._legendre import matmul_rows
from ._network_start import initial_spectrum
from ._nodal import CloudReducer, basis_on, norm_weights
from ._projection import FLUX_SHARE, LEAST_MARGIN, YOUNGEST, Projection
from ._quadrature import panel_grid
from ._reduced import NodeReducer, ReducedBasis, volume_weights
from ._reductions import DomainReducer, extreme, largest_sample
from ._sizes import first_sizes
from ._spectral_system import Spectra, SpectralSystem
from ._start_reductions import StartReductions
from .elements import (
    DEGREES,
    Assembly,
    CellPoints,
    ElementSpace,
    ElementSystem,
    JacobianEntry,
    PointOperator,
    SimplexMesh,
    Solve,
    Unknowns,
    WeakTerms,
    name_on,
)

__all__ = [
    "DEGREES",
    "FLUX_SHARE",
    "LEAST_MARGIN",
    "YOUNGEST",
    "Assembly",
    "Basis",
    "CellPoints",
    "CloudReducer",
    "DomainReducer",
    "Eigenmodes",
    "ElementSpace",
    "ElementSystem",
    "FourierLine",
    "FourierPlane",
    "InitialCondition",
    "JacobianEntry",
    "NodeReducer",
    "PointOperator",
    "Projection",
    "ReducedBasis",
    "SimplexMesh",
    "Solve",
    "Spectra",
    "SpectralSystem",
    "StartReductions",
    "Unknowns",
    "WeakTerms",
    "basis_on",
    "cross_terms",
    "extreme",
    "first_sizes",
    "initial_spectrum",
    "largest",
    "largest_sample",
    "make_basis",
    "make_system",
    "matmul_rows",
    "name_on",
    "norm_weights",
    "panel_grid",
    "volume_weights",
]
