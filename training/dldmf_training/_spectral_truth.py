"""The truth for a network on a spectral basis, which may hold some way beyond its training."""

import numpy as np

from dldmf_model.network import Blueprint
from dldmf_model.problem import Goal, ParameterBox, Region
from dldmf_model.spaces import initial_spectrum, make_basis, make_system

from ._truth import Kind, Truth, early_bins, widen
from ._workers import Workers

_WIDER = 0.5
# What this many times the network's modes cannot resolve, the network cannot either.
_MOST_MODES: dict[Kind, int] = {"values": 16, "derivatives": 4}
_SHARE_OF_FASTEST = 0.1


class SpectralTruth(Truth):
    """Its times reach down to the fastest time scale, and its points are finer than the basis."""

    def __init__(self, blueprint: Blueprint, region: Region, workers: Workers) -> None:
        spec, modes = blueprint.spec, blueprint.settings.modes
        super().__init__(spec, blueprint.scales, modes, region, workers)
        self.measured, basis = widen(spec, region, _WIDER), make_basis(spec, max(modes, 16))
        self._goals = {"values": Goal(5e-5, 1e-3), "derivatives": Goal(2e-3, 4e-3)}
        self._most_modes = {
            kind: self.sizing.truth_modes(basis.modes, factor)
            for kind, factor in _MOST_MODES.items()
        }
        first = _SHARE_OF_FASTEST / (_fastest_rate(blueprint, self.measured) * region.t_max)
        early = early_bins(min(max(first, 1e-13), 1e-3))
        self.bin_ends = region.t_max * np.r_[early, np.linspace(0.2, 1 + _WIDER, 14)]
        self.is_unmeasured, self.can_go_astray = np.zeros(len(self.bin_ends), bool), True
        self._axes = basis.search_axes(self.sizing.oversampling)


def _fastest_rate(blueprint: Blueprint, box: Region) -> float:
    """At the box's corners: of the network's finest mode, and of all else in the equations."""
    spec, basis = blueprint.spec, blueprint.basis
    mu = ParameterBox(spec.parameters, box.mu).corners(np.random.default_rng(0))
    t = np.zeros((len(mu), 1))
    with np.errstate(all="ignore"):
        system = make_system(spec, basis, mu)
        state = system.to_state(initial_spectrum(spec, basis, mu)[:, None])
        rates = [system.linear, basis.rms(system.nonlinear(state, t)) / blueprint.magnitude]
        for field, order, factor in system.varying_factors(state, t):
            rates.append(abs(factor).max() * system.symbol(field, order))
    return max(
        blueprint.scales.rate, *(float(np.nan_to_num(abs(r), posinf=0).max()) for r in rates)
    )
