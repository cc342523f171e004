"""Reading a formula. It is parsed through a whitelist, and never executed."""

import ast
import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import TypeAlias

from ..support import SpecError, quote, unknown
from ._expression import (
    DIVERGENCE,
    INVERSE_LAPLACIAN,
    MAX_LENGTH,
    PRIMITIVES,
    Call,
    Expression,
    call,
    finite,
    limited,
    times,
    total,
)

_MAX_DEPTH = 100
_SYMBOLS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "^"}
_COMPOSED: dict[str, Callable[[Expression], Expression]] = {
    "ln": lambda value: call("log", value),
    "sech": lambda value: call("/", 1.0, call("cosh", value)),
    "step": lambda value: call("/", call("+", 1.0, call("sign", value)), 2.0),
}
FUNCTIONS = {name: count for name, (_, count) in PRIMITIVES.items()} | dict.fromkeys(_COMPOSED, 1)


# What a word processor or a PDF makes of the signs.
_TYPESET = str.maketrans("−–×·∗", "--***")  # noqa: RUF001
_FOREIGN_CHARACTER = re.compile(r"[^A-Za-z0-9_+\-*/^().,\[\]\s]")
_NAME_START = re.compile(r"(?<![\w.])(?=[A-Za-z_])")

_Vector: TypeAlias = tuple[Expression, ...]


def parse(
    text: str,
    known: Collection[str],
    constants: Mapping[str, Expression] = {},
    axes: Sequence[str] = (),
) -> Expression:
    """The formula that `text` means. `^` is a power.

    Args:
        known: The names that it may use, beside `pi`.
        constants: Further names, each of which is replaced by its formula.
        axes: The coordinates, if it may use vectors, `grad`, `div`, `dot` and `dx`.
    """
    if len(text) > MAX_LENGTH:
        raise SpecError(f"the expression has {len(text)} characters; the limit is {MAX_LENGTH}")
    text = text.translate(_TYPESET)
    if foreign := _FOREIGN_CHARACTER.search(text):
        hint = "; write a condition with step, as in step(5 - t)" if foreign[0] in "<>" else ""
        raise SpecError(f"the character {foreign[0]!r} is not allowed in {quote(text)}{hint}")
    # A leading underscore makes Python's keywords, such as `lambda`, ordinary names.
    source = _NAME_START.sub("_", " ".join(text.split())).replace("^", "**")
    try:
        tree = ast.parse(source, mode="eval")
    except (SyntaxError, RecursionError, MemoryError):
        hint = ". The derivative of a formula is dx(...)" if ")_" in text else ""
        raise SpecError(
            f"cannot read {quote(text)}: check its brackets, and write every product with *{hint}"
        ) from None
    return limited(_Converter(known, constants, axes).scalar(tree.body, 0))


@dataclass(frozen=True)
class _Converter:
    """On a line a vector is its one component, so the two may be mixed freely there."""

    known: Collection[str]
    constants: Mapping[str, Expression]
    axes: Sequence[str]

    def scalar(self, node: ast.expr, depth: int) -> Expression:
        first, *others = self._any(node, depth)
        if others:
            raise SpecError("a vector stands where a number is needed; use dot or div")
        return first

    def _vector(self, node: ast.expr, depth: int) -> _Vector:
        if len(found := self._any(node, depth)) != len(self.axes):
            raise SpecError(f"a vector needs a component for each of {', '.join(self.axes)}")
        return found

    def _any(self, node: ast.expr, depth: int) -> _Vector:
        if (depth := depth + 1) > _MAX_DEPTH:
            raise SpecError(f"the expression nests more than {_MAX_DEPTH} operations")
        match node:
            case ast.Constant(int() | float() as number):
                return (finite(float(str(number))),)  # By way of text, a huge integer gives inf.
            case ast.Name(name):
                return (self._name(name[1:]),)
            case ast.UnaryOp(ast.UAdd(), operand):
                return self._any(operand, depth)
            case ast.UnaryOp(ast.USub(), operand):
                return tuple(call("*", -1.0, part) for part in self._any(operand, depth))
            case ast.BinOp(left, symbol, right) if type(symbol) in _SYMBOLS:
                operands = (self._any(side, depth) for side in (left, right))
                return _arithmetic(_SYMBOLS[type(symbol)], *operands)
            case ast.List(parts) if self.axes and len(parts) == len(self.axes):
                return tuple(self.scalar(part, depth) for part in parts)
            case ast.List() if self.axes:
                raise SpecError(f"a vector needs a component for each of {', '.join(self.axes)}")
            case ast.Call(ast.Name(name), arguments, []):
                return self._call(name[1:], arguments, depth)
        raise SpecError(
            "that is not allowed: only numbers, names, + - * / ^ and function calls are"
        )

    def _name(self, name: str) -> Expression:
        if name == "pi":
            return math.pi
        if name in self.constants:
            return self.constants[name]
        if name not in self.known or name == INVERSE_LAPLACIAN:
            raise SpecError(unknown("name", name, [*self.known, *self.constants, "pi"]))
        return name

    def _call(self, function: str, arguments: list[ast.expr], depth: int) -> _Vector:
        counts = FUNCTIONS | {f"d{axis}": 1 for axis in self.axes}
        counts |= {"grad": 1, DIVERGENCE: 1, "dot": 2} if self.axes else {}
        counts |= {INVERSE_LAPLACIAN: 1} if INVERSE_LAPLACIAN in self.known else {}
        if function not in counts:
            raise SpecError(unknown("function", function, counts, lists_all=True))
        if len(arguments) != counts[function]:
            raise SpecError(
                f"{function} takes {counts[function]} argument(s), got {len(arguments)}"
            )
        if function == DIVERGENCE:
            return (Call(DIVERGENCE, self._vector(arguments[0], depth)),)
        if function == "dot":
            return (total(map(times, *(self._vector(part, depth) for part in arguments))),)
        converted = [self.scalar(argument, depth) for argument in arguments]
        if function == "grad":
            return tuple(Call(f"d{axis}", (converted[0],)) for axis in self.axes)
        return (_COMPOSED.get(function, partial(call, function))(*converted),)


def _arithmetic(symbol: str, left: _Vector, right: _Vector) -> _Vector:
    sizes = (len(left), len(right))
    if sizes == (1, 1) or (symbol in "+-" and sizes[0] == sizes[1]):
        return tuple(map(partial(call, symbol), left, right))
    if (symbol == "*" and 1 in sizes) or (symbol == "/" and sizes[1] == 1):
        return tuple(call(symbol, *pair) for pair in product(left, right))
    raise SpecError(
        f"{symbol} cannot join these; add vectors to vectors, and multiply two with dot"
    )
