"""Which loss a spec is trained with."""

from typing import Literal

import numpy as np

from dldmf_model import Spec, SpecError
from dldmf_model.problem import by_name, differentiate, is_local, names, spec_error_at


def choose_loss(spec: Spec) -> Literal["runs", "physics", "runs if it swings"]:
    """The spec's own, or else the one that suits it.

    The residual does better for a linear periodic system, unless its waves keep travelling.

    Raises:
        SpecError: That loss cannot train it.
    """
    is_bounded, obstacle = bool(spec.domain.boundaries), _runs_obstacle(spec)
    suits_runs = (spec.is_steady or not obstacle) and (is_bounded or _suits_periodic_runs(spec))
    loss = spec.training.loss or ("runs" if suits_runs else "physics")
    if loss == "physics":
        obstacle = _physics_obstacle(spec) if is_bounded else None
    if obstacle:
        chosen_by = "network.dynamics" if loss == "runs" else "network.decoder"
        place = "training.loss" if spec.training.loss else chosen_by
        cause = f"the loss {loss!r} cannot train it, since {obstacle}. Drop that line"
        raise spec_error_at(spec.text, place, cause)
    is_open = loss == "runs" and not (spec.training.loss or is_bounded)
    return "runs if it swings" if is_open and _is_linear(spec) else loss


def _is_linear(spec: Spec) -> bool:
    return all(
        is_local(rate) and names(differentiate(rate, by_name(name))).isdisjoint(spec.derivatives)
        for rate in (*spec.rates, *spec.expanded.values())
        for name in names(rate) & spec.derivatives.keys()
    )


def _suits_periodic_runs(spec: Spec) -> bool:
    # On a periodic line the residual does better for one linear field, and where a constant flow
    # lets the decoder's shift do the moving. Settings that a spec already has were made for it.
    is_tuned = spec.network.model_fields_set or spec.training.model_fields_set - {"minutes", "seed"}
    has_flow = any((1,) in equation.linear for equation in spec.equations)
    is_simple = len(spec.fields) == 1 and spec.equations[0].rest_names.isdisjoint(spec.derivatives)
    return not (is_tuned or has_flow or is_simple)


def _runs_obstacle(spec: Spec) -> str | None:
    if len(spec.axes) > 1:
        return "it has two axes"
    if spec.network.decoder != "separable":
        return f"its decoder is {spec.network.decoder}"
    if spec.is_steady and spec.network.dynamics not in ("", "relaxing"):
        return f"a steady problem has no {spec.network.dynamics} dynamics"
    return None


def _physics_obstacle(spec: Spec) -> str | None:
    """What a Legendre basis cannot do."""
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
