"""A family of PDEs, parsed once from its spec file for the residual, the solver and the card."""

import operator
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ..support import SpecError, decode_text
from ._boundary import Condition, RobinCondition
from ._calculus import expand_derivatives, has_jumps, is_derivative, solve_for
from ._domain import Domain
from ._equation import Equation, Order, derivative_names, derivatives_of, rate_name
from ._expression import Call, Expression, call, minus, names, plus, substitute, times
from ._parameters import Parameter, Region
from ._profile import Profile, Sampled
from ._reduction import NamedOutput
from ._regions import Pieces
from ._settings import NetworkSettings, TrainingSettings
from ._spec_file import DomainTable, names_runs, spec_error_at
from ._spec_reader import ReadData, Signal, SpecReader, no_files


@dataclass(frozen=True, eq=False)
class Spec:
    """`balances`, `initial` and `conditions` have one entry for each of `fields`."""

    text: str
    name: str
    description: str
    parameters: Mapping[str, Parameter]
    domain: Domain
    extent: DomainTable
    """The `[domain]` table as it was written, for the card."""
    fields: tuple[str, ...]
    """Those with equations. Each with a second time derivative adds its first, such as `w_t`."""
    balances: tuple[Expression, ...]
    """Each equation's right side less its left. A field's time derivative is its `rate_name`."""
    places: tuple[str, ...]
    """Where each equation stands in the file, for messages."""
    pieces: Pieces
    derived: Mapping[str, Expression]
    initial: tuple[Expression | Sampled, ...]
    """For a steady problem, or a field without a time derivative, it is only a first guess."""
    conditions: tuple[Mapping[str, Condition], ...]
    """By boundary."""
    named_outputs: Mapping[str, NamedOutput]
    signals: Mapping[str, Signal]
    """In the formulas above, each stands as its default. `driven` puts a request's in."""
    units: Mapping[str, str]
    """As the spec spells them, for those names that it gives one."""
    data: Mapping[str, bytes]
    """The files that fields start from."""
    network: NetworkSettings
    training: TrainingSettings

    @property
    def horizon(self) -> float:
        """The last time that the spec covers, or 0 if it is steady."""
        return self.extent.t[1] if self.extent.t else 0.0

    @property
    def is_steady(self) -> bool:
        return self.extent.t is None

    @property
    def coordinates(self) -> tuple[str, ...]:
        """The columns of a point: the axes, and t unless it is steady."""
        return self.axes if self.is_steady else (*self.axes, "t")

    @property
    def derivative_coordinates(self) -> tuple[str, ...]:
        """Those along which a derivative may be asked for."""
        return self.coordinates

    @cached_property
    def axes(self) -> tuple[str, ...]:
        return self.domain.axes

    @cached_property
    def outputs(self) -> tuple[str, ...]:
        """Every field that can be asked for."""
        return (*self.fields, *self.derived)

    @cached_property
    def rate_fields(self) -> set[int]:
        """Those such as `w_t`. They are rougher than their waves, and may jump."""
        return {
            i for i, name in enumerate(self.fields) if name.removesuffix("_t") in self.fields[:i]
        }

    @cached_property
    def rates(self) -> tuple[Expression, ...]:
        """Each field's ∂u/∂t as one formula, which is what a spectral basis needs.

        Raises:
            SpecError: An equation cannot be put in that form.
        """
        return tuple(self._rate(index) for index in range(len(self.fields)))

    def _rate(self, index: int) -> Expression:
        own, place = rate_name(self.fields[index]), self.places[index]
        try:
            return solve_for(own, self._smoothly_expanded(self.balances[index]))
        except SpecError as error:
            raise spec_error_at(self.text, place, error) from None

    def _smoothly_expanded(self, formula: Expression) -> Expression:
        if not isinstance(formula, Call):
            return formula
        formula = Call(formula.function, tuple(map(self._smoothly_expanded, formula.arguments)))
        if not is_derivative(formula):
            return formula
        if has_jumps(formula, [*self.axes, *self.derivatives]):
            raise SpecError("the derivative of a formula with a jump needs a bounded domain")
        return expand_derivatives(formula, self.derivatives, self.domain)

    @cached_property
    def expanded(self) -> dict[str, Expression]:
        """The derived fields' formulas, with each `div` and `dx` written out."""
        return {
            name: expand_derivatives(formula, self.derivatives, self.domain)
            for name, formula in self.derived.items()
        }

    @cached_property
    def robin_conditions(self) -> tuple[tuple[RobinCondition, ...], ...]:
        """For each field, its conditions in the order of the boundaries.

        See `RobinCondition.of`.
        """
        return tuple(
            tuple(
                RobinCondition.of(own[side], field, self.parameters)
                for side in self.domain.boundaries
                if side in own
            )
            for field, own in zip(self.fields, self.conditions, strict=True)
        )

    @cached_property
    def equations(self) -> tuple[Equation, ...]:
        def diagonal(field: str) -> dict[str, Order]:
            orders = derivative_names(field, self.axes).items()
            return {name: order for name, order in orders if self.domain.is_diagonal(order)}

        pairs = zip(self.rates, self.fields, strict=True)
        return tuple(
            self._with_derived_part(
                Equation.split(rate, diagonal(field), self.parameters), diagonal(field)
            )
            for rate, field in pairs
        )

    def _with_derived_part(self, equation: Equation, own: Mapping[str, Order]) -> Equation:
        """Move what a term such as m_xx holds of the field itself into the linear part.

        With m = c^3 − c_xx that is the stiffest term, which steps must not treat explicitly.
        """
        linear, rest, spelt = dict(equation.linear), equation.rest, {o: n for n, o in own.items()}
        for name in sorted(equation.rest_names & self.derivatives.keys()):
            derived, outer = self.derivatives[name]
            if derived in self.derived and any(outer):
                factor = Equation.split(equation.rest, {name: outer}, self.parameters).linear.get(
                    outer, 0.0
                )
                for inner, part in Equation.split(
                    self.expanded[derived], own, self.parameters
                ).linear.items():
                    if (order := tuple(map(operator.add, inner, outer))) in spelt and factor != 0.0:
                        linear[order] = plus(linear.get(order, 0.0), times(factor, part))
                        rest = minus(rest, times(times(factor, part), spelt[order]))
        return Equation(linear, rest)

    @cached_property
    def derivatives(self) -> dict[str, tuple[str, Order]]:
        """The field and the order behind each name such as `u_xx`."""
        return derivatives_of(self.outputs, self.axes)

    @cached_property
    def used(self) -> set[str]:
        """The names that the equations and the derived fields mention."""
        return set().union(
            *map(names, (*self.rates, *self.expanded.values(), *(e.rest for e in self.equations)))
        )

    @cached_property
    def has_fixed_start(self) -> bool:
        formulas = [initial for initial in self.initial if not isinstance(initial, Sampled)]
        return all(names(formula).isdisjoint(self.parameters) for formula in formulas)

    @cached_property
    def boundary_formulas(self) -> list[Expression]:
        return [condition.formula for own in self.conditions for condition in own.values()]

    @cached_property
    def is_driven(self) -> bool:
        """Whether t itself is in an equation, a derived field or a boundary condition."""
        formulas = (*self.balances, *self.derived.values(), *self.boundary_formulas)
        return any("t" in names(formula) for formula in formulas)

    @cached_property
    def region(self) -> Region:
        """The parameters' ranges and the horizon."""
        ranges = {name: parameter.range for name, parameter in self.parameters.items()}
        return Region(mu=ranges, t_max=self.horizon)

    @cached_property
    def with_open_signals(self) -> "Spec":
        """The same, with a call of a `SignalFunction` wherever a signal is used."""
        if not self.signals:
            return self
        reader = SpecReader(self.text, lambda field, _: self.data[field], is_open=True)
        return Spec(**reader.entries())

    def difference_step(self, name: str) -> float:
        """The step in a parameter or in t for a forward difference in float64."""
        return 1e-7 * (
            max(map(abs, self.parameters[name].range)) if name in self.parameters else self.horizon
        )

    def centred(self, offsets: Sequence[float]) -> "Spec":
        """The same problem, for each field less its offset."""
        if not any(offsets):
            return self
        by_field = dict(zip(self.fields, offsets, strict=True))
        whole = {field: call("+", field, offset) for field, offset in by_field.items() if offset}

        def shifted(condition: Condition, offset: float) -> Condition:
            formula = substitute(condition.formula, whole)
            is_value = condition.kind == "value"
            return Condition(condition.kind, minus(formula, offset) if is_value else formula)

        def lowered(start: Expression | Sampled, offset: float) -> Expression | Sampled:
            assert not isinstance(start, Profile)
            return start - offset if isinstance(start, np.ndarray) else call("-", start, offset)

        return replace(
            self,
            balances=tuple(substitute(balance, whole) for balance in self.balances),
            derived={name: substitute(value, whole) for name, value in self.derived.items()},
            initial=tuple(map(lowered, self.initial, offsets)),
            conditions=tuple(
                {side: shifted(condition, offset) for side, condition in own.items()}
                for own, offset in zip(self.conditions, offsets, strict=True)
            ),
        )

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "Spec":
        """As `parse`, from a file. Data files are found relative to it."""
        from .data import DataSpec  # It is a kind of `Spec`.

        text = decode_text(Path(path).read_bytes())
        try:
            if text is None:
                raise SpecError("it is not text; save it as UTF-8")
            if names_runs(text):
                return DataSpec.from_folder(text, Path(path).parent)
            return cls.parse(text, lambda _, name: (Path(path).parent / name).read_bytes())
        except SpecError as error:
            raise SpecError(f"{path}: {error}") from None

    @classmethod
    def parse(cls, text: str, read_data: ReadData = no_files) -> "Spec":
        """Read a spec, and check that it states a problem with one solution.

        Raises:
            SpecError: It gives the line and the cause.
        """
        from ._well_posed import check_spec  # Its checks take a `Spec`.

        check_spec(spec := cls.stored(text, read_data))
        return spec

    @classmethod
    def stored(cls, text: str, read_data: ReadData | None) -> "Spec":
        """A checkpoint's spec, which later releases' checks must not refuse.

        With no `read_data`, a field that starts from a file starts from NaN.
        """
        from .data import DataSpec

        if names_runs(text):
            return DataSpec.from_outline_file(text, read_data or no_files)
        return cls(**SpecReader(text, read_data).entries())
