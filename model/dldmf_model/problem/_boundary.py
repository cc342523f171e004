"""Boundary conditions."""

from collections.abc import Collection
from typing import NamedTuple

from ..support import SpecError
from ._equation import Equation
from ._expression import Expression, call, names


class Condition(NamedTuple):
    """A field's value, its derivative along the boundary's axis, or its flux into the domain."""

    kind: str
    """One of "value", "slope" and "flux"."""
    formula: Expression


class RobinCondition(NamedTuple):
    """of_value · u + of_slope · u_x = target, which is what a Legendre basis can be trained on.

    The two factors depend on the parameters alone; the target on t as well.
    """

    of_value: Expression
    of_slope: Expression
    target: Expression

    @classmethod
    def of(cls, condition: Condition, field: str, parameters: Collection[str]) -> "RobinCondition":
        """Raises a `SpecError` if the condition has no such form."""
        found = cls(1.0, 0.0, condition.formula)
        if condition.kind == "slope":
            split = Equation.split(condition.formula, {field: (0,)}, parameters)
            found = cls(call("*", -1.0, split.linear.get((0,), 0.0)), 1.0, split.rest)
        if condition.kind == "flux" or not names(found.target) <= {*parameters, "t"}:
            raise SpecError("a boundary condition is a flux, or is nonlinear or coupled")
        return found
