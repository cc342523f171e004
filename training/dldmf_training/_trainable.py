"""Which bounded problems a network can be trained on. The solver takes them all."""

import numpy as np

from dldmf_model import Spec, SpecError
from dldmf_model.problem import names


def training_obstacle(spec: Spec) -> str | None:
    """Why the spec cannot be trained on a Legendre basis with the physics loss, if it cannot."""
    if not spec.domain.boundaries:
        return None
    if spec.is_steady:
        return "it is steady"
    if spec.domain.symmetry:
        return f"its domain is a {spec.domain.symmetry}"
    if spec.pieces.at([np.zeros(1)]):
        return "a constant differs by region"
    try:
        conditions, rates = spec.robin_conditions, spec.rates
    except SpecError:
        return "it has a flux, a nonlinear or coupled condition, or no formula for a rate"
    for field, rate, own in zip(spec.fields, rates, conditions, strict=True):
        used = [spec.derivatives[name] for name in names(rate) & spec.derivatives.keys()]
        order = max((sum(order) for owner, order in used if owner == field), default=0)
        if (order, len(own)) not in ((0, 0), (2, 2)):
            return f"{field} does not diffuse between two boundary conditions"
        if any(owner in spec.derived and any(order) for owner, order in used):
            return "it differentiates a derived field"
    return None
