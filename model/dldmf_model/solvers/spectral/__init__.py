"""The spectral solver: exponential time steps, with more modes until two solutions agree."""

from ._characteristics import transport_speeds
from ._resolution import is_too_coarse
from ._solver import SpectralSolver

__all__ = ["SpectralSolver", "is_too_coarse", "transport_speeds"]
