"""Whether a spec states a problem with one solution, as far as can be told without solving it."""

from itertools import product

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from ..support import MuBatch
from ._expression import evaluate, names
from ._parameters import ParameterBox
from ._probe import start_values
from ._spec import Spec
from ._spec_file import spec_error_at
from ._weak_form import WeakForm, weak_form

_TIMES = 33
_FLUX_FORM = 'as in "rho_c * {0}_t = div(k * grad({0}))"'


def check_spec(spec: Spec) -> None:
    """Raise a `SpecError` with the line and the cause, unless it does."""
    _ = spec.with_open_signals
    if not spec.domain.boundaries:
        _ = spec.rates, spec.expanded
        return
    if cause := spec.domain.obstacle:
        raise spec_error_at(spec.text, f"boundary.{spec.fields[0]}", cause)
    weak = weak_form(spec)
    for field, name in enumerate(spec.fields):
        if weak.equations[field].has_jumping_factor:
            cause = (
                "a coefficient with a jump multiplies a second derivative, so the flux would jump "
                f"there too. Use the flux form, {_FLUX_FORM.format(name)}"
            )
            raise spec_error_at(spec.text, spec.places[field], cause)
        _check_conditions(weak, field)
    _check_wave_conditions(weak)
    for name, output in spec.named_outputs.items():
        is_flux = output.reduction is not None and output.reduction.kind == "flux"
        if is_flux and (obstacle := flux_obstacle(spec, output.field)):
            raise spec_error_at(spec.text, f"outputs.{name}", obstacle)
    box, rng = ParameterBox(spec.parameters, spec.region.mu), np.random.default_rng(0)
    mu = np.concatenate([box.corners(rng), box.uniform(8, rng)])
    if missing := missing_conditions(weak, mu, spec.horizon):
        field, cause = next(iter(missing.values()))
        raise spec_error_at(spec.text, _place_of_conditions(spec, field), cause)
    for field in filter(weak.is_advected, range(len(spec.fields))):
        _check_inflows(weak, field, mu)


def flux_obstacle(spec: Spec, field: str) -> str | None:
    """Why a field has no flux, if it has none."""
    if field not in spec.fields:
        return f"{field} is a derived field, so it has no flux"
    weak = weak_form(spec)
    obstacle = weak.equations[weak.carriers[spec.fields.index(field)]].flux_obstacle
    return obstacle and (
        f"a flux is what the div term carries, but the equation of {field} {obstacle}. Write one "
        f"div with the coefficient inside, {_FLUX_FORM.format(field)}"
    )


def _place_of_conditions(spec: Spec, field: int) -> str:
    return f"boundary.{spec.fields[field]}" if spec.conditions[field] else spec.places[field]


def _check_conditions(weak: WeakForm, field: int) -> None:
    spec, order = weak.spec, weak.order(field)
    name, conditions = spec.fields[field], spec.conditions[field]
    if order > 2:
        cause = (
            f"a missing boundary condition: the equation has order {order} in x, and a field takes "
            "one condition at each end. Write two equations of second order, each with its own"
        )
        raise spec_error_at(spec.text, _place_of_conditions(spec, field), cause)
    for side, (kind, formula) in conditions.items():
        place, problem = f"boundary.{name}.{side}", None
        if (not order and field not in weak.coupled_waves) or (order < 2 and kind == "slope"):
            takes = "a value or a flux where it flows in" if order else "no condition"
            problem = (
                f"a surplus boundary condition: {name} has order {order} in x, and takes {takes}"
            )
            place = f"boundary.{name}"
        elif not spec.domain.measure(side) and (kind == "value" or formula != 0.0):
            problem = (
                f"a surplus boundary condition: the centre of a {spec.domain.symmetry} takes none"
            )
        elif kind == "flux":
            problem = flux_obstacle(spec, name)
        if problem:
            raise spec_error_at(spec.text, place, problem)


def _check_wave_conditions(weak: WeakForm) -> None:
    """A first-order system takes as many conditions as it has fields."""
    spec, fields = weak.spec, sorted(weak.coupled_waves)
    given = sum(len(spec.conditions[field]) for field in fields)
    needed = len(fields) - sum(not spec.domain.measure(side) for side in spec.domain.boundaries)
    if fields and given != needed:
        listed = " and ".join(spec.fields[field] for field in fields)
        cause = (
            f"a {'missing' if given < needed else 'surplus'} boundary condition: {listed} form a "
            f"wave that takes {needed} in all, as a rule one at each end, and they have {given}"
        )
        raise spec_error_at(spec.text, spec.places[fields[0]], cause)


def _on_boundary(
    weak: WeakForm, field: int, side: str, mu: MuBatch, until: float
) -> tuple[Float64[ndarray, "mu time"], Float64[ndarray, "mu time"]]:
    """The speed out of the domain, and the diffusivity, with the fields at their start."""
    spec, (axis, end), transport = weak.spec, weak.spec.domain.side(side), weak.transport[field]
    point = np.mean(spec.domain.parts[side], axis=1)
    t = until * (np.arange(_TIMES) * 0.618 % 1)
    values = start_values(spec, mu, np.tile(point, (_TIMES, 1)), t)
    with np.errstate(all="ignore"):
        speed, diffusivity = (
            weak.signs[field] * evaluate(formula, values) + np.zeros((len(mu), _TIMES))
            for formula in (transport.velocity[axis], transport.diffusivity)
        )
    return speed if end else -speed, diffusivity


def missing_conditions(weak: WeakForm, mu: MuBatch, until: float) -> dict[int, tuple[int, str]]:
    """For each μ that lacks a condition at some time, the field and the cause."""
    spec, found = weak.spec, {}
    for (field, name), side in product(enumerate(spec.fields), spec.domain.boundaries):
        is_open = side not in spec.conditions[field] and spec.domain.measure(side)
        if not (is_open and (weak.order(field) == 2 or weak.is_advected(field))):
            continue
        outward, diffusivity = _on_boundary(weak, field, side, mu, until)
        is_missing, transport = (outward < 0).any(axis=1), weak.transport[field]
        why = "flows in there, so it needs a value or a flux"
        if weak.order(field) == 2:
            # An outflow needs none, nor does an end at which the diffusivity is zero by its place.
            is_degenerate = not diffusivity.any() and names(transport.diffusivity).isdisjoint(
                weak.derivatives
            )
            is_degenerate &= transport.diffusivity != 0.0
            is_missing |= not (is_degenerate or any(part != 0.0 for part in transport.velocity))
            is_missing |= ~(outward > 0).any(axis=1) & (not is_degenerate)
            why = "has order 2 in x, so it needs a value, a slope or a flux there"
        for row in np.flatnonzero(is_missing).tolist():
            found[row] = (field, f"a missing boundary condition at the {side} end: {name} {why}")
    return found


def _check_inflows(weak: WeakForm, field: int, mu: MuBatch) -> None:
    spec = weak.spec
    if any(not names(part).isdisjoint(weak.derivatives) for part in weak.transport[field].velocity):
        return  # Its direction depends on the solution.
    for side, (kind, _) in spec.conditions[field].items():
        if kind == "value" and (_on_boundary(weak, field, side, mu, spec.horizon)[0] > 0).all():
            name = spec.fields[field]
            cause = (
                f"a surplus boundary condition: {name} flows out at the {side} end, "
                "which takes none"
            )
            raise spec_error_at(spec.text, f"boundary.{name}", cause)
