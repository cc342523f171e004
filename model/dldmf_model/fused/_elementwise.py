"""The machine's elementwise operations. The transcendental ones are good to about 2e-7."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from ._native import DOUBLE, FLOAT, INT32, Term

# Adding this to a float32 leaves the nearest whole number in its lowest bits.
_ROUNDER = 1.5 * 2**23
_EXPONENT_BIAS = 127


def _polynomial(x: Term, coefficients: Sequence[float]) -> Term:
    *lower, highest = coefficients
    return reduce(lambda total, c: total * x + c, reversed(lower), x.like(highest))


def _remainder(x: Term, multiple: Term, period: float) -> Term:
    """x − multiple · period. The period's first bits go first, and their product is exact."""
    coarse = round(period * 512) / 512
    return x - multiple * coarse - multiple * (period - coarse)


def _exp(x: Term) -> Term:
    x = x.clip(-88, 89)  # Which give 0 and infinity.
    rounded = x * (1 / math.log(2)) + (_ROUNDER + _EXPONENT_BIAS)
    rest = _remainder(x, rounded - (_ROUNDER + _EXPONENT_BIAS), math.log(2))
    power_of_two = (rounded.convert("bitcast", INT32) << 23).convert("bitcast", FLOAT)
    return _polynomial(rest, [1 / math.factorial(n) for n in range(7)]) * power_of_two


def _wave(x: Term, half_turns: float) -> Term:
    """sin(x + π · half_turns)"""
    turned = x * (1 / math.pi)
    rounded = (turned + half_turns if half_turns else turned) + _ROUNDER
    # So large an x that the rest is out of range has no phase left to get right.
    rest = _remainder(x, rounded - _ROUNDER - half_turns, math.pi).clip(-2, 2)
    series = [(-1) ** n / math.factorial(2 * n + 1) for n in range(6)]
    sine, sign = rest * _polynomial(rest * rest, series), rounded.convert("bitcast", INT32) << 31
    return (sine.convert("bitcast", INT32) ^ sign).convert("bitcast", FLOAT)


@dataclass(frozen=True)
class Operation:
    """`fold` is the same on constants. `sizes` are the bytes in the operands' floats."""

    write: Callable[..., Term]
    fold: Callable[..., Any]
    arity: int = 1
    sizes: tuple[int, ...] = (4, 8)


def _is_equal(a: Term, b: Term) -> Term:
    return a.like(1).where(a.code.emit("fcmp_ordered", "==", a.value, b.value), 0)


# A truth value is 0 or 1.
OPERATIONS = {
    "add": Operation(lambda a, b: a + b, np.add, 2),
    "subtract": Operation(lambda a, b: a - b, np.subtract, 2),
    "multiply": Operation(lambda a, b: a * b, np.multiply, 2),
    "divide": Operation(lambda a, b: a / b, np.divide, 2),
    "multiply_add": Operation(lambda a, b, c: a * b + c, lambda a, b, c: a * b + c, 3),
    "maximum": Operation(lambda a, b: b.where(a < b, a), np.maximum, 2),
    "equal": Operation(_is_equal, np.equal, 2),
    "less": Operation(lambda a, b: a.like(1).where(a < b, 0), np.less, 2),
    "where": Operation(lambda holds, a, b: a.where(holds > 0, b), np.where, 3),
    "abs": Operation(lambda a: a.intrinsic("fabs"), np.abs),
    "floor": Operation(lambda a: a.intrinsic("floor"), np.floor),
    "round": Operation(lambda a: a.intrinsic("rint"), np.rint),
    "sqrt": Operation(lambda a: a.intrinsic("sqrt"), np.sqrt),
    "log": Operation(lambda a: a.intrinsic("log"), np.log),
    "exp": Operation(_exp, np.exp, sizes=(4,)),
    "sigmoid": Operation(
        lambda a: 1 / (1 + _exp(a * -1)), lambda a: (1 + np.tanh(a / 2)) / 2, sizes=(4,)
    ),
    "tanh": Operation(lambda a: 1 - 2 / (1 + _exp(a + a)), np.tanh, sizes=(4,)),
    "sin": Operation(lambda a: _wave(a, 0), np.sin, sizes=(4,)),
    "cos": Operation(lambda a: _wave(a, 0.5), np.cos, sizes=(4,)),
    "narrow": Operation(lambda a: a.convert("fptrunc", FLOAT), np.float32, sizes=(8,)),
    "widen": Operation(lambda a: a.convert("fpext", DOUBLE), np.float64, sizes=(4,)),
}
