"""Exact derivatives of formulas. At a jump or a kink they leave out the spike of zero width."""

import math
from collections.abc import Callable, Collection, Mapping
from functools import partial

from ..support import SpecError
from ._domain import Domain
from ._equation import MAX_ORDER, Order, rate_name
from ._expression import (
    DIVERGENCE,
    INVERSE_LAPLACIAN,
    PIECEWISE,
    Call,
    Expression,
    call,
    calls,
    is_local,
    limited,
    minus,
    names,
    over,
    plus,
    times,
    total,
)
from ._series import SignalFunction

Rule = Callable[[str], Expression]
"""Gives the derivative of a name."""


def differentiate(formula: Expression, rule: Rule) -> Expression:
    """By the chain rule. The formula must be local."""
    if not isinstance(formula, Call):
        return rule(formula) if isinstance(formula, str) else 0.0
    if formula.function.startswith(PIECEWISE):
        pieces = tuple(differentiate(piece, rule) for piece in formula.arguments)
        return Call(formula.function, pieces) if any(piece != 0.0 for piece in pieces) else 0.0
    if isinstance(formula.function, SignalFunction):
        if rule("t") != 0.0:
            raise SpecError(f"that takes the rate of the {formula.function}, which may jump")
        return 0.0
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


def along_axis(derivatives: Mapping[str, tuple[str, Order]], axis: str) -> Rule:
    """The total derivative along an axis, which turns `u` into `u_x`.

    `derivatives` is as `Spec.derivatives`. There is no name past the fourth order.
    """

    def rule(name: str) -> Expression:
        if name not in derivatives:
            return float(name == axis)
        if sum(order := derivatives[name][1]) == MAX_ORDER:
            raise SpecError(f"it has a derivative past order {MAX_ORDER}")
        return f"{name}{axis}" if any(order) else f"{name}_{axis}"

    return rule


def as_divergence(operator: Call, domain: Domain) -> tuple[tuple[Expression, ...], Expression]:
    """A call of `div` or `dx` as the domain's divergence of a vector, plus a remainder."""
    if operator.function == DIVERGENCE:
        return operator.arguments, 0.0
    (inner,), axis = operator.arguments, operator.function[1]
    vector = tuple(inner if other == axis else 0.0 for other in domain.axes)
    return vector, times(-1.0, times(domain.curvature, vector[0]))


def expand_derivatives(
    formula: Expression, derivatives: Mapping[str, tuple[str, Order]], domain: Domain
) -> Expression:
    """The formula with each `div` and `dx` written out by the chain rule."""
    if not isinstance(formula, Call):
        return formula
    arguments = [expand_derivatives(part, derivatives, domain) for part in formula.arguments]
    if not is_derivative(formula):
        return call(formula.function, *arguments)
    if not all(map(is_local, arguments)):
        raise SpecError(f"name the {INVERSE_LAPLACIAN} under [derived], and differentiate that")
    axes = domain.axes if formula.function == DIVERGENCE else formula.function[1]
    terms = [
        differentiate(part, along_axis(derivatives, axis))
        for part, axis in zip(arguments, axes, strict=True)
    ]
    if formula.function == DIVERGENCE:
        terms.append(times(domain.curvature, arguments[0]))
    return limited(total(terms))


def is_derivative(formula: Expression) -> bool:
    """Whether it is a call of `div`, `dx`, `dy` or `dz`."""
    return isinstance(formula, Call) and formula.function in (DIVERGENCE, "dx", "dy", "dz")


def has_jumps(formula: Expression, variables: Collection[str]) -> bool:
    """Whether it differs by region, or has a `step` or `sign` of one of the variables."""
    return any(
        part.function.startswith(PIECEWISE)
        or (part.function == "sign" and not names(part).isdisjoint(variables))
        for part in calls(formula)
    )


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


def solve_for(rate: str, balance: Expression) -> Expression:
    """The value of one `rate_name` at which an equation's `balance` is zero."""
    match balance:
        case Call("-", (right, left)) if left == rate and not _rates_in(right):
            return right
    if _rates_in(balance) != {rate} or not is_local(balance):
        raise SpecError(f"it must give {rate[:-1]}_t alone, with no other time derivative")
    if _rates_in(factor := differentiate(balance, by_name(rate))):
        raise SpecError(f"it must be linear in {rate[:-1]}_t")
    return over(without(balance, rate), times(-1.0, factor))


def _rates_in(formula: Expression) -> set[str]:
    return {name for name in names(formula) if name.endswith(rate_name(""))}


def without(formula: Expression, name: str) -> Expression:
    """The formula where a name is zero, less the terms that then vanish."""
    if not isinstance(formula, Call):
        return 0.0 if formula == name else formula
    tidy = {"+": plus, "-": minus, "*": times, "/": over}.get(formula.function)
    arguments = [without(part, name) for part in formula.arguments]
    return tidy(*arguments) if tidy else call(formula.function, *arguments)
