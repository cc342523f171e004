"""Exact derivatives of formulas. At a jump or a kink they leave out the spike of zero width."""

import math
from collections.abc import Callable
from functools import partial

from ._expression import Call, Expression, call, plus, times
from ._spec import Spec

Rule = Callable[[str], Expression]
"""Gives the derivative of a name."""


def differentiate(formula: Expression, rule: Rule) -> Expression:
    """By the chain rule. The formula must be local."""
    if not isinstance(formula, Call):
        return rule(formula) if isinstance(formula, str) else 0.0
    total: Expression = 0.0
    for argument, partial_derivative in zip(
        formula.arguments, _PARTIALS[formula.function], strict=True
    ):
        if (inner := differentiate(argument, rule)) != 0.0:
            total = plus(total, times(partial_derivative(*formula.arguments), inner))
    return total


def by_name(name: str) -> Rule:
    """The partial derivative by one name, with all others held."""
    return lambda other: float(other == name)


def along_axis(spec: Spec, axis: str) -> Rule:
    """The total derivative along x or y, which turns `u` into `u_x`."""

    def rule(name: str) -> Expression:
        if name not in spec.derivatives:
            return float(name == axis)
        return f"{name}{axis}" if any(spec.derivatives[name][1]) else f"{name}_{axis}"

    return rule


def _square(a: Expression) -> Expression:
    return call("^", a, 2.0)


def _over_root(top: float, a: Expression) -> Expression:
    return call("/", top, call("sqrt", call("-", 1.0, _square(a))))


def _is_above(a: Expression, b: Expression) -> Expression:
    return call("*", 0.5, call("+", 1.0, call("sign", call("-", a, b))))


def _lower_power(a: Expression, b: Expression) -> Expression:
    return 1.0 if b == 1.0 else times(b, call("^", a, call("-", b, 1.0)))


_PARTIALS: dict[str, tuple[Callable[..., Expression], ...]] = {
    "+": (lambda a, b: 1.0, lambda a, b: 1.0),
    "-": (lambda a, b: 1.0, lambda a, b: -1.0),
    "*": (lambda a, b: b, lambda a, b: a),
    "/": (lambda a, b: call("/", 1.0, b), lambda a, b: call("/", times(-1.0, a), _square(b))),
    "^": (_lower_power, lambda a, b: times(call("^", a, b), call("log", a))),
    "sin": (partial(call, "cos"),),
    "cos": (lambda a: times(-1.0, call("sin", a)),),
    "tan": (lambda a: call("^", call("cos", a), -2.0),),
    "asin": (partial(_over_root, 1.0),),
    "acos": (partial(_over_root, -1.0),),
    "atan": (lambda a: call("/", 1.0, call("+", 1.0, _square(a))),),
    "sinh": (partial(call, "cosh"),),
    "cosh": (partial(call, "sinh"),),
    "tanh": (lambda a: call("^", call("cosh", a), -2.0),),
    "exp": (partial(call, "exp"),),
    "log": (partial(call, "/", 1.0),),
    "log10": (partial(call, "/", 1 / math.log(10)),),
    "sqrt": (lambda a: call("/", 0.5, call("sqrt", a)),),
    "abs": (partial(call, "sign"),),
    "sign": (lambda a: 0.0,),
    "min": (lambda a, b: _is_above(b, a), _is_above),
    "max": (_is_above, lambda a, b: _is_above(b, a)),
}
