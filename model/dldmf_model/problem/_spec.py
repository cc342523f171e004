"""A family of PDEs, parsed once from its spec file for the residual, the solver and the card."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ..support import Doubles, SpecError
from ._boundary import Condition
from ._domain import Domain
from ._equation import Equation, Order, derivative_names, derivatives_of
from ._expression import Expression, call, names, substitute
from ._parameters import Parameter, Region
from ._settings import NetworkSettings, TrainingSettings
from ._spec_file import DomainTable
from ._spec_reader import ReadData, SpecReader, no_files


@dataclass(frozen=True, eq=False)
class Spec:
    """`rates`, `initial` and `boundary` have one entry for each of `fields`."""

    text: str
    name: str
    description: str
    parameters: Mapping[str, Parameter]
    domain: Domain
    extent: DomainTable
    """The `[domain]` table as it was written, for the card."""
    fields: tuple[str, ...]
    rates: tuple[Expression, ...]
    derived: Mapping[str, Expression]
    initial: tuple[Expression | Doubles, ...]
    boundary: tuple[tuple[Condition, Condition] | None, ...]
    data: Mapping[str, bytes]
    """The files that fields start from."""
    network: NetworkSettings
    training: TrainingSettings

    @property
    def horizon(self) -> float:
        return self.extent.t[1]

    @cached_property
    def axes(self) -> tuple[str, ...]:
        return self.domain.axes

    @cached_property
    def outputs(self) -> tuple[str, ...]:
        """Every field that can be asked for."""
        return (*self.fields, *self.derived)

    @cached_property
    def equations(self) -> tuple[Equation, ...]:
        def diagonal(field: str) -> dict[str, Order]:
            orders = derivative_names(field, self.axes).items()
            return {
                name: order
                for name, order in orders
                if self.domain.is_periodic or order in ((0,), (2,))
            }

        pairs = zip(self.rates, self.fields, strict=True)
        return tuple(
            Equation.split(rate, diagonal(field), self.parameters) for rate, field in pairs
        )

    @cached_property
    def derivatives(self) -> dict[str, tuple[str, Order]]:
        """The field and the order behind each name such as `u_xx`."""
        return derivatives_of(self.outputs, self.axes)

    @cached_property
    def used(self) -> set[str]:
        """The names that the equations and the derived fields mention."""
        return set().union(*map(names, (*self.rates, *self.derived.values())))

    @cached_property
    def has_fixed_start(self) -> bool:
        formulas = [initial for initial in self.initial if not isinstance(initial, np.ndarray)]
        return all(names(formula).isdisjoint(self.parameters) for formula in formulas)

    @cached_property
    def has_varying_boundary(self) -> bool:
        """Whether a Robin condition's factor depends on the parameters."""
        return any(names(end.of_value) for ends in self.boundary for end in ends or ())

    @cached_property
    def is_driven(self) -> bool:
        """Whether t itself is in an equation or a boundary condition."""
        targets = [end.target for ends in self.boundary for end in ends or ()]
        return "t" in self.used.union(*map(names, targets))

    @cached_property
    def region(self) -> Region:
        """The parameters' ranges and the horizon."""
        ranges = {name: parameter.range for name, parameter in self.parameters.items()}
        return Region(mu=ranges, t_max=self.horizon)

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
        return replace(
            self,
            rates=tuple(substitute(rate, whole) for rate in self.rates),
            derived={name: substitute(value, whole) for name, value in self.derived.items()},
            initial=tuple(
                start - offset if isinstance(start, np.ndarray) else call("-", start, offset)
                for start, offset in zip(self.initial, offsets, strict=True)
            ),
            boundary=tuple(
                ends and (ends[0].shifted(offset), ends[1].shifted(offset))
                for ends, offset in zip(self.boundary, offsets, strict=True)
            ),
        )

    @classmethod
    def read(cls, path: str | Path) -> "Spec":
        """Data files are found relative to the spec file."""
        try:
            text = Path(path).read_text(encoding="utf-8-sig")
            return cls.parse(text, lambda _, name: (Path(path).parent / name).read_bytes())
        except UnicodeDecodeError:
            raise SpecError(f"{path} is not UTF-8 text; save it as UTF-8") from None
        except SpecError as error:
            raise SpecError(f"{path}: {error}") from None

    @classmethod
    def outline(cls, text: str) -> "Spec":
        """For its names and limits alone: a field that starts from a file starts from NaN."""
        return cls.parse(text, None)

    @classmethod
    def parse(cls, text: str, read_data: ReadData | None = no_files) -> "Spec":
        return cls(**SpecReader(text, read_data).entries())
