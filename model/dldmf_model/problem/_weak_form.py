"""A bounded problem's weak form, which is what finite elements discretise.

For each equation and each test function v, ∫ (v · source + grad v · flux) dV = ∮ v · inflow dA.
"""

from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ..support import SpecError
from ._boundary import Condition
from ._calculus import by_name, differentiate, expand_derivatives, without
from ._conservation import ConservationForm
from ._equation import rate_name
from ._expression import (
    DIVERGENCE,
    Call,
    Expression,
    call,
    evaluate,
    minus,
    names,
    over,
    plus,
    substitute,
    times,
    total,
)
from ._guards import Guard, Guards
from ._parameters import ParameterBox
from ._probe import interior_points, start_values
from ._spec import Spec
from ._spec_file import spec_error_at

ELEMENT_SIZE = "#h"
"""The name of an element's size, over its degree."""


def normal_name(axis: str) -> str:
    """The name of a component of the boundary's outward normal."""
    return f"#n{axis}"


class Transport(NamedTuple):
    """How an equation moves its own field: mass · u_t + velocity · grad u + decay · u = …"""

    mass: Expression
    diffusivity: Expression
    """The factor of grad u in the flux, along x."""
    velocity: tuple[Expression, ...]
    decay: Expression


class WeakForm:
    """Its lists have an entry for each of `unknowns`: the fields, and then auxiliary ones.

    A field's boundary conditions act on its *carrier*, the equation whose flux holds its gradient.
    That is its own, except in pairs such as u_t = v, v_t = u_xx.
    """

    def __init__(self, spec: Spec) -> None:
        self.spec, self._form = spec, ConservationForm(spec)
        self.equations = [
            self._at(spec.places[i], self._form.of, b) for i, b in enumerate(spec.balances)
        ]
        self.conditions = [
            {
                side: Condition(kind, self._at(f"boundary.{field}.{side}", self._local, formula))
                for side, (kind, formula) in own.items()
            }
            for field, own in zip(spec.fields, spec.conditions, strict=True)
        ]
        self.equations += self._form.auxiliary.values()
        self.unknowns = (*spec.fields, *self._form.auxiliary)
        self.derivatives = self._form.derivatives
        self.carriers = [self._carrier(index) for index in range(len(self.unknowns))]
        self.transport = [self._transport(index) for index in range(len(self.unknowns))]
        self.guards = Guards(spec, self.derivatives)

    def _at(self, place: str, rewrite: Callable[[Expression], Any], formula: Expression) -> Any:
        try:
            return rewrite(formula)
        except SpecError as error:
            raise spec_error_at(self.spec.text, place, error) from None

    def _local(self, formula: Expression) -> Expression:
        return self._form.local(self._form.inlined(formula))

    def gradient(self, unknown: int) -> list[str]:
        return [f"{self.unknowns[unknown]}_{axis}" for axis in self.spec.axes]

    def _flux_holds_gradient(self, equation: int, unknown: int) -> bool:
        used = set().union(*map(names, self.equations[equation].flux))
        return not used.isdisjoint(self.gradient(unknown))

    def _carrier(self, unknown: int) -> int:
        fields = range(len(self.spec.fields))
        free = (
            i for i in (unknown, *fields) if i == unknown or not self._flux_holds_gradient(i, i)
        )
        return next((i for i in free if self._flux_holds_gradient(i, unknown)), unknown)

    def order(self, field: int) -> int:
        """Of the field's highest derivative in space that its conditions have to serve."""

        def within(equation: int) -> int:
            source, flux, *_ = self.equations[equation]
            orders = [0]
            for formula, outer in ((source, 0), *((part, 1) for part in flux)):
                for name in names(formula) & self.derivatives.keys():
                    owner, order = self.derivatives[name]
                    if (index := self.unknowns.index(owner)) == field:
                        orders.append(outer + sum(order))
                    elif (
                        index >= len(self.spec.fields)
                        and index != equation
                        and (inner := within(index))
                    ):
                        orders.append(outer + sum(order) + inner)
            return max(orders)

        highest = max(map(within, range(len(self.spec.fields))))
        return highest if highest > 2 else within(self.carriers[field])

    @cached_property
    def coupled_waves(self) -> set[int]:
        """The fields of a first-order system such as p_t = −v_x, v_t = −p_x."""

        def moves(equation: int, field: int) -> bool:
            source, flux, *_ = self.equations[equation]
            is_in_flux = any(self.unknowns[field] in names(part) for part in flux)
            return is_in_flux or not names(source).isdisjoint(self.gradient(field))

        fields = [field for field in range(len(self.spec.fields)) if self.order(field) < 2]
        return {i for i, j in product(fields, fields) if i != j and moves(i, j) and moves(j, i)}

    def is_advected(self, field: int) -> bool:
        """Whether it is carried along by a first-order equation of its own, and needs upwinding."""
        return (
            field < len(self.spec.fields)
            and self.order(field) == 1
            and field not in self.coupled_waves
        )

    @cached_property
    def may_shock(self) -> bool:
        """Whether a speed that no diffusion goes with depends on the solution."""
        fields, waves = range(len(self.spec.fields)), self.coupled_waves
        pairs = [*product(waves, waves), *((i, i) for i in fields if self.is_advected(i))]
        speeds = (part for pair in pairs for part in self._velocity(*pair))
        return any(not names(speed).isdisjoint(self.derivatives) for speed in speeds)

    def _velocity(self, equation: int, unknown: int) -> tuple[Expression, ...]:
        """The factors of an unknown's gradient in an equation."""
        (source, flux, *_), name = self.equations[equation], self.unknowns[unknown]
        return tuple(
            minus(differentiate(source, by_name(slope)), differentiate(part, by_name(name)))
            for slope, part in zip(self.gradient(unknown), flux, strict=True)
        )

    def _transport(self, unknown: int) -> Transport:
        (source, flux, *_), name = self.equations[unknown], self.unknowns[unknown]
        return Transport(
            differentiate(source, by_name(rate_name(name))),
            differentiate(flux[0], by_name(self.gradient(unknown)[0])),
            self._velocity(unknown, unknown),
            differentiate(source, by_name(name)),
        )

    @cached_property
    def signs(self) -> list[float]:
        """For each equation, the sign that makes its mass, or else its diffusivity, positive."""
        spec, found = self.spec, []
        mu = ParameterBox(spec.parameters, spec.region.mu).place(
            np.full((1, len(spec.parameters)), 0.618)
        )
        values = start_values(spec, mu, interior_points(spec.domain), 0.382 * spec.horizon)
        values |= {name: np.where(values[name] == 0, 0.618, values[name]) for name in spec.fields}
        for index, (source, flux, *_) in enumerate(self.equations):
            rates = [differentiate(source, by_name(rate_name(u))) for u in self.unknowns]
            slopes = [differentiate(flux[0], by_name(f"{u}_x")) for u in self.unknowns]
            with np.errstate(all="ignore"):
                candidates = (rates[index], *rates, slopes[index], *slopes)
                signs = (np.sign(np.nansum(np.sign(evaluate(f, values)))) for f in candidates)
                found.append(float(next((sign for sign in signs if sign), 1.0)))
        return found

    @cached_property
    def volume(self) -> list[tuple[Expression, ...]]:
        """For each equation: its source, and then its flux's components."""
        found = []
        for index, (source, flux, *_) in enumerate(self.equations):
            if self.is_advected(index) and not any(
                self._flux_holds_gradient(index, j) for j in range(len(self.unknowns))
            ):
                flux = self._upwinded(index)
            elif index in self.coupled_waves and self._waves_have_mass:
                flux = self._upwinded_wave(index)
            elif self.transport[index].diffusivity != 0.0:
                flux = tuple(map(partial(self._forward, index), flux, self.gradient(index)))
            found.append(tuple(map(self.guards.real, (source, *flux))))
        return found

    def _upwinded(self, index: int) -> tuple[Expression, ...]:
        """Streamline upwinding (SUPG) adds the equation's own residual, and so keeps the order."""
        flux, velocity = self.equations[index].flux, self.transport[index].velocity
        speed = plus(call("sqrt", total(map(times, velocity, velocity))), 1e-150)
        residual = times(times(0.5 * self.signs[index], ELEMENT_SIZE), self._residual(index))
        directions = (call("sign", v) if len(velocity) == 1 else over(v, speed) for v in velocity)
        return tuple(map(plus, flux, (times(residual, direction) for direction in directions)))

    def _residual(self, index: int) -> Expression:
        source, flux, *_ = self.equations[index]
        divergence = expand_derivatives(Call(DIVERGENCE, flux), self.derivatives, self.spec.domain)
        return minus(source, divergence)

    @cached_property
    def _waves_have_mass(self) -> bool:
        return all(self.transport[field].mass != 0.0 for field in self.coupled_waves)

    def _upwinded_wave(self, index: int) -> tuple[Expression, ...]:
        """The same for M u_t + A u_x = s, where it adds h / (2 c) · A M⁻¹ · residual to the flux.

        Without it, the ripples that a jump sheds would never fade.
        """
        fields = sorted(self.coupled_waves)

        def rates(equation: int, field: int) -> list[Expression]:
            return [over(a, self.transport[field].mass) for a in self._velocity(equation, field)]

        squares = (
            call("abs", times(one, other))
            for i, j in product(fields, fields)
            for one, other in zip(rates(i, j), rates(j, i), strict=True)
        )
        delay = over(times(0.5, ELEMENT_SIZE), plus(call("sqrt", total(squares)), 1e-150))
        return tuple(
            plus(
                part,
                times(
                    delay, total(times(rates(index, j)[axis], self._residual(j)) for j in fields)
                ),
            )
            for axis, part in enumerate(self.equations[index].flux)
        )

    def _forward(self, index: int, flux: Expression, slope: str) -> Expression:
        """A diffusivity that vanishes with the field must not turn negative by an undershoot."""
        factor = differentiate(flux, by_name(slope))
        held = names(factor) & self.derivatives.keys()
        if not held or not held.issubset(self.spec.fields) or self.transport[index].mass == 0.0:
            return flux
        signed = self.guards.real(times(self.signs[index], factor))
        cause = f"the diffusivity of {self.unknowns[index]} is negative (backward diffusion)"
        self.guards.append(Guard(signed, cause))
        size = times(self.signs[index], call("abs", factor))
        return plus(times(size, slope), without(flux, slope))

    def inflow(self, equation: int, side: str) -> Expression:
        """What crosses a boundary into the domain, unless a value there replaces the equation."""
        axis, slopes = self.spec.axes[self.spec.domain.side(side)[0]], {}
        normal = [normal_name(name) for name in self.spec.axes]
        found = total(map(times, self.equations[equation].flux, normal))
        for field, conditions in enumerate(self.conditions):
            is_carried = self.carriers[field] == equation
            match conditions.get(side):
                case ("flux", given) if is_carried:
                    factor = times(self.signs[equation], self.equations[equation].flux_factor)
                    return self.guards.real(times(factor, given))
                case ("slope", given):
                    slopes[f"{self.unknowns[field]}_{axis}"] = given
                case None if self.order(field) == 2:  # Nothing diffuses through an outflow.
                    slopes[f"{self.unknowns[field]}_{axis}"] = 0.0
                case ("value", given) if is_carried and self.is_advected(field):
                    found = plus(found, self._upwind_inflow(field, given, normal))
        return self.guards.real(substitute(found, slopes))

    def _upwind_inflow(self, field: int, value: Expression, normal: list[str]) -> Expression:
        """It imposes the value where the flow enters, and nothing where it leaves."""
        name, sign = self.unknowns[field], self.signs[field]
        outward = total(map(times, self.transport[field].velocity, normal))
        between = substitute(outward, {name: times(0.5, plus(name, value))})
        return times(times(sign, call("max", times(-sign, between), 0.0)), minus(value, name))

    def constraints(self, side: str) -> dict[int, Expression]:
        """For each equation that a value replaces on a boundary, the field less that value."""
        return {
            self.carriers[field]: minus(self.unknowns[field], self.guards.real(own[side].formula))
            for field, own in enumerate(self.conditions)
            if side in own and own[side].kind == "value" and not self.is_advected(field)
        }

    @cached_property
    def is_continuous(self) -> list[bool]:
        """False for a field with no derivatives in space. It may jump where a coefficient does."""
        used = set().union(*(names(part) for terms in self.volume for part in terms))
        return [
            any(part != 0.0 for part in terms[1:]) or not used.isdisjoint(self.gradient(index))
            for index, terms in enumerate(self.volume)
        ]

    @cached_property
    def is_parabolic(self) -> bool:
        """Whether diffusion damps whatever is too fine or too quick to be resolved."""
        others = [i for i, own in enumerate(self.transport) if own.diffusivity == 0.0]
        # One field that only reacts has no quick oscillation of its own.
        is_tame = len(others) == 1 < len(self.transport) and not self.is_continuous[others[0]]
        return not others or is_tame


@lru_cache(32)
def weak_form(spec: Spec) -> WeakForm:
    """Raises a `SpecError` with its line if an equation has none."""
    return WeakForm(spec)
