"""A traced function, ready to run on the machine."""

import math
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np

from .._arrays import Array
from .._memory import CACHE_LINE
from ._assembler import ROW, TIME, Assembler
from ._machine import SECTIONS, Machine, machine
from ._symbols import Stage, Symbol

_ROUNDING_FOR_A_FEATURE = 5e-7
_Costs = tuple[int, int]
_LEAST_WIDE = (128, 1024)  # Points, and pairs of a row and a time.


class Program:
    """Fills arrays [row, ...] with the `results`, which are arrays of symbols.

    The outputs follow the `arguments` traced ones, and their times run along `time_axis`. If the
    features `alternate`, as `has_alternating_halves` says, expansions take half the work.
    """

    def __init__(
        self, arguments: int, results: Sequence[Array], time_axis: int = 0, alternate: bool = False
    ) -> None:
        values = [value for result in results for value in result.flat]
        self._halves = alternate and all(v.operation == "expand" for v in values)
        outputs = [
            _output(symbol, (arguments + index, time_axis, column), self._halves)
            for index, result in enumerate(results)
            for column, symbol in enumerate(result.flat)
        ]
        self._assembled = cache(lambda is_wide: _assemble(machine(is_wide), outputs))
        self._assembled(False)  # Raises now, if it cannot be done.

    def __call__(self, arrays: Sequence[Array], rows: int, times: int = 1, points: int = 0) -> None:
        """Arguments must be C-contiguous, and of the types and fixed sizes that were traced."""
        points >>= self._halves
        is_wide = points >= _LEAST_WIDE[0] and rows * times >= _LEAST_WIDE[1]
        target, words, memory, costs = self._assembled(is_wide)
        shift = _rows_together(target.lanes, costs, rows, times) if rows > 1 else 0
        target.run((words, np.empty(memory, np.uint8), *arrays), rows, times, points, shift)


def _assemble(target: Machine, outputs: list[Symbol]) -> tuple[Machine, Array, int, _Costs]:
    """The machine, its program, the bytes of memory that needs, and a row's and a time's cost."""
    assembler = Assembler(target, outputs)
    sections = assembler.sections
    ends = np.cumsum([SECTIONS + 1, *map(len, sections)])
    words = np.concatenate([4 * ends, *sections], dtype=np.int32)
    return target, words, assembler.memory + CACHE_LINE, (len(sections[ROW]), len(sections[TIME]))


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
