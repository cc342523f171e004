"""Tracing: arrays of symbols, which note what is done to them.

They are numpy arrays of objects, so numpy does all the reshaping and broadcasting, and none of
that is left to do when the program runs. An entry is a `Symbol` or a plain constant. This module
also serves as their array API namespace.
"""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntFlag
from functools import partial, reduce
from itertools import count
from typing import Any, Literal

import numpy as np

from ...support import Array
from .._accelerator import UnsupportedError
from ._elementwise import OPERATIONS
from ._layout import POINT, ROW, TIME, Layout


class Stage(IntFlag):
    """What a value varies with, and so how often it is worked out."""

    ONCE = 0
    ROW = 1
    TIME = 2
    POINT = 4


_STAGES: dict[int | str, Stage] = {ROW: Stage.ROW, TIME: Stage.TIME, POINT: Stage.POINT}


@dataclass(eq=False, slots=True)
class Symbol:
    """A float of `size` bytes. Symbols are numbered as they are made, and so after operands."""

    operation: str
    operands: tuple[Any, ...]
    size: int
    stage: int
    detail: Any = None
    number: int = field(default_factory=count().__next__)

    def __add__(self, other: Any) -> Any:
        for product, rest in ((self, other), (other, self)):
            is_product = isinstance(product, Symbol) and product.operation == "multiply"
            if is_product and rest != 0 and not stage_of(rest) & ~product.stage:
                return apply("multiply_add", *product.operands, rest)
        return self if other == 0 else apply("add", self, other)

    def __mul__(self, other: Any) -> Any:
        return 0.0 if other == 0 else self if other == 1 else apply("multiply", self, other)

    def __sub__(self, other: Any) -> Any:
        return self if other == 0 else 0.0 if other is self else apply("subtract", self, other)

    def __rsub__(self, other: Any) -> Any:
        return apply("subtract", other, self)

    __radd__, __rmul__ = __add__, __mul__


def stage_of(*values: Any) -> int:
    return reduce(operator.or_, [value.stage for value in values if isinstance(value, Symbol)], 0)


def apply(name: str, *operands: Any) -> Any:
    sizes = {operand.size for operand in operands if isinstance(operand, Symbol)}
    if not sizes:
        return float(OPERATIONS[name].fold(*operands))
    if len(sizes) > 1 or (size := sizes.pop()) not in OPERATIONS[name].sizes:
        raise UnsupportedError(f"{name} in this precision")
    return Symbol(name, operands, {"narrow": 4, "widen": 8}.get(name, size), stage_of(*operands))


class Symbols(np.ndarray[Any, Any]):
    def __matmul__(self, other: Any) -> Any:
        return matmul(self, other)


def each(name: str, *arrays: Array) -> Array:
    """An elementwise operation, on arrays of symbols or of numbers."""
    if all(np.asarray(array).dtype != object for array in arrays):
        return OPERATIONS[name].fold(*arrays)
    return np.frompyfunc(partial(apply, name), len(arrays), 1)(*arrays)


exp, log, less = partial(each, "exp"), partial(each, "log"), partial(each, "less")


def tanh(x: Array) -> Array:
    """In float32, whatever x is in."""
    return each("tanh", cast(x, 4))


def concat(parts: Sequence[Array], axis: int) -> Array:
    joined = np.concatenate(parts, axis)
    return joined.view(Symbols) if joined.dtype == object else joined


def asinh(x: Array) -> Array:
    size = each("abs", x)
    positive = each("log", size + each("sqrt", size * size + 1))
    return where(less(x, 0), positive * -1, positive)


def max(x: Array, *, axis: Literal[-1], keepdims: Literal[True]) -> Array:
    return reduce(partial(each, "maximum"), np.split(x, x.shape[axis], axis=axis))


def astype(x: Array, dtype: type) -> Array:
    return cast(x, np.dtype(dtype).itemsize)


def where(holds: Array, a: Array, b: Array) -> Array:
    def choose(holds: Any, a: Any, b: Any) -> Any:
        return apply("where", holds, a, b) if isinstance(holds, Symbol) else a if holds else b

    return np.frompyfunc(choose, 3, 1)(holds, a, b)


def cast(x: Array, size: int) -> Array:
    def convert(value: Any) -> Any:
        is_done = isinstance(value, Symbol) and value.size == size
        return value if is_done else apply("narrow" if size == 4 else "widen", value)

    return np.frompyfunc(convert, 1, 1)(x)


def argument(index: int, layout: Layout) -> Array:
    """The program's array `index`, with a length of 1 on each axis that runs."""
    shape = [1 if isinstance(axis, str) else axis for axis in layout.axes]
    running = [place for place, axis in enumerate(layout.axes) if isinstance(axis, str)]
    if len(running) != 1 or layout.dtype not in (np.float32, np.float64):
        raise UnsupportedError(f"an input of {layout.dtype} {layout.axes}")
    (axis,), size = running, layout.dtype.itemsize
    stage = _STAGES[layout.axes[axis]]
    # The machine finds a column by its place within a row, a time or a list of points.
    is_placed = math.prod(shape[:axis]) == 1
    if not ((axis == len(shape) - 1 and size == 4) if stage == Stage.POINT else is_placed):
        raise UnsupportedError(f"an input with the axes {layout.axes}")
    symbols = [
        Symbol("load", (), size, int(stage), (index, axis, column))
        for column in range(math.prod(shape))
    ]
    return np.array(symbols, object).reshape(shape).view(Symbols)


def table(index: int, example: Array) -> Array:
    """An array [row, entry, column] of float32, which can only be read by `look_up`."""
    columns = [Symbol("table", (), 4, Stage.ROW, (index, i)) for i in range(example.shape[2])]
    return np.array([[columns]], object)


def look_up(columns: Array, entries: Array) -> Array:
    def one(column: Any, entry: Any) -> Symbol:
        if getattr(column, "operation", None) != "table" or stage_of(entry) & Stage.POINT:
            raise UnsupportedError("an index into anything but a table")
        return Symbol("look_up", (entry,), 4, stage_of(column, entry), column.detail)

    return np.frompyfunc(one, 2, 1)(columns, cast(entries, 8))


def matmul(a: Array, b: Array) -> Array:
    if a.dtype != object and b.dtype != object:
        return a @ b
    shape = np.broadcast_shapes(a.shape[:-1], (*b.shape[:-2], 1))
    rows = np.broadcast_to(a, (*shape, a.shape[-1]))
    matrices = np.broadcast_to(b, (*shape[:-1], *b.shape[-2:]))
    product = np.empty((*shape, b.shape[-1]), object)
    for place in np.ndindex(*shape):
        product[place] = _row_times(rows[place].astype(object), matrices[place[:-1]])
    return product.view(Symbols)


def _row_times(row: Array, matrix: Array) -> Array:
    sizes, stage = {value.size for value in row if isinstance(value, Symbol)}, stage_of(*row)
    if len(sizes) == 1 and matrix.dtype != object:
        layer = Symbol("layer", tuple(row), size := sizes.pop(), stage, matrix)
        return [Symbol("unit", (layer,), size, stage, column) for column in range(matrix.shape[1])]
    if sizes == {4} and not stage & Stage.POINT and stage_of(*matrix.flat) == Stage.POINT:
        return [Symbol("expand", (*row, *column), 4, stage | Stage.POINT) for column in matrix.T]
    return reduce(operator.add, row[:, None] * matrix)
