"""One field's equation, split into the part that is diagonal in a spectral basis and the rest."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import TypeAlias

from ._expression import Call, Expression, call, names, plus

MAX_ORDER = 4

Order: TypeAlias = tuple[int, ...]
"""How often a derivative is taken along each axis."""


def rate_name(field: str) -> str:
    """The name of a field's time derivative within formulas. No spec can spell it."""
    return f"{field}'"


def derivative_names(field: str, axes: tuple[str, ...]) -> dict[str, Order]:
    """`u`, `u_x`, `u_xx`, `u_xy` and so on, each with its order."""
    spellings = (s for count in range(MAX_ORDER + 1) for s in product(axes, repeat=count))
    return {
        f"{field}_{''.join(letters)}" if letters else field: tuple(map(letters.count, axes))
        for letters in spellings
    }


def derivatives_of(fields: Collection[str], axes: tuple[str, ...]) -> dict[str, tuple[str, Order]]:
    return {
        name: (field, order)
        for field in fields
        for name, order in derivative_names(field, axes).items()
    }


@dataclass(frozen=True)
class Equation:
    """u_t = Σ linear[n] · ∂ⁿu/∂xⁿ + rest, where `linear` depends on the parameters alone."""

    linear: Mapping[Order, Expression]
    rest: Expression

    @cached_property
    def rest_names(self) -> set[str]:
        return names(self.rest)

    @classmethod
    def split(
        cls, rate: Expression, orders: Mapping[str, Order], parameters: Collection[str]
    ) -> "Equation":
        """`orders` are the names of the field's own derivatives."""

        def is_constant(expression: Expression) -> bool:
            return names(expression).issubset(parameters)

        def walk(node: Expression) -> Equation:
            match node:
                case str() if node in orders:
                    return cls({orders[node]: 1.0}, 0.0)
                case Call("+", (left, right)):
                    return walk(left)._plus(walk(right))
                case Call("-", (left, right)):
                    return walk(left)._plus(walk(right)._times(-1.0))
                case Call("*", (left, right)) if is_constant(left):
                    return walk(right)._times(left)
                case Call("*", (left, right)) if is_constant(right):
                    return walk(left)._times(right)
                case Call("/", (left, right)) if is_constant(right):
                    return walk(left)._times(call("/", 1.0, right))
            return cls({}, node)

        return walk(rate)

    def _plus(self, other: "Equation") -> "Equation":
        linear = {
            order: plus(self.linear.get(order, 0.0), other.linear.get(order, 0.0))
            for order in sorted({*self.linear, *other.linear})
        }
        return Equation(linear, plus(self.rest, other.rest))

    def _times(self, factor: Expression) -> "Equation":
        linear = {order: call("*", factor, value) for order, value in self.linear.items()}
        return Equation(linear, 0.0 if self.rest == 0.0 else call("*", factor, self.rest))
