"""Formulas as trees: building, showing and evaluating them."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from typing import TypeAlias

import numpy as np
from array_api_compat import array_namespace

from ..support import Array, SpecError
from ._series import SignalFunction

MAX_LENGTH = 2000
"""Of a formula's text."""
MAX_NODES = 20_000
"""Of a formula once its constants, derived fields and derivatives are written out."""

_OPERATORS: dict[str, Callable[..., Array]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": operator.pow,
}
_BINDING = {"+": 1, "-": 1, "*": 3, "/": 3, "^": 5}
_UNARY = "sin cos tan asin acos atan sinh cosh tanh exp log log10 sqrt abs sign".split()  # noqa: SIM905
# Each function's array API name and number of arguments.
PRIMITIVES = {name: (name, 1) for name in _UNARY} | {"min": ("minimum", 2), "max": ("maximum", 2)}

INVERSE_LAPLACIAN = "inverse_laplacian"
"""A function only where it is among the known names. Its value there is the function itself."""

DIVERGENCE = "div"
"""Its arguments are a vector's components. Beside it, "dx", "dy" and "dz" differentiate one."""
PIECEWISE = "@"
"""Starts the function of a constant that differs by region, as in "@k". The arguments are its
distinct formulas, and the function's own value is the index of the one that holds at each point."""

_NOT_LOCAL = {INVERSE_LAPLACIAN, DIVERGENCE, "dx", "dy", "dz"}


@dataclass(frozen=True)
class Call:
    """An operator or function with its arguments."""

    function: str
    arguments: tuple["Expression", ...]


Expression: TypeAlias = float | str | Call
"""A number, a name, or a call."""


def call(function: str, *arguments: Expression) -> Expression:
    """Build a call, or its value when every argument is a number."""
    is_plain = function in _OPERATORS or function in PRIMITIVES
    if not (is_plain and all(isinstance(a, float) for a in arguments)):
        return Call(function, arguments)
    with np.errstate(all="ignore"):
        return finite(float(_apply(function, [np.asarray(value) for value in arguments])))


def plus(left: Expression, right: Expression) -> Expression:
    if left == 0.0:
        return right
    return left if right == 0.0 else call("+", left, right)


def times(left: Expression, right: Expression) -> Expression:
    if left == 0.0 or right == 0.0:
        return 0.0
    if left == 1.0:
        return right
    return left if right == 1.0 else call("*", left, right)


def minus(left: Expression, right: Expression) -> Expression:
    if left == 0.0:
        return times(-1.0, right)
    return left if right == 0.0 else call("-", left, right)


def over(top: Expression, bottom: Expression) -> Expression:
    return top if top == 0.0 or bottom == 1.0 else call("/", top, bottom)


def total(terms: Iterable[Expression]) -> Expression:
    return reduce(plus, [0.0, *terms])


def substitute(expression: Expression, replacements: Mapping[str, Expression]) -> Expression:
    if isinstance(expression, Call):
        return call(
            expression.function, *(substitute(a, replacements) for a in expression.arguments)
        )
    return replacements.get(expression, expression) if isinstance(expression, str) else expression


def show(expression: Expression, within: int = 0) -> str:
    """As text that parses back to the same, with brackets only where `within` binds tighter."""
    if not isinstance(expression, Call):
        is_bare = isinstance(expression, str) or expression >= 0 or within < _BINDING["^"]
        text = f"{expression:.12g}" if not isinstance(expression, str) else expression
        text = text.replace("_t'", "_tt").replace("'", "_t")  # As a spec spells a `rate_name`.
        return text if is_bare else f"({text})"
    function, arguments = expression.function, expression.arguments
    if function.startswith(PIECEWISE):
        return function.removeprefix(PIECEWISE)
    if function not in _BINDING:
        return f"{function}({', '.join(map(show, arguments))})"
    binding = _BINDING[function]
    left = show(arguments[0], binding + (function == "^"))
    right = show(arguments[1], binding + (function != "^"))
    text = f"{left}^{right}" if function == "^" else f"{left} {function} {right}"
    if function == "*" and arguments[0] == -1.0:
        text = f"-{right}"
    return f"({text})" if binding < within else text


def finite(number: float) -> float:
    if not math.isfinite(number):
        raise SpecError(f"a constant part of the expression is {number}; it must be finite")
    return number


def names(expression: Expression) -> set[str]:
    if isinstance(expression, Call):
        return set().union(*map(names, expression.arguments))
    return {expression} if isinstance(expression, str) else set()


def calls(expression: Expression) -> Iterator[Call]:
    """Every call within it, itself first."""
    pending = [expression]
    while pending:
        if isinstance(part := pending.pop(), Call):
            yield part
            pending += part.arguments


def is_local(expression: Expression) -> bool:
    """Whether its value at a point needs no other point."""
    return all(part.function not in _NOT_LOCAL for part in calls(expression))


def limited(expression: Expression) -> Expression:
    """Each substitution copies parts of a formula, so a few could otherwise make a vast one."""
    if next(islice(calls(expression), MAX_NODES, None), None) is not None:
        raise SpecError(f"written out, it is over the limit of {MAX_NODES:,} operations")
    return expression


def select(index: Array, *choices: Array) -> Array:
    """The choice that `index` [..., point] names at each point, in numpy."""
    shape = np.broadcast_shapes(*{np.shape(choice) for choice in choices})
    if shape[-1:] in ((), (1,)) and np.ndim(index) == 1:  # Then the cost is not their product.
        table = np.empty((*shape[:-1], len(choices)))
        for column, choice in enumerate(choices):
            table[..., column : column + 1] = choice
        return table[..., index]
    found = np.empty(np.broadcast_shapes(shape, np.shape(index)))
    for place, choice in enumerate(choices):
        np.copyto(found, choice, where=index == place)
    return found


def evaluate(expression: Expression, values: Mapping[str, Array]) -> Array:
    """Evaluate on numpy arrays or torch tensors, which broadcast. A constant gives a float."""
    if isinstance(expression, Call):
        arguments = [evaluate(argument, values) for argument in expression.arguments]
        if expression.function == INVERSE_LAPLACIAN:
            return values[INVERSE_LAPLACIAN](*arguments)
        if expression.function.startswith(PIECEWISE):
            return select(values[expression.function], *arguments)
        return _apply(expression.function, arguments)
    return values[expression] if isinstance(expression, str) else expression


def _apply(function: str, arguments: list[Array]) -> Array:
    if function in _OPERATORS:
        return _OPERATORS[function](*arguments)
    if isinstance(function, SignalFunction):
        return function.series.at(*arguments)
    like = next(argument for argument in arguments if type(argument) is not float)
    xp = array_namespace(like)
    arrays = [xp.full_like(like, a) if type(a) is float else a for a in arguments]
    return getattr(xp, PRIMITIVES[function][0])(*arrays)
