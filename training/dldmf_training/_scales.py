"""A problem's typical sizes, read off its equation and initial condition."""

import numpy as np

from dldmf_model import Spec, SpecError
from dldmf_model.core import FourierBasis, Region, Scales, System, initial_spectrum

from ._sampling import sample_mu

_SAMPLES = 64
_MODES = 64
# A kink's high modes change at once and then vanish: they say nothing of the problem's pace.
_PACE_SETTING_MODES = 4


def measure_scales(spec: Spec) -> Scales:
    basis = FourierBasis(spec.domain.x, _MODES)
    rng = np.random.default_rng(0)
    mu = sample_mu(spec, Region.of(spec), _SAMPLES, rng)
    with np.errstate(all="ignore"):
        system = System(spec, basis, mu)
        start = initial_spectrum(spec, basis, mu)[:, None]
        rate = system.rate(start, spec.horizon * rng.random((_SAMPLES, 1)))
    for what, values in (("initial condition", start), ("equation", rate)):
        if (bad := ~np.isfinite(values).all(axis=(1, 2, 3))).any():
            at = dict(zip(spec.parameters, mu[bad][0].tolist(), strict=True))
            raise SpecError(f"the {what} is not finite everywhere in the domain for {at}")

    # A field that starts at zero is sized by what its sources can build up.
    built_up = basis.rms(rate / (np.abs(system.linear) + 1 / spec.horizon)).mean(axis=(0, 1))
    magnitude = basis.rms(start).mean(axis=(0, 1))
    magnitude = np.where(magnitude > 0, magnitude, np.where(built_up > 0, built_up, 1.0))
    fastest = (basis.rms(rate[..., :_PACE_SETTING_MODES]) / magnitude).max()
    return Scales(magnitude=magnitude.tolist(), rate=max(float(fastest), 3 / spec.horizon))
