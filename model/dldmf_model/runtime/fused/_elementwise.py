"""The machine's elementwise operations. The transcendental ones are good to about 2e-7."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from ._native import DOUBLE, FLOAT, INT32, Term

# Adding this to a float32 leaves the nearest whole number in its lowest bits.
_ROUNDER = 1.5 * 2**23
_EXPONENT_BIAS = 127
_COARSE_PI = 3.140625  # So few bits that its multiples are exact.


def _approximate(function: Callable[[Any], Any], x: Term, degree: int, span: list[float]) -> Term:
    """By the polynomial through Chebyshev's points, which is nearly the best."""
    fitted = Chebyshev.interpolate(function, degree, span).convert(kind=Polynomial)
    *lower, highest = map(float, fitted.coef)
    return reduce(lambda total, c: total * x + c, reversed(lower), x.like(highest))


def _exp(x: Term, factor: float = 1) -> Term:
    """exp(factor · x)"""
    power = (x * (factor / math.log(2))).clip(-_EXPONENT_BIAS, _EXPONENT_BIAS + 1)  # 0 and inf.
    rounded = power + (_ROUNDER + _EXPONENT_BIAS)
    whole = (rounded.convert("bitcast", INT32) << 23).convert("bitcast", FLOAT)
    rest = power - (rounded - (_ROUNDER + _EXPONENT_BIAS))
    return _approximate(np.exp2, rest, 5, [-0.5, 0.5]) * whole


def _wave(x: Term, half_turns: float) -> Term:
    """sin(x + π · half_turns)"""
    turned = x * (1 / math.pi)
    rounded = (turned + half_turns if half_turns else turned) + _ROUNDER
    multiple = rounded - _ROUNDER - half_turns
    # So large an x that the rest is out of range has no phase left to get right.
    rest = (x - multiple * _COARSE_PI - multiple * (math.pi - _COARSE_PI)).clip(-2, 2)
    ratio = _approximate(lambda s: np.sinc(np.sqrt(s) / np.pi), rest * rest, 4, [0, 2.5])
    sign = rounded.convert("bitcast", INT32) << 31
    return ((rest * ratio).convert("bitcast", INT32) ^ sign).convert("bitcast", FLOAT)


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
        lambda a: 1 / (1 + _exp(a, -1)), lambda a: (1 + np.tanh(a / 2)) / 2, sizes=(4,)
    ),
    "tanh": Operation(lambda a: 1 - 2 / (1 + _exp(a, 2)), np.tanh, sizes=(4,)),
    "sin": Operation(lambda a: _wave(a, 0), np.sin, sizes=(4,)),
    "cos": Operation(lambda a: _wave(a, 0.5), np.cos, sizes=(4,)),
    "narrow": Operation(lambda a: a.convert("fptrunc", FLOAT), np.float32, sizes=(8,)),
    "widen": Operation(lambda a: a.convert("fpext", DOUBLE), np.float64, sizes=(4,)),
}
