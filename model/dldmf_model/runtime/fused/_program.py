"""A traced function, ready to run on the machine."""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache, partial
from typing import NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from ...support import CACHE_LINE, Array, Doubles
from .._accelerator import UnsupportedError
from . import _symbols as symbols
from ._assembler import ROW_SECTION, TIME_SECTION, Assembler
from ._layout import POINT, ROW, TIME, Layout, Signature
from ._machine import SECTIONS, Machine, machine
from ._symbols import Stage, Symbol

_ROUNDING_FOR_A_FEATURE = 5e-7
_LEAST_WIDE = (128, 1024)  # Points, and pairs of a row and a time.
# Of the largest value. The kernel's exp, tanh and sin differ from a library's by about 2e-7.
_AGREEMENT = 2e-4

_SIGNATURE = operator.attrgetter("shape", "strides", "dtype")

_Costs = tuple[int, int]
Runner: TypeAlias = Callable[[Sequence[Array], int, int, int], None]
"""As calling a `Program`."""


class _Assembled(NamedTuple):
    machine: Machine
    words: Array
    memory: int
    """In bytes."""
    costs: _Costs
    """Of a row and of a time."""


class Program:
    """Fills arrays with the `results`, which are arrays of symbols.

    Args:
        arguments: The layouts of the arrays that were traced.
        output: The layout of each result's array. Those arrays follow the arguments.
        prove: Runs the program on known inputs with each machine that it is assembled for, and
            raises `UnsupportedError` if the outcome is wrong.
        alternate: The features are as `has_alternating_halves` says, which halves the work.
    """

    def __init__(
        self,
        arguments: Sequence[Layout],
        results: Sequence[Array],
        output: Layout,
        prove: Callable[[Runner], None],
        alternate: bool = False,
    ) -> None:
        _check_results(results, output)
        values = [value for result in results for value in result.flat]
        self._halves = alternate and all(v.operation == "expand" for v in values)
        time_axis = output.axes.index(TIME) if TIME in output.axes else 0
        self._outputs = [
            _output(symbol, (len(arguments) + index, time_axis, column), self._halves)
            for index, result in enumerate(results)
            for column, symbol in enumerate(result.flat)
        ]
        self._layouts = [(layout, False) for layout in arguments] + [(output, True)] * len(results)
        self._prove, self._assembled = prove, cache(self._assemble)
        self._prepared = lru_cache(256)(self._prepare)
        self._assembled(False)  # Raises now, if it cannot be done.

    def __call__(
        self,
        arrays: Sequence[Array],
        rows: int,
        times: int = 1,
        points: int = 0,
        *,
        on: _Assembled | None = None,
    ) -> None:
        """Raises `UnsupportedError`, before it writes anything, unless every array fits."""
        signatures = map(_SIGNATURE, arrays)
        if on is None:
            on, shift = self._prepared(rows, times, points, *signatures)
        else:
            on, shift = self._prepare(rows, times, points, *signatures, on=on)
        memory = np.empty(on.memory, np.uint8)
        on.machine.run((on.words, memory, *arrays), rows, times, points >> self._halves, shift)

    def _prepare(
        self, rows: int, times: int, points: int, *arrays: Signature, on: _Assembled | None = None
    ) -> tuple[_Assembled, int]:
        """Check the arrays, and choose the machine and how many rows it takes at once."""
        if len(arrays) != len(self._layouts) or points % (1 + self._halves):
            raise UnsupportedError("other arrays than it was traced for")
        for array, (layout, is_output) in zip(arrays, self._layouts, strict=True):
            layout.check(array, {ROW: rows, TIME: times, POINT: points}, is_output=is_output)
        is_wide = points >> self._halves >= _LEAST_WIDE[0] and rows * times >= _LEAST_WIDE[1]
        on = on or self._assembled(is_wide)
        return on, _rows_together(on.machine.lanes, on.costs, rows, times) if rows > 1 else 0

    def _assemble(self, is_wide: bool) -> _Assembled:
        assembler = Assembler(target := machine(is_wide), self._outputs)
        sections = assembler.sections
        ends = np.cumsum([SECTIONS + 1, *map(len, sections)])
        words = np.concatenate([4 * ends, *sections], dtype=np.int32)
        costs = (len(sections[ROW_SECTION]), len(sections[TIME_SECTION]))
        assembled = _Assembled(target, words, assembler.memory + CACHE_LINE, costs)
        self._prove(partial(self, on=assembled))
        return assembled


class RowProgram:
    """A `RowFunction`'s function on the machine, which must give `expected` for the `examples`."""

    def __init__(
        self, function: Callable[..., Array], examples: Sequence[Array], expected: Doubles
    ) -> None:
        layouts = [Layout(example.dtype, (ROW, example.shape[1])) for example in examples]
        result = function(symbols, *(symbols.argument(*each) for each in enumerate(layouts)))
        self._columns = expected.shape[1]

        def prove(run: Runner) -> None:
            run((*examples, found := np.empty(expected.shape)), len(expected), 1, 0)
            require_agreement(found.T, expected.T, "numpy")

        self._program = Program(
            layouts, [result], Layout(expected.dtype, (ROW, self._columns)), prove
        )

    def __call__(self, *arrays: Array) -> Float64[ndarray, "row column"]:
        out = np.empty((len(arrays[0]), self._columns))
        self._program((*arrays, out), len(out))
        return out


def require_agreement(found: Iterable[Array], expected: Iterable[Array], reference: str) -> None:
    for own, right in zip(found, expected, strict=True):
        size = abs(right).max(where=np.isfinite(right), initial=0)
        if not np.allclose(own, right, rtol=0, atol=_AGREEMENT * size, equal_nan=True):
            raise UnsupportedError(f"it disagrees with {reference}")


def _check_results(results: Sequence[Array], output: Layout) -> None:
    """Each result must fill its place exactly."""
    width = math.prod(axis for axis in output.axes if isinstance(axis, int))
    varies = (Stage.TIME if TIME in output.axes else 0) | (
        Stage.POINT if POINT in output.axes else 0
    )
    for result in results:
        if result.size != width or not all(
            getattr(value, "size", 0) == output.dtype.itemsize
            and value.stage | Stage.ROW == varies | Stage.ROW
            for value in result.flat
        ):
            raise UnsupportedError("results of another shape or type")


def has_alternating_halves(features: Array) -> bool:
    """Whether the second half of the points repeats the first, with every other feature negated.

    Waves do so on an even grid over their period. `features` is [1, feature, point].
    """
    blocks, count, points = features.shape
    if blocks > 1 or count % 2 or points % 2:
        return False
    first, second = np.split(features[0], 2, axis=1)
    signs = np.resize(np.array([1, -1], np.float32), count)[:, None]
    return bool(abs(second - signs * first).max() <= _ROUNDING_FOR_A_FEATURE * count)


@lru_cache(256)
def _rows_together(lanes: int, costs: _Costs, rows: int, times: int) -> int:
    """The power of two that wastes least: on idle lanes, and on doing a row in several lanes."""

    def cost(shift: int) -> int:
        steps = math.ceil(times / (lanes >> shift))
        return math.ceil(rows / 2**shift) * (costs[0] + steps * costs[1])

    return min(range(lanes.bit_length()), key=cost)


def _output(value: Symbol, place: tuple[int, int, int], halves: bool) -> Symbol:
    if halves:
        even, odd = value.operands[::2], value.operands[1::2]
        return Symbol("expand_halves", (*even, *odd), 4, value.stage, (*place[:2], len(even) // 2))
    if value.operation == "expand":
        return Symbol(
            "expand", value.operands, 4, value.stage, (*place[:2], len(value.operands) // 2)
        )
    if value.stage & Stage.POINT:
        return Symbol("store_panel", (value,), value.size, value.stage, place[:2])
    return Symbol("store", (value,), value.size, value.stage, place)
