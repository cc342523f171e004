"""Denominators that the solution could take through zero, such as Monod's K + u.

No solution crosses such a pole, but a long step or Newton's method can. Beyond it u / (K + u) is
positive again, and the equation has a smooth solution that is false.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce

import numpy as np

from ._calculus import without
from ._expression import Call, Expression, call, evaluate, names, substitute, times
from ._parameters import ParameterBox
from ._probe import interior_points, start_values
from ._spec import Spec

# Of the denominator where the fields are 0. A higher floor is less stiff, and u / (K + u) is
# already −9 where it meets its own.
_FLOOR, _SATURATION_FLOOR = 1e-6, 0.1


def with_poles_guarded(
    spec: Spec, formula: Expression, guard: Callable[[Expression, Expression], Expression]
) -> Expression:
    """The formula with `guard` applied to each such denominator, once that is made positive.

    It also gets a floor for the denominator, which no true solution comes near.
    """

    def denominator(part: Expression) -> Expression:
        if isinstance(part, Call) and part.function == "*":
            return Call("*", tuple(map(denominator, part.arguments)))
        is_sum = isinstance(part, Call) and part.function in ("+", "-") and len(part.arguments) > 1
        if is_sum and (sign := _sign_at_start(spec, part)):
            own = names(part) & set(spec.fields)
            at_zero = call("abs", substitute(part, dict.fromkeys(own, 0.0)))
            is_saturation = reduce(without, own, arguments[0]) == 0.0
            floor = times(_SATURATION_FLOOR if is_saturation else _FLOOR, at_zero)
            return times(sign, guard(times(sign, part), floor))
        return part

    if not isinstance(formula, Call) or names(formula).isdisjoint(spec.fields):
        return formula
    arguments = [with_poles_guarded(spec, part, guard) for part in formula.arguments]
    if formula.function == "/":
        arguments[1] = denominator(arguments[1])
    return Call(formula.function, tuple(arguments))


def _sign_at_start(spec: Spec, formula: Expression) -> float:
    """Or 0, unless it is a formula of the fields that starts with one sign for all μ and x."""
    used = names(formula)
    if used.isdisjoint(spec.fields) or not used <= {
        *spec.fields,
        *spec.parameters,
        *spec.axes,
        "t",
    }:
        return 0.0
    mu = ParameterBox(spec.parameters, spec.region.mu).corners(np.random.default_rng(0))
    start = start_values(spec, mu, interior_points(spec.domain))
    # A first guess may lie on the wrong side, so there only a pole at negative values counts.
    levels = [dict.fromkeys(spec.fields, np.full(1, level)) for level in (0.0, 1e9)]
    probes = [start | level for level in levels] if spec.is_steady else [start]
    with np.errstate(all="ignore"):
        signs = np.unique([s for own in probes for s in np.unique(np.sign(evaluate(formula, own)))])
    return float(signs[0]) if signs.tolist() in ([1], [-1]) else 0.0


def undefined_beyond_poles(spec: Spec) -> Spec:
    """The same problem, whose equations give NaN where the solution has crossed a pole."""

    def guard(positive: Expression, _: Expression) -> Expression:
        return call("^", call("sqrt", positive), 2.0)

    balances = tuple(with_poles_guarded(spec, balance, guard) for balance in spec.balances)
    return spec if balances == spec.balances else replace(spec, balances=balances)
