"""A vector machine for traced programs, built by LLVM for this CPU once in each process.

A *slot* of its memory holds one symbol's value in each of its *lanes*. The lanes are a few rows (μ)
by a few times, or else a *panel* of points. A program is int32 words: where each of its five
sections starts, and then instructions, each an opcode, a count, and that many sets of operands.

    the section of constants
    for each group of rows:            the row section
        for each step of times:        the time section
            for each panel of points:  the point section
                for each lane:         the section that needs both a row or time and a point
"""

import ctypes
import sys
from collections.abc import Callable
from functools import cache, partial
from threading import Lock

import numpy as np
from llvmlite import binding, ir

from ...support import CACHE_LINE
from ._elementwise import OPERATIONS
from ._native import DOUBLE, FLOAT, INT, INT32, Code, Term, Variable, build, host_features

SECTIONS = 5
OPCODES = [
    *((name, size) for name, operation in OPERATIONS.items() for size in operation.sizes),
    *((name, size) for name in ("constant", "load", "layer", "store") for size in (4, 8)),
    *((name, 4) for name in ("look_up", "spread", "load_panel", "store_panel")),
    *((name, 4) for name in ("expand", "expand_halves")),
]

_FLOATS = {4: FLOAT, 8: DOUBLE}
# The places of a tuple's items, and of an array's data, shape and strides, in CPython's and numpy's
# structs. Passing the same through their public attributes would add about 12 µs to a solve of 50.
# `obstacle` checks them.
_ITEMS, _DATA = tuple.__basicsize__, object.__basicsize__
_SHAPE, _STRIDES = _DATA + 16, _DATA + 24

_building = Lock()


class Machine:
    """`run(arrays, rows, times, points, shift)` takes 2^shift rows at a time.

    `arrays` is a tuple: the program, the memory, and then the program's own arrays.
    """

    def __init__(self, lanes: int, block: int) -> None:
        """A matrix product keeps `block` slots' worth of sums in registers."""
        self.lanes, self.block = lanes, block
        module = ir.Module()
        _Section(Code(module, "section", 8), lanes, block).write()
        _write_loops(Code(module, "run", 5), lanes)
        self._engine = build(module)
        signature = ctypes.CFUNCTYPE(None, ctypes.py_object, *[ctypes.c_int64] * 4)
        self.run = signature(self._engine.get_function_address("run"))


_build = cache(Machine)


def machine(is_wide: bool) -> Machine:
    """A wide one is quicker on long rows of many values, but slower on a few."""
    has_room = host_features().get("avx512f")
    with _building:
        return _build(*((16, 4) if not has_room else (64, 4) if is_wide else (32, 8)))


def obstacle() -> str | None:
    """Why the machine should not be used in this process, if there is a reason."""
    features = host_features()
    if not (features.get("avx2") and features.get("fma")):
        return "it is slower than onnxruntime on a CPU without AVX2"
    if not _has_known_structs():
        return "this Python or numpy lays out its objects in an unknown way"
    try:
        binding.check_jit_execution()
        machine(is_wide=False)
    except (OSError, RuntimeError) as error:
        return f"no native code can be built here ({error})"
    return None


def _has_known_structs() -> bool:
    def word(address: int) -> int:
        return ctypes.c_ssize_t.from_address(address).value

    held = (None, sample := np.empty((3, 5)))
    if sys.implementation.name != "cpython" or word(id(held) + _ITEMS + 8) != id(sample):
        return False
    tables = [word(id(sample) + offset) for offset in (_DATA, _SHAPE, _STRIDES)]
    return tables[0] == sample.ctypes.data and all(
        [word(table), word(table + 8)] == list(values)
        for table, values in zip(tables[1:], (sample.shape, sample.strides), strict=True)
    )


def _item(arrays: Term, index: Term | int) -> Term:
    return (arrays + _ITEMS + index * 8).load(INT)


def _data(array: Term) -> Term:
    return (array + _DATA).load(INT)


def _along(array: Term, table: int, axis: Term | int) -> Term:
    return ((array + table).load(INT) + axis * 8).load(INT)


def _write_loops(code: Code, lanes: int) -> None:
    arrays, rows, times, points, shift = code.arguments
    program, zero = _data(_item(arrays, 0)), rows.like(0)
    memory = (_data(_item(arrays, 1)) + (CACHE_LINE - 1)) & -CACHE_LINE
    starts = [
        program + (program + 4 * i).load(INT32).convert("sext", INT) for i in range(SECTIONS + 1)
    ]
    together, step = rows.like(1) << shift, rows.like(lanes) >> shift
    # Each lane's row, and then each lane's time. A lane past the end repeats the last.
    with code.builder.goto_entry_block():
        places = code.emit("alloca", INT, 2 * lanes).convert("ptrtoint", INT)

    def section(index: int, point: Term = zero, left: Term = zero, lane: Term = zero) -> None:
        bounds = starts[index : index + 2]
        code.call("section", ir.VoidType(), arrays, memory, places, *bounds, point, left, lane)

    section(0)
    with code.loop(rows, together) as row:
        with code.loop(lanes) as lane:
            (places + 8 * lane).store((row + (lane & (together - 1))).clip(None, rows - 1))
            (places + 8 * (lane + lanes)).store(zero)
        section(1)
        with code.loop(times, step) as time:
            with code.loop(lanes) as lane:
                (places + 8 * (lane + lanes)).store((time + (lane >> shift)).clip(None, times - 1))
            section(2)
            used = ((times - time) << shift).clip(None, lanes)
            with code.loop(points, lanes) as point:
                section(3, point, points - point, used)
                with code.loop(used.where(starts[4] < starts[5], 0)) as lane:
                    section(4, point, points - point, lane)
    code.builder.ret_void()


class _Section:
    """Writes the function that runs a section. Each instruction has the method of its name."""

    def __init__(self, code: Code, lanes: int, block: int) -> None:
        self._code, self._lanes, self._block = code, lanes, block
        self._arrays, self._memory, self._places, start, self._end, *rest = code.arguments
        # In the point section, `lane` is how many lanes are in use.
        self._point, self._points_left, self._lane = rest
        self._next = Variable(start)
        self._vector = ir.VectorType(FLOAT, lanes)
        numbers = code.constant(ir.VectorType(INT32, lanes), [INT32(i) for i in range(lanes)])
        left = self._points_left.clip(None, lanes).convert("trunc", INT32)
        self._mask = numbers < left.spread(lanes)

    def write(self) -> None:
        code, builder, new_block = (
            self._code,
            self._code.builder,
            self._code.function.append_basic_block,
        )
        code.continue_in(head := new_block())
        with code.when(self._next.get() < self._end):
            opcode, count = self._word(), self._word()
            switch = builder.switch(opcode.value, head)
            for index, (name, size) in enumerate(OPCODES):
                switch.add_case(index, case := new_block())
                builder.position_at_end(case)
                instruction = getattr(self, name, None) or partial(self._elementwise, name)
                with code.loop(count):
                    instruction(size)
                builder.branch(head)
        builder.ret_void()

    def _skip(self, words: Term | int) -> Term:
        """The address of the next words."""
        self._next.set((start := self._next.get()) + 4 * words)
        return start

    def _word(self, at: Term | None = None) -> Term:
        return (at or self._skip(1)).load(INT32).convert("sext", INT)

    def _slot(self, at: Term | None = None) -> Term:
        return self._memory + self._word(at)

    def _array(self) -> Term:
        return _item(self._arrays, self._word() + 2)

    def _place(self, lane: Term, is_time: Term | int) -> Term:
        return (self._places + 8 * (lane + is_time * self._lanes)).load(INT)

    def _start_of(self, array: Term, time_axis: Term, lane: Term) -> Term:
        """Where a lane's values go."""
        by_row = self._place(lane, 0) * _along(array, _STRIDES, 0)
        return _data(array) + by_row + self._place(lane, 1) * _along(array, _STRIDES, time_axis)

    def _sums(
        self, size: int, terms: Term, slots: Term, factors: Callable[[Term], Term]
    ) -> list[Term]:
        """For each i in a block, Σₖ slots[k] · factors(k)[i]."""
        kind = ir.VectorType(_FLOATS[size], self._lanes)
        sums = [Variable(self._code.constant(kind, 0)) for _ in range(self._block)]
        with self._code.loop(terms) as k:
            vector, scalars = self._slot(slots + 4 * k).load(kind), factors(k)
            for i, total in enumerate(sums):
                factor = (scalars + size * i).load(kind.element).spread(self._lanes)
                total.set(vector * factor + total.get())
        return [total.get() for total in sums]

    def _elementwise(self, name: str, size: int) -> None:
        operation, kind = OPERATIONS[name], ir.VectorType(_FLOATS[size], self._lanes)
        target = self._slot()
        target.store(operation.write(*(self._slot().load(kind) for _ in range(operation.arity))))

    def constant(self, size: int) -> None:
        self._slot().store(self._skip(size // 4).load(_FLOATS[size]).spread(self._lanes))

    def load(self, size: int) -> None:
        """An array that is too short, as one of length 1 is, repeats its last entry."""
        target, is_time, array, axis = self._slot(), self._word(), self._array(), self._word()
        start, last = _data(array) + size * self._word(), _along(array, _SHAPE, axis) - 1
        stride = _along(array, _STRIDES, axis)
        with self._code.loop(self._lanes) as lane:
            source = start + stride * self._place(lane, is_time).clip(None, last)
            (target + size * lane).store(source.load(_FLOATS[size]))

    def look_up(self, _: int) -> None:
        target, entries, array = self._slot(), self._slot(), self._array()
        start = _data(array) + 4 * self._word()
        last = (_along(array, _SHAPE, 1) - 1).convert("sitofp", DOUBLE)
        row_stride, stride = (_along(array, _STRIDES, axis) for axis in (0, 1))
        with self._code.loop(self._lanes) as lane:
            entry = (entries + 8 * lane).load(DOUBLE)
            entry = entry.where(entry > 0, 0).clip(None, last).convert("fptosi", INT)
            source = start + row_stride * self._place(lane, 0) + stride * entry
            (target + 4 * lane).store(source.load(FLOAT))

    def spread(self, _: int) -> None:
        self._slot().store((self._slot() + 4 * self._lane).load(FLOAT).spread(self._lanes))

    def load_panel(self, _: int) -> None:
        """From an array [..., column, point]."""
        target, array, axis = self._slot(), self._array(), self._word()
        source = _data(array) + 4 * (self._word() * _along(array, _SHAPE, axis) + self._point)
        target.store(source.load(self._vector, self._mask))

    def layer(self, size: int) -> None:
        """A block of a layer's units: their inputs, their weights [input, unit], their slots."""
        terms = self._word()
        slots, weights = self._skip(terms), self._skip(terms * (size * self._block // 4))
        for total in self._sums(size, terms, slots, lambda k: weights + k * (size * self._block)):
            self._slot().store(total)

    def store(self, size: int) -> None:
        source, array, axis, column = self._slot(), self._array(), self._word(), self._word()
        with self._code.loop(self._lanes) as lane:
            value = (source + size * lane).load(_FLOATS[size])
            (self._start_of(array, axis, lane) + size * column).store(value)

    def store_panel(self, _: int) -> None:
        values = self._slot().load(self._vector)
        start = self._start_of(self._array(), self._word(), self._lane)
        (start + 4 * self._point).store(values, self._mask)

    def expand(self, _: int) -> None:
        """Store Σₖ coefficients[k] · features[k], for every lane's coefficients at every point."""
        self._expand(1, lambda total: [total])

    def expand_halves(self, _: int) -> None:
        """The same for twice the points, where the second sum changes its sign after halfway."""
        self._expand(2, lambda even, odd: [even + odd, even - odd])

    def _expand(self, count: int, combine: Callable[..., list[Term]]) -> None:
        array, axis, terms = self._array(), self._word(), self._word()
        parts = [(self._skip(terms), self._skip(terms)) for _ in range(count)]
        half = 4 * (self._point + self._points_left)
        with self._code.loop(self._lane, self._block) as first:

            def sums(coefficients: Term, features: Term) -> list[Term]:
                return self._sums(
                    4, terms, features, lambda k: self._slot(coefficients + 4 * k) + 4 * first
                )

            by_lane = list(zip(*(sums(*part) for part in parts), strict=True))
            starts = [self._start_of(array, axis, first + i) for i in range(self._block)]
            for start, totals in zip(starts, by_lane, strict=True):
                for index, values in enumerate(combine(*totals)):
                    (target := start + 4 * self._point + index * half).store(values, self._mask)
                    # The CPU cannot foresee so many rows' next panels by itself.
                    for ahead in range(4 * self._lanes, 8 * self._lanes, CACHE_LINE):
                        (target + ahead).prefetch()
