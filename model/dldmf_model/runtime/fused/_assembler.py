"""Turning traced symbols into the machine's instructions."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby
from typing import Any

import numpy as np

from ...support import Array
from .._accelerator import UnsupportedError
from ._elementwise import OPERATIONS
from ._machine import OPCODES, SECTIONS, Machine
from ._symbols import Stage, Symbol

ONCE_SECTION, ROW_SECTION, TIME_SECTION, POINT_SECTION, BOTH_SECTION = range(SECTIONS)
_EXPANSIONS = ("expand", "expand_halves")


def _section(symbol: Symbol) -> int:
    if symbol.stage & Stage.POINT:
        return (
            POINT_SECTION
            if symbol.stage == Stage.POINT or symbol.operation in _EXPANSIONS
            else BOTH_SECTION
        )
    return (
        TIME_SECTION if symbol.stage & Stage.TIME else ROW_SECTION if symbol.stage else ONCE_SECTION
    )


def _needed(outputs: Iterable[Symbol]) -> list[Symbol]:
    found, waiting = set(), list(outputs)
    while waiting:
        if isinstance(symbol := waiting.pop(), Symbol) and symbol not in found:
            found.add(symbol)
            waiting += symbol.operands
    return sorted(found, key=lambda symbol: symbol.number)


class Assembler:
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
        if _section(user) == BOTH_SECTION and _section(value) in (ROW_SECTION, TIME_SECTION):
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
