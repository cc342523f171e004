"""Interval arithmetic on formulas: what a formula can do anywhere in a cell, sampled or not."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from ...support import Array
from .._expression import INVERSE_LAPLACIAN, Call, Expression
from .._series import SignalFunction

# A part that varies by less than this share of its own largest value hides nothing.
_FLAT = 1e-9
# Gauss's rule integrates exp, sin or tanh exactly enough while the argument moves by no more.
_SMOOTH_RANGE = 2.0


@dataclass(frozen=True, slots=True)
class Enclosure:
    """Bounds on a formula's values, with one entry for each cell."""

    low: Array
    high: Array
    is_coarse: Array = np.False_
    """The cell is so wide that a peak could hide between samples in it."""
    may_switch: Array = np.False_
    """The cell may hold a jump or a kink, from `step`, `sign`, `abs`, `min` or `max`."""

    @property
    def width(self) -> Array:
        return self.high - self.low

    @property
    def least_size(self) -> Array:
        return np.maximum(np.maximum(self.low, -self.high), 0.0)

    @property
    def largest_size(self) -> Array:
        return np.maximum(-self.low, self.high)


class Encloser:
    """Encloses formulas on ever smaller cells, each of which belongs to one of so many `lines`.

    It remembers how large each part has been on each line, so that the far tail of a Gaussian
    counts as flat once its peak has been found.
    """

    def __init__(self, lines: int) -> None:
        self._lines = lines
        self._sizes: dict[int, Array] = {}

    def enclose(
        self, formula: Expression, names: Mapping[str, Enclosure], line: Array
    ) -> Enclosure:
        if isinstance(formula, str):
            return names[formula]
        if not isinstance(formula, Call):
            return Enclosure(np.float64(formula), np.float64(formula))
        arguments = [self.enclose(argument, names, line) for argument in formula.arguments]
        if isinstance(formula.function, SignalFunction):  # Its own jumps and kinks are known.
            return Enclosure(*formula.function.series.bounds(arguments[0].low, arguments[0].high))
        own = _RULES[formula.function](*arguments)
        is_coarse, may_switch = own.is_coarse, own.may_switch
        for argument in arguments:
            is_coarse, may_switch = is_coarse | argument.is_coarse, may_switch | argument.may_switch
        if formula.function not in "+-*" and np.ndim(own.low):
            sizes = self._sizes.setdefault(id(formula), np.zeros(self._lines))
            np.fmax.at(sizes, line, own.least_size)
            is_coarse = is_coarse & (own.width > _FLAT * sizes[line])
        varies = own.high > own.low
        return Enclosure(own.low, own.high, is_coarse & varies, may_switch & varies)


def _multiply(a: Enclosure, b: Enclosure) -> Enclosure:
    # fmin and fmax pass over the NaN of 0 · inf.
    p, q, r, s = a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high
    return Enclosure(np.fmin(np.fmin(p, q), np.fmin(r, s)), np.fmax(np.fmax(p, q), np.fmax(r, s)))


def _is_near_zero(a: Enclosure) -> Array:
    return a.width > a.least_size


def _divide(a: Enclosure, b: Enclosure) -> Enclosure:
    has_pole = (b.low <= 0) & (b.high >= 0)
    low, high = np.where(has_pole, -np.inf, 1 / b.high), np.where(has_pole, np.inf, 1 / b.low)
    product = _multiply(a, Enclosure(low, high))
    return Enclosure(product.low, product.high, _is_near_zero(b))


def _power(a: Enclosure, b: Enclosure) -> Enclosure:
    if np.any(b.low != b.high):
        logarithm = _RULES["log"](a)
        found = _RULES["exp"](_multiply(b, logarithm))
        return Enclosure(found.low, found.high, found.is_coarse | logarithm.is_coarse)
    power = b.low
    is_whole, is_even = power % 1 == 0, power % 2 == 0
    low: Array = np.where(is_even, a.least_size, np.where(is_whole, a.low, np.maximum(a.low, 0.0)))
    high: Array = np.where(is_even, a.largest_size, a.high)
    has_pole = (power < 0) & (low < 0) & (high >= 0)
    first, second = low**power, high**power
    # A high power is a narrow peak, and any but a whole, positive one is singular at zero.
    is_steep = (abs(power) > 4) & (abs(power) * a.width > 2 * _SMOOTH_RANGE * a.largest_size)
    return Enclosure(
        np.where(has_pole, -np.inf, np.minimum(first, second)),
        np.where(has_pole, np.inf, np.maximum(first, second)),
        is_steep | (~(is_whole & (power >= 0)) & _is_near_zero(a)),
    )


def _is_wide(a: Enclosure) -> Array:
    return a.width > _SMOOTH_RANGE


def _is_near_one(a: Enclosure) -> Array:
    return a.width > abs(1 - a.largest_size)


def _monotonic(
    function: Callable[[Array], Array],
    is_coarse: Callable[[Enclosure], Array],
    domain: tuple[float, float] = (-math.inf, math.inf),
) -> Callable[[Enclosure], Enclosure]:
    def rule(a: Enclosure) -> Enclosure:
        first, second = (function(np.clip(end, *domain)) for end in (a.low, a.high))
        return Enclosure(np.minimum(first, second), np.maximum(first, second), is_coarse(a))

    return rule


def _holds(a: Enclosure, point: float, period: float) -> Array:
    return np.floor((a.high - point) / period) >= np.ceil((a.low - point) / period)


def _wave(function: Callable[[Array], Array], crest: float) -> Callable[[Enclosure], Enclosure]:
    def rule(a: Enclosure) -> Enclosure:
        first, second = function(a.low), function(a.high)
        return Enclosure(
            np.where(_holds(a, crest + math.pi, math.tau), -1.0, np.minimum(first, second)),
            np.where(_holds(a, crest, math.tau), 1.0, np.maximum(first, second)),
            _is_wide(a),
        )

    return rule


def _sign(a: Enclosure) -> Enclosure:
    low, high = np.sign(a.low), np.sign(a.high)
    return Enclosure(low, high, may_switch=low < high)


def _crosses_zero(low: Array, high: Array) -> Array:
    return (low < 0) & (high >= 0)


def _choice(choose: Callable[[Array, Array], Array]) -> Callable[..., Enclosure]:
    return lambda a, b: Enclosure(
        choose(a.low, b.low),
        choose(a.high, b.high),
        may_switch=_crosses_zero(a.low - b.high, a.high - b.low),
    )


_RULES: dict[str, Callable[..., Enclosure]] = {
    "+": lambda a, b: Enclosure(a.low + b.low, a.high + b.high),
    "-": lambda a, b: Enclosure(a.low - b.high, a.high - b.low),
    "*": _multiply,
    "/": _divide,
    "^": _power,
    "sin": _wave(np.sin, math.pi / 2),
    "cos": _wave(np.cos, 0.0),
    "tan": lambda a: _divide(_RULES["sin"](a), _RULES["cos"](a)),
    "asin": _monotonic(np.asin, _is_near_one, (-1, 1)),
    "acos": _monotonic(np.acos, _is_near_one, (-1, 1)),
    "atan": _monotonic(np.atan, lambda a: a.width > 1 + a.least_size),
    "sinh": _monotonic(np.sinh, _is_wide),
    "cosh": lambda a: Enclosure(np.cosh(a.least_size), np.cosh(a.largest_size), _is_wide(a)),
    "tanh": _monotonic(np.tanh, _is_wide),
    "exp": _monotonic(np.exp, _is_wide),
    "log": _monotonic(np.log, _is_near_zero, (0, math.inf)),
    "log10": _monotonic(np.log10, _is_near_zero, (0, math.inf)),
    "sqrt": _monotonic(np.sqrt, _is_near_zero, (0, math.inf)),
    "abs": lambda a: Enclosure(
        a.least_size, a.largest_size, may_switch=_crosses_zero(a.low, a.high)
    ),
    "sign": _sign,
    "min": _choice(np.minimum),
    "max": _choice(np.maximum),
    INVERSE_LAPLACIAN: lambda a: a,  # It only smooths, so what it takes is the worse case.
}
