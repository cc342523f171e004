"""A first look at how large and how quick a problem's fields are, without solving it."""

import numpy as np

from ..support import Doubles
from ._network_start import initial_spectrum
from ._spectral_system import SpectralSystem

# A kink's high modes change at once and then vanish: they say nothing of the problem's rate.
_RATE_SETTING_MODES = 4


def first_sizes(system: SpectralSystem, t: Doubles) -> tuple[Doubles, Doubles, Doubles]:
    """Each output's RMS at the start and once sources have built up, and each field's rate."""
    spec, basis = system.spec, system.basis
    start = initial_spectrum(spec, basis, system.mu)[:, None]
    state = system.to_state(start)
    rate = system.state_rate(start, t)
    built_up = system.to_spectrum(state + rate / (np.abs(system.linear) + 1 / spec.horizon), t)
    early, late = (
        np.nan_to_num(basis.rms(system.outputs(s, t))).mean(axis=(0, 1)) for s in (start, built_up)
    )
    is_low = np.abs(basis.indices(t)).max(axis=0) < _RATE_SETTING_MODES
    return early, late, np.nan_to_num(basis.rms(rate * is_low))
