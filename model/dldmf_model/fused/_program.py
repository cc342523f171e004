"""Assembling traced symbols into a program for the machine, and running it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any

import numpy as np

from .._arrays import CACHE_LINE, Array
from ._elementwise import OPERATIONS
from ._machine import OPCODES, SECTIONS, Machine, machine
from ._symbols import Stage, Symbol, UnsupportedError

_ONCE, _ROW, _TIME, _POINT, _BOTH = range(SECTIONS)
_ROUNDING_FOR_A_FEATURE = 5e-7
_EXPANSIONS = ("expand", "expand_halves")


def _section(symbol: Symbol) -> int:
    if symbol.stage & Stage.POINT:
        return _POINT if symbol.stage == Stage.POINT or symbol.operation in _EXPANSIONS else _BOTH
    return _TIME if symbol.stage & Stage.TIME else _ROW if symbol.stage else _ONCE


class Program:
    """Fills arrays [row, ...] with the `results`, which are arrays of symbols.

    The outputs follow the `arguments` traced ones, and their times run along `time_axis`. If the
    features `alternate`, as `has_alternating_halves` says, expansions take half the work.
    """

    def __init__(
        self, arguments: int, results: Sequence[Array], time_axis: int = 0, alternate: bool = False
    ) -> None:
        self._machine = machine()
        values = [value for result in results for value in result.flat]
        self._halves = alternate and all(v.operation == "expand" for v in values)
        outputs = [
            _output(symbol, (arguments + index, time_axis, column), self._halves)
            for index, result in enumerate(results)
            for column, symbol in enumerate(result.flat)
        ]
        assembler = _Assembler(self._machine, outputs)
        sections = assembler.sections
        ends = np.cumsum([SECTIONS + 1, *map(len, sections)])
        self._words = np.concatenate([4 * ends, *sections], dtype=np.int32)
        self._memory = assembler.memory + CACHE_LINE
        self._costs = len(sections[_ROW]), len(sections[_TIME])

    def __call__(self, arrays: Sequence[Array], rows: int, times: int = 1, points: int = 0) -> None:
        """Arguments must be C-contiguous, and of the types and fixed sizes that were traced."""
        shift = _rows_together(self._machine.lanes, self._costs, rows, times) if rows > 1 else 0
        everything = (self._words, np.empty(self._memory, np.uint8), *arrays)
        self._machine.run(everything, rows, times, points >> self._halves, shift)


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
def _rows_together(lanes: int, costs: tuple[int, int], rows: int, times: int) -> int:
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


def _needed(outputs: Iterable[Symbol]) -> list[Symbol]:
    found, waiting = set(), list(outputs)
    while waiting:
        if isinstance(symbol := waiting.pop(), Symbol) and symbol not in found:
            found.add(symbol)
            waiting += symbol.operands
    return sorted(found, key=lambda symbol: symbol.number)


class _Assembler:
    """A slot is used again as soon as its value is spent, so that memory stays in the cache."""

    def __init__(self, machine: Machine, outputs: list[Symbol]) -> None:
        self._lanes, self._block = machine.lanes, machine.block
        self._units: dict[Symbol, list[Symbol]] = defaultdict(list)
        self._made: dict[object, Symbol] = {}
        self._steps: list[list[tuple[Symbol, list[Symbol]]]] = [[] for _ in range(SECTIONS)]
        for symbol in _needed(outputs):
            if symbol.operation == "unit":
                self._units[symbol.operands[0]].append(symbol)
            else:
                operands = [self._operand(symbol, value) for value in symbol.operands]
                self._steps[_section(symbol)].append((symbol, operands))

        self.memory = 0
        self._slots: dict[Symbol, int] = {}
        self._free: dict[int, list[int]] = {4: [], 8: []}
        self._last_use = {v: user for steps in self._steps for user, used in steps for v in used}
        self.sections = [self._assemble(steps) for steps in self._steps]

    def _operand(self, user: Symbol, value: Any) -> Symbol:
        """Constants need slots too, and a value for a row or time must be spread over points."""
        if not isinstance(value, Symbol):
            size = max((v.size for v in user.operands if isinstance(v, Symbol)), default=8)
            return self._once((size, value), Symbol("constant", (), size, Stage.ONCE, value))
        if value.operation in ("expand", "table"):
            raise UnsupportedError(f"arithmetic on the result of {value.operation}")
        if _section(user) == _BOTH and _section(value) in (_ROW, _TIME):
            return self._once(value, Symbol("spread", (value,), value.size, user.stage))
        return value

    def _once(self, key: object, symbol: Symbol) -> Symbol:
        if key not in self._made:
            self._made[key] = symbol
            self._steps[_section(symbol)].append((symbol, list(symbol.operands)))
        return self._made[key]

    def _assemble(self, steps: list[tuple[Symbol, list[Symbol]]]) -> Array:
        encoded = []
        for symbol, operands in steps:
            encoded += self._encode(symbol, operands)
            for value in dict.fromkeys(operands):
                # What an outer section made must last through every turn of the inner loops.
                if self._last_use[value] is symbol and _section(value) == _section(symbol):
                    self._free[value.size].append(self._slots[value])
        words: list[int] = []
        for opcode, group in groupby(encoded, key=lambda pair: pair[0]):
            if opcode not in OPCODES:
                raise UnsupportedError(f"the instruction {opcode}")
            sets = [operands for _, operands in group]
            words += [OPCODES.index(opcode), len(sets), *(word for s in sets for word in s)]
        return np.array(words, np.int32)

    def _allocate(self, symbol: Symbol) -> int:
        if not (free := self._free[symbol.size]):
            free.append(self.memory)
            self.memory += symbol.size * self._lanes
        self._slots[symbol] = free.pop()
        return self._slots[symbol]

    def _encode(
        self, symbol: Symbol, operands: list[Symbol]
    ) -> list[tuple[tuple[str, int], list[int]]]:
        name, size, detail = symbol.operation, symbol.size, symbol.detail
        slots = [self._slots[value] for value in operands]
        if name == "layer":
            return [((name, size), words) for words in self._layer(symbol, slots)]
        if name in _EXPANSIONS:
            words = [*detail, *slots]
        elif name in ("store", "store_panel"):
            words = [*slots, *detail]
        else:
            words = [self._allocate(symbol), *slots]
            if name in OPERATIONS:
                size = operands[0].size
            elif name == "constant":
                words += np.array([detail], f"f{size}").view(np.int32).tolist()
            elif name == "load" and symbol.stage == Stage.POINT:
                name, words = "load_panel", [*words, *detail]
            elif name == "load":
                words += [int(symbol.stage == Stage.TIME), *detail]
            else:
                words += detail or ()
        return [((name, size), words)]

    def _layer(self, layer: Symbol, slots: list[int]) -> Iterable[list[int]]:
        units = self._units[layer]
        for first in range(0, len(units), self._block):
            # A short block is filled up with its last unit.
            block = [units[min(first + i, len(units) - 1)] for i in range(self._block)]
            weights = layer.detail[:, [unit.detail for unit in block]].astype(f"f{layer.size}")
            targets = {unit: self._allocate(unit) for unit in dict.fromkeys(block)}
            bits = np.ascontiguousarray(weights).view(np.int32).ravel().tolist()
            yield [len(slots), *slots, *bits, *(targets[unit] for unit in block)]
