"""The initial condition as a network takes it."""

import numpy as np
from array_api_compat import array_namespace, device
from jaxtyping import Float, Inexact

from ..problem import Profile, Spec, evaluate
from ..support import Array
from ._basis import Basis


def initial_spectrum(
    spec: Spec, basis: Basis, mu: Float[Array, "mu parameter"]
) -> Inexact[Array, "mu field mode"]:
    """The spectrum of each field's start.

    It is sampled, and so quick. Stored networks were trained on just these numbers. The solver
    projects exactly, so whatever the samples miss shows in the network's measured error.
    """
    xp = array_namespace(mu)
    spectra = []
    for initial in spec.initial:
        assert not isinstance(initial, Profile)
        if isinstance(initial, np.ndarray):
            spectrum = xp.asarray(basis.project_samples(initial), device=device(mu))
        else:
            grid = basis.grid(mu, max(basis.sizing.projection_side, 2 * basis.side))
            values = {name: mu[:, i, None] for i, name in enumerate(spec.parameters)} | grid
            spectrum = basis.from_grid(evaluate(initial, values) + 0 * grid["x"])
        spectra.append(xp.broadcast_to(spectrum, (mu.shape[0], spectrum.shape[-1])))
    return xp.stack(spectra, axis=1)
