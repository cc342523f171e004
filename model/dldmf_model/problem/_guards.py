"""Keeping formulas finite where a numerical solution undershoots, and noting where that is done."""

import math
from collections.abc import Collection
from typing import NamedTuple

from ._expression import Call, Expression, call, minus, names, show, times
from ._poles import with_poles_guarded
from ._spec import Spec


class Guard(NamedTuple):
    """A formula that the solver treats as never negative, since small errors could make it so."""

    formula: Expression
    cause: str
    """What it means if it is clearly negative."""


class Guards(list[Guard]):
    """Those of one weak form. `unknowns` are the names of its functions and their derivatives."""

    def __init__(self, spec: Spec, unknowns: Collection[str]) -> None:
        super().__init__()
        self._spec, self._unknowns = spec, unknowns

    def real(self, formula: Expression) -> Expression:
        """The same formula, in which no undershoot crosses a pole or makes a root imaginary."""
        return self._real_roots(with_poles_guarded(self._spec, formula, self._short_of_pole))

    def _short_of_pole(self, denominator: Expression, floor: Expression) -> Expression:
        cause = f"the solution reaches a pole: {show(denominator)[:60]} falls to zero"
        self.append(Guard(denominator, cause))
        return call("max", denominator, floor)

    def _real_roots(self, formula: Expression) -> Expression:
        if not isinstance(formula, Call) or names(formula).isdisjoint(self._unknowns):
            return formula
        arguments = [self._real_roots(part) for part in formula.arguments]
        power = {"sqrt": 0.5, "^": arguments[-1]}.get(formula.function, 0.0)
        is_root = not isinstance(power, float) or (power > 0 and power % 1)
        if is_root and not names(arguments[0]).isdisjoint(self._unknowns):
            if isinstance(power, float):
                cause = f"{show(formula)[:60]} takes a root of a negative number"
                self.append(Guard(arguments[0], cause))
                arguments[0] = call("max", arguments[0], 1e-100)
            elif names(power).issubset(self._spec.parameters):
                # A whole power of a negative number is real, and stays as it is.
                wave = call("abs", call("sin", times(math.pi, power)))
                is_whole = call("max", call("sign", minus(1e-9, wave)), 0.0)
                cause = f"{show(formula)[:60]} takes a root of a negative number"
                self.append(Guard(times(minus(1.0, is_whole), arguments[0]), cause))
                arguments[0] = call("max", arguments[0], minus(1e-100, times(1e100, is_whole)))
        return call(formula.function, *arguments)
