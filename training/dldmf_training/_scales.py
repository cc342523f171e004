"""A problem's typical sizes, read off its equation and initial condition."""

import numpy as np

from dldmf_model import Spec, SpecError
from dldmf_model.core import Region, Scales, System, initial_spectrum, make_basis

from ._sampling import sample_mu

_SAMPLES = 64
_MODES = {1: 64, 2: 16}
# A kink's high modes change at once and then vanish: they say nothing of the problem's pace.
_PACE_SETTING_MODES = 4


def measure_scales(spec: Spec) -> Scales:
    basis = make_basis(spec.domain.intervals, _MODES[len(spec.axes)])
    rng = np.random.default_rng(0)
    mu, t = (
        sample_mu(spec, Region.of(spec), _SAMPLES, rng),
        spec.horizon * rng.random((_SAMPLES, 1)),
    )
    with np.errstate(all="ignore"):
        system = System(spec, basis, mu)
        start = initial_spectrum(spec, basis, mu)[:, None]
        rate = system.rate(start, t)
        # A field that starts at zero is sized by what its sources can build up.
        built_up = start + rate / (np.abs(system.linear) + 1 / spec.horizon)
        early, late = system.outputs(start, t), system.outputs(built_up, t)
    for what, values in (
        ("initial condition", start),
        ("equation", rate),
        ("derived field", early),
    ):
        if (bad := ~np.isfinite(values).all(axis=(1, 2, 3))).any():
            at = dict(zip(spec.parameters, mu[bad][0].tolist(), strict=True))
            raise SpecError(f"the {what} is not finite everywhere in the domain for {at}")

    first, second = (basis.rms(outputs).mean(axis=(0, 1)) for outputs in (early, late))
    magnitude = np.where(first > 0, first, np.where(second > 0, second, 1.0))
    is_low = np.abs(basis.indices(t)).max(axis=0) < _PACE_SETTING_MODES
    fastest = (basis.rms(rate * is_low) / magnitude[: len(spec.fields)]).max()
    return Scales(magnitude=magnitude.tolist(), rate=max(float(fastest), 3 / spec.horizon))
