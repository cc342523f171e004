"""A weak form's tapes as a list of operations on rows of one array, which a compiled loop runs.

The array has a row for each point and a column for each stage. The loop is the same for every
model, so no native code comes from a spec.
"""

import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from ...problem import (
    PIECEWISE,
    Expression,
    SignalFunction,
    Tape,
    calls,
    minus,
    names,
    times,
    without,
)
from ...spaces import Assembly, ElementSystem, JacobianEntry, name_on
from ...support import Doubles, Rows
from ._compiled import compiled
from ._system import ReducedSystem

_OPERATIONS = (
    *("+", "-", "*", "/", "copy", "spread", "where", "^", "min", "max", "sqrt", "abs", "sign"),
    *("exp", "log", "log10", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh"),
)
_ADD, _SUBTRACT, _MULTIPLY, _DIVIDE, _COPY, _SPREAD, _WHERE, _POWER, _MIN, _MAX = range(10)
_SQRT, _ABS, _SIGN, _EXP, _LOG, _LOG10, _SIN, _COS, _TAN, _ASIN, _ACOS, _ATAN = range(10, 22)
_SINH, _COSH = range(22, 24)


class Program:
    """What the fixed matrices leave of the equations: loads, and whatever is not linear.

    The array's rows begin with t, the signals, the `inputs`, and then the terms' values.
    """

    def __init__(self, system: ReducedSystem) -> None:
        assembly, terms, self._signals = system.assembly, system.terms, list(system.signals)
        left = {
            index: terms.on_side(rest, term.test.side)
            for index, term in enumerate(terms.terms)
            if (rest := _remainder(term.formula, terms.fixed_entries, index)) != 0.0
        }
        entries, used = terms.varying_entries, set().union(*map(names, left.values()))
        rows = dict(zip(terms.arguments[1:], system.input_parts, strict=True))
        rows = {name: part for name, part in rows.items() if name in used}
        self.inputs = np.vstack(
            [system.inputs[:0], *(system.inputs[part] for part in rows.values())]
        )
        self.first_rate = sum(
            _length(own) for own in rows.values() if own.start < system.first_rate
        )
        columns = [assembly.term_parts[index] for index in left]
        self.tests = np.hstack([system.tests[:, :0], *(system.tests[:, own] for own in columns)])

        self._rows = self.first_input = 1 + len(self._signals)
        self._arguments = {"t": slice(0, 1)} | {n: self._new(_length(p)) for n, p in rows.items()}
        first_term, self._fixed = self._rows, list[tuple[Tape, int, slice, int | None]]()
        targets = dict(zip(left, (self._new(_length(own)) for own in columns), strict=True))
        self.residual = self._lowered(list(left.values()), list(targets.values()), assembly)
        slopes = [self._new(_length(targets[entry.term])) for entry in entries]
        formulas = [terms.on_side(entry.formula, entry.trial.side) for entry in entries]
        self.slopes = self._lowered(formulas, slopes, assembly)
        self.entries = np.array(
            [
                (
                    own.start,
                    _length(own),
                    targets[entry.term].start - first_term,
                    self._arguments[name_on(entry.name, entry.trial.side)].start - self.first_input,
                )
                for entry, own in zip(entries, slopes, strict=True)
            ],
            np.intp,
        ).reshape(-1, 4)
        """For each varying entry: its first row, their count, its term's and its input's first."""

    def columns(self, system: ElementSystem) -> Float64[ndarray, "mu row"]:
        """The array's first values: whatever depends on neither u nor t."""
        found = np.zeros((len(system.mu), 1, self._rows))
        slots = {tape: tape.fixed_slots(system.fixed) for tape in {own[0] for own in self._fixed}}
        for tape, slot, rows, choice in self._fixed:
            found[..., rows] = slots[tape][slot] if choice is None else slots[tape][slot] == choice
        return found[:, 0]

    def _new(self, count: int) -> slice:
        self._rows += count
        return slice(self._rows - count, self._rows)

    def _lowered(
        self, formulas: Sequence[Expression], targets: Sequence[slice], assembly: Assembly
    ) -> Rows:
        """[operation, its code, its count of rows, its result's first, and its arguments']."""
        tape = Tape(formulas, list(self._arguments))
        places, operations = dict(enumerate(self._arguments.values())), list[tuple[int, ...]]()
        any_mu = np.ones((1, len(assembly.terms.spec.parameters)))
        with np.errstate(all="ignore"):
            fixed = tape.fixed_slots(ElementSystem(assembly, any_mu).fixed)

        def emit(name: str, result: slice, first: slice, second: slice | None = None) -> slice:
            rows = (result.start, first.start, (second or first).start)
            operations.append((_OPERATIONS.index(name), _length(result), *rows))
            return result

        def points(slot: int) -> int:
            return _length(places[slot]) if slot in places else (1, *np.shape(fixed[slot]))[-1]

        def rows_of(slot: int, count: int, choice: int | None = None) -> slice:
            if slot not in places:
                self._fixed.append((tape, slot, rows := self._new(count), choice))
                return rows
            is_short = points(slot) < count
            return emit("spread", self._new(count), places[slot]) if is_short else places[slot]

        for function, arguments, slot in tape.operations:
            if isinstance(function, SignalFunction):
                places[slot] = _moved(slice(1, 2), self._signals.index(function.name))
                continue
            count = max(map(points, arguments))
            result = self._new(count)
            if function.startswith(PIECEWISE):
                for choice, piece in enumerate(arguments[1:]):
                    emit(
                        "where", result, rows_of(piece, count), rows_of(arguments[0], count, choice)
                    )
            else:
                emit(function, result, *[rows_of(own, count) for own in arguments])
            places[slot] = result
        for slot, target in zip(tape.results, targets, strict=True):
            emit("copy", target, rows_of(slot, _length(target)))
        return np.array(operations, np.intp).reshape(-1, 5)


def _remainder(formula: Expression, fixed: Sequence[JacobianEntry], term: int) -> Expression:
    for entry in (own for own in fixed if own.term == term):
        # A switch has no slope, so the entry says nothing of it.
        if any(part.function == "sign" and entry.name in names(part) for part in calls(formula)):
            formula = minus(formula, times(entry.formula, entry.name))
        else:
            formula = without(formula, entry.name)
    return formula


def _length(rows: slice) -> int:
    return rows.stop - rows.start


def _moved(rows: slice, by: int) -> slice:
    return slice(rows.start + by, rows.stop + by)


@compiled
def run_program(operations: Rows, flat: Doubles, stages: int) -> None:
    """`flat` is the array, row after row."""
    for index in range(len(operations)):
        code, count = operations[index, 0], np.uintp(operations[index, 1] * stages)
        # Unsigned indices cannot count from the end, which lets the loops use vectors.
        to = np.uintp(operations[index, 2] * stages)
        a, b = np.uintp(operations[index, 3] * stages), np.uintp(operations[index, 4] * stages)
        if code == _ADD:
            for i in range(count):
                flat[to + i] = flat[a + i] + flat[b + i]
        elif code == _SUBTRACT:
            for i in range(count):
                flat[to + i] = flat[a + i] - flat[b + i]
        elif code == _MULTIPLY:
            for i in range(count):
                flat[to + i] = flat[a + i] * flat[b + i]
        elif code == _DIVIDE:
            for i in range(count):
                flat[to + i] = flat[a + i] / flat[b + i]
        elif code == _COPY:
            for i in range(count):
                flat[to + i] = flat[a + i]
        elif code == _WHERE:
            for i in range(count):
                flat[to + i] = flat[a + i] if flat[b + i] else flat[to + i]
        elif code == _ABS:
            for i in range(count):
                flat[to + i] = abs(flat[a + i])
        elif code == _SPREAD:
            for i in range(count):
                flat[to + i] = flat[a + i % np.uintp(stages)]
        else:
            for i in range(count):
                flat[to + i] = _function(code, flat[a + i], flat[b + i])


@compiled
def _function(code: int, a: float, b: float) -> float:
    if code == _POWER:
        return a**b
    if code == _MIN:
        return np.minimum(a, b)
    if code == _MAX:
        return np.maximum(a, b)
    if code == _SIGN:
        return np.sign(a)
    if code == _SQRT:
        return math.sqrt(a)
    if code == _EXP:
        return math.exp(a)
    if code == _LOG:
        return math.log(a)
    if code == _LOG10:
        return math.log10(a)
    if code == _SIN:
        return math.sin(a)
    if code == _COS:
        return math.cos(a)
    if code == _TAN:
        return math.tan(a)
    if code == _ASIN:
        return math.asin(a)
    if code == _ACOS:
        return math.acos(a)
    if code == _ATAN:
        return math.atan(a)
    if code == _SINH:
        return math.sinh(a)
    if code == _COSH:
        return math.cosh(a)
    return math.tanh(a)
