"""Arithmetic expressions from spec files: parsed through a whitelist and never executed."""

import ast
import math
import operator
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np
from array_api_compat import array_namespace

from ..support import Array, SpecError, quote, unknown

MAX_LENGTH = 2000
MAX_DEPTH = 100

_OPERATORS: dict[str, Callable[..., Array]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": operator.pow,
}
_BINDING = {"+": 1, "-": 1, "*": 3, "/": 3, "^": 5}
_SYMBOLS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "^"}
_UNARY = "sin cos tan asin acos atan sinh cosh tanh exp log log10 sqrt abs sign".split()  # noqa: SIM905
# Each function's array API name and number of arguments.
_PRIMITIVES = {name: (name, 1) for name in _UNARY} | {"min": ("minimum", 2), "max": ("maximum", 2)}
_COMPOSED: dict[str, Callable[["Expression"], "Expression"]] = {
    "ln": lambda value: call("log", value),
    "sech": lambda value: call("/", 1.0, call("cosh", value)),
    "step": lambda value: call("/", call("+", 1.0, call("sign", value)), 2.0),
}
FUNCTIONS = {name: count for name, (_, count) in _PRIMITIVES.items()} | dict.fromkeys(_COMPOSED, 1)

INVERSE_LAPLACIAN = "inverse_laplacian"
"""A function only where it is among the known names. Its value there is the function itself."""

_FOREIGN_CHARACTER = re.compile(r"[^A-Za-z0-9_+\-*/^().,\s]")
_NAME_START = re.compile(r"(?<![\w.])(?=[A-Za-z_])")


@dataclass(frozen=True)
class Call:
    """An operator or function with its arguments."""

    function: str
    arguments: tuple["Expression", ...]


Expression: TypeAlias = float | str | Call
"""A number, a name, or a call."""


def parse(
    text: str, known: Collection[str], constants: Mapping[str, Expression] = {}
) -> Expression:
    """Parse `text`, which may use `known` names, `constants` and `pi`. `^` is a power."""
    if len(text) > MAX_LENGTH:
        raise SpecError(f"the expression has {len(text)} characters; the limit is {MAX_LENGTH}")
    if foreign := _FOREIGN_CHARACTER.search(text):
        hint = "; write a condition with step, as in step(5 - t)" if foreign[0] in "<>" else ""
        raise SpecError(f"the character {foreign[0]!r} is not allowed in {quote(text)}{hint}")
    # A leading underscore makes Python's keywords, such as `lambda`, ordinary names.
    source = _NAME_START.sub("_", " ".join(text.split())).replace("^", "**")
    try:
        tree = ast.parse(source, mode="eval")
    except (SyntaxError, RecursionError, MemoryError):
        raise SpecError(
            f"cannot read {quote(text)}: check its brackets, and write every product with *"
        ) from None
    return substitute(_convert(tree.body, [*known, *constants], depth=0), constants)


def _convert(node: ast.expr, known: Collection[str], depth: int) -> Expression:
    if depth > MAX_DEPTH:
        raise SpecError(f"the expression nests more than {MAX_DEPTH} operations")

    def inner(child: ast.expr) -> Expression:
        return _convert(child, known, depth + 1)

    match node:
        case ast.Constant(int() | float() as number):
            return _finite(float(str(number)))  # By way of text, a huge integer gives inf.
        case ast.Name("_pi"):
            return math.pi
        case ast.Name(name):
            if name[1:] not in known or name[1:] == INVERSE_LAPLACIAN:
                raise SpecError(unknown("name", name[1:], [*known, "pi"]))
            return name[1:]
        case ast.UnaryOp(ast.UAdd(), operand):
            return inner(operand)
        case ast.UnaryOp(ast.USub(), operand):
            return call("*", -1.0, inner(operand))
        case ast.BinOp(left, symbol, right) if type(symbol) in _SYMBOLS:
            return call(_SYMBOLS[type(symbol)], inner(left), inner(right))
        case ast.Call(ast.Name("_inverse_laplacian"), [argument], []) if INVERSE_LAPLACIAN in known:
            return Call(INVERSE_LAPLACIAN, (inner(argument),))
        case ast.Call(ast.Name(name), arguments, []):
            function = name[1:]
            if function not in FUNCTIONS:
                raise SpecError(unknown("function", function, FUNCTIONS))
            if len(arguments) != (count := FUNCTIONS[function]):
                raise SpecError(f"{function} takes {count} argument(s), got {len(arguments)}")
            converted = map(inner, arguments)
            return _COMPOSED.get(function, partial(call, function))(*converted)
    raise SpecError("only numbers, names, + - * / ^ and function calls are allowed")


def call(function: str, *arguments: Expression) -> Expression:
    """Build a call, or its value when every argument is a number."""
    if function == INVERSE_LAPLACIAN or not all(isinstance(a, float) for a in arguments):
        return Call(function, arguments)
    with np.errstate(all="ignore"):
        return _finite(float(_apply(function, [np.asarray(value) for value in arguments])))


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
        text = expression if isinstance(expression, str) else f"{expression:.12g}"
        return text if is_bare else f"({text})"
    function, arguments = expression.function, expression.arguments
    if function not in _BINDING:
        return f"{function}({', '.join(map(show, arguments))})"
    binding = _BINDING[function]
    left = show(arguments[0], binding + (function == "^"))
    right = show(arguments[1], binding + (function != "^"))
    text = f"{left}^{right}" if function == "^" else f"{left} {function} {right}"
    if function == "*" and arguments[0] == -1.0:
        text = f"-{right}"
    return f"({text})" if binding < within else text


def _finite(number: float) -> float:
    if not math.isfinite(number):
        raise SpecError(f"a constant part of the expression is {number}; it must be finite")
    return number


def names(expression: Expression) -> set[str]:
    if isinstance(expression, Call):
        return set().union(*map(names, expression.arguments))
    return {expression} if isinstance(expression, str) else set()


def is_local(expression: Expression) -> bool:
    """Whether its value at a point needs no other point."""
    if not isinstance(expression, Call):
        return True
    return expression.function != INVERSE_LAPLACIAN and all(map(is_local, expression.arguments))


def evaluate(expression: Expression, values: Mapping[str, Array]) -> Array:
    """Evaluate on numpy arrays or torch tensors, which broadcast. A constant gives a float."""
    if isinstance(expression, Call):
        arguments = [evaluate(argument, values) for argument in expression.arguments]
        if expression.function == INVERSE_LAPLACIAN:
            return values[INVERSE_LAPLACIAN](*arguments)
        return _apply(expression.function, arguments)
    return values[expression] if isinstance(expression, str) else expression


def _apply(function: str, arguments: list[Array]) -> Array:
    if function in _OPERATORS:
        return _OPERATORS[function](*arguments)
    like = next(argument for argument in arguments if type(argument) is not float)
    xp = array_namespace(like)
    arrays = [xp.full_like(like, a) if type(a) is float else a for a in arguments]
    return getattr(xp, _PRIMITIVES[function][0])(*arrays)
