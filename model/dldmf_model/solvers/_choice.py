"""Choosing the numerical solver that suits a spec's domain."""

import math
from collections.abc import Sequence

from ..problem import Spec
from ._solver import NumericalSolver
from .spectral import SpectralSolver


def make_solver(
    spec: Spec, magnitude: Sequence[float], rate: float = 0.0, most_modes: float = math.inf
) -> NumericalSolver:
    """The arguments are those of `NumericalSolver`. `most_modes` caps the work along each axis."""
    return SpectralSolver(spec, magnitude, rate, most_modes)
