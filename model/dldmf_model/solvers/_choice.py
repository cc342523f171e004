"""Choosing the numerical solver that suits a spec's domain."""

import math
from collections.abc import Sequence

import numpy as np

from ..problem import ParameterBox, Spec, undefined_beyond_poles
from ..spaces import first_sizes, initial_spectrum, make_basis, make_system
from ._solver import NumericalSolver
from .elements import ElementSolver
from .spectral import SpectralSolver


def make_solver(
    spec: Spec,
    magnitude: Sequence[float] | None = None,
    rate: float = 0.0,
    most_modes: float = math.inf,
) -> NumericalSolver:
    """Finite elements on a bounded domain, and the spectral solver on a periodic one.

    The arguments are those of `NumericalSolver`. `most_modes` caps the work along each axis.
    """
    if not spec.domain.is_periodic:
        return ElementSolver(spec, magnitude, rate, most_modes)
    return SpectralSolver(
        undefined_beyond_poles(spec), magnitude or _rough_magnitude(spec), rate, most_modes
    )


def _rough_magnitude(spec: Spec) -> list[float]:
    """Each output's RMS about the start's mean, once any source has built up."""
    rng, basis = np.random.default_rng(0), make_basis(spec, make_basis(spec, 2).sizing.probe_modes)
    mu = ParameterBox(spec.parameters, spec.region.mu).uniform(16, rng)
    with np.errstate(all="ignore"):
        mean = basis.mean(basis.to_coefficients(initial_spectrum(spec, basis, mu))).mean(axis=0)
        system = make_system(spec.centred(np.nan_to_num(mean).tolist()), basis, mu)
        early, late, _ = first_sizes(system, spec.horizon * rng.random((len(mu), 1)))
    size = np.maximum(early, late)
    return np.where(size > 0, size, 1.0).tolist()
