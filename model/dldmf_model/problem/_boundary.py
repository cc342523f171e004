"""A boundary condition: of_value · u + of_slope · u_x = target, at one end of an interval."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from ..support import SpecError
from ._equation import Equation
from ._expression import Expression, call, names, parse
from ._spec_file import End


@dataclass(frozen=True)
class Condition:
    """The two factors depend on the parameters alone; the target on t as well."""

    of_value: Expression
    of_slope: Expression
    target: Expression
    written: Expression
    """The value or the slope, as the spec gives it."""

    @classmethod
    def read(
        cls, end: End, field: str, parameters: Collection[str], constants: dict[str, Expression]
    ) -> "Condition":
        """A slope that mentions the field, such as `-h * (u - ambient)`, is a Robin condition."""
        if end.value is not None:
            value = parse(end.value, [*parameters, "t"], constants)
            return cls(1.0, 0.0, value, value)
        assert end.slope is not None
        slope = parse(end.slope, [*parameters, "t", field], constants)
        split = Equation.split(slope, {field: (0,)}, parameters)
        if field in names(split.rest):
            raise SpecError(f"a slope may hold {field} only times a factor of the parameters")
        return cls(call("*", -1.0, split.linear.get((0,), 0.0)), 1.0, split.rest, slope)

    def shifted(self, offset: float) -> "Condition":
        """The same condition, for the field less `offset`."""
        target = call("-", self.target, call("*", self.of_value, offset))
        return replace(self, target=target)
