"""Formulas as a flat list of numpy calls, for a solver that evaluates them thousands of times."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from ..support import Array
from ._expression import PIECEWISE, PRIMITIVES, Call, Expression, select

_UFUNCS: dict[str, Callable[..., Array]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
} | {name: getattr(np, own) for name, (own, _) in PRIMITIVES.items()}

_Step: TypeAlias = tuple[Callable[..., Array], Callable[[list[Array]], Sequence[Array]], int]
"""A function, what takes its arguments from the slots, and the slot of its result."""


class Tape:
    """Evaluates local formulas together. A shared part is worked out once.

    Args:
        varying: The names whose values change from call to call, in the order of the call's
            arguments. What depends on none of them is worked out by `bind`.
    """

    def __init__(self, formulas: Sequence[Expression], varying: Sequence[str] = ()) -> None:
        self._slots: dict[object, int] = {name: slot for slot, name in enumerate(varying)}
        self._start: list[Array] = [None] * len(varying)
        self._varies = [True] * len(varying)
        self._fixed_names: dict[str, int] = {}
        self._steps: dict[bool, list[_Step]] = {False: [], True: []}
        self._results = [self._slot(formula) for formula in formulas]

    def bind(self, fixed: Mapping[str, Array]) -> Callable[..., list[Array]]:
        """The function from the varying names' values to those of the formulas."""
        bound, steps, results = self._start.copy(), self._steps[True], self._results
        for name, slot in self._fixed_names.items():
            bound[slot] = fixed[name]
        for function, arguments, slot in self._steps[False]:
            bound[slot] = function(*arguments(bound))

        def evaluate(*varying: Array) -> list[Array]:
            slots = bound.copy()
            slots[: len(varying)] = varying
            for function, arguments, slot in steps:
                slots[slot] = function(*arguments(slots))
            return [slots[slot] for slot in results]

        return evaluate

    def _slot(self, formula: Expression) -> int:
        match formula:
            case Call("^", (base, 2.0 | 3.0 | 4.0 as power)):  # A product is ten times as quick.
                lower = base if power == 2.0 else Call("^", (base, power - 1))
                return self._slot(Call("*", (lower, base)))
            case Call(function, arguments):
                is_piecewise = function.startswith(PIECEWISE)
                used = [self._slot(part) for part in (function,) * is_piecewise + arguments]
                if (key := (function, *used)) not in self._slots:
                    varies = any(self._varies[slot] for slot in used)
                    take = operator.itemgetter(*used if used[1:] else [slice(used[0], used[0] + 1)])
                    step = (select if is_piecewise else _UFUNCS[function], take)
                    self._steps[varies].append((*step, self._add(key, None, varies)))
                return self._slots[key]
        if formula not in self._slots:
            is_name = isinstance(formula, str)
            slot = self._add(formula, None if is_name else np.array(formula), False)
            if isinstance(formula, str):
                self._fixed_names[formula] = slot
        return self._slots[formula]

    def _add(self, key: object, value: Array, varies: bool) -> int:
        self._slots[key] = len(self._start)
        self._start.append(value)
        self._varies.append(varies)
        return self._slots[key]
