"""Formulas as a flat list of numpy calls, for a solver that evaluates them thousands of times."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from ..support import Array
from ._expression import PIECEWISE, PRIMITIVES, Call, Expression, select
from ._series import SignalFunction, signal_key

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
        self.operations: list[tuple[str, list[int], int]] = []
        """Those that vary, in order: each one's function, its arguments' slots and its own."""
        self.results = [self._slot(formula) for formula in formulas]

    def fixed_slots(self, fixed: Mapping[str, Array]) -> list[Array]:
        """The value of each slot, or None for one that varies."""
        slots = self._start.copy()
        for name, slot in self._fixed_names.items():
            if isinstance(name, SignalFunction):
                slots[slot] = fixed.get(signal_key(name.name), name.series.at)
            else:
                slots[slot] = fixed[name]
        for function, arguments, slot in self._steps[False]:
            slots[slot] = function(*arguments(slots))
        return slots

    def bind(self, fixed: Mapping[str, Array]) -> Callable[..., list[Array]]:
        """The function from the varying names' values to those of the formulas.

        A function of t under a `signal_key` takes the place of that signal's own series.
        """
        bound, steps, results = self.fixed_slots(fixed), self._steps[True], self.results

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
                is_signal = isinstance(function, SignalFunction)
                is_looked_up = is_signal or function.startswith(PIECEWISE)
                used = [self._slot(part) for part in (function,) * is_looked_up + arguments]
                if (key := (function, *used)) not in self._slots:
                    varies = any(self._varies[slot] for slot in used)
                    take = operator.itemgetter(*used if used[1:] else [slice(used[0], used[0] + 1)])
                    apply = operator.call if is_signal else _UFUNCS.get(function, select)
                    self._steps[varies].append((apply, take, self._add(key, None, varies)))
                    if varies:
                        self.operations.append((function, used, self._slots[key]))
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
