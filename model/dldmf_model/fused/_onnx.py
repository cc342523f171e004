"""Tracing a network's ONNX graph."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .._arrays import Array, Singles
from .._memory import empty_aligned
from . import _symbols as symbols
from ._program import Program, has_alternating_halves
from ._symbols import Stage, UnsupportedError, each, matmul


def _is_traced(x: Array) -> bool:
    return x.dtype == object


def _cast(x: Array, dtype: Any) -> Array:
    """A traced index stays a float, and so must be whole already."""
    if not _is_traced(x):
        return x.astype(dtype)
    is_whole = all(v.operation == "floor" if symbols.stage_of(v) else v % 1 == 0 for v in x.flat)
    if not (dtype in (np.float32, np.float64) or (dtype == np.int64 and is_whole)):
        raise UnsupportedError(f"a cast to {dtype}")
    return symbols.cast(x, dtype.itemsize)


def _cast_like(x: Array, like: Array) -> Array:
    """A constant takes its size from whatever it meets."""
    sizes = [value.size for value in like.flat if isinstance(value, symbols.Symbol)]
    return _cast(x, np.dtype(f"f{sizes[0]}")) if sizes and _is_traced(x) else x


def _clip(x: Array, low: Array = None, high: Array = None) -> Array:
    x = x if low is None else each("maximum", x, low)
    return x if high is None else each("maximum", x * -1, -high) * -1


def _gemm(a: Array, b: Array, c: Array = None, **given: float) -> Array:
    product = matmul(a.T if given.get("transA") else a, b.T if given.get("transB") else b)
    return product * given.get("alpha", 1) + (0 if c is None else c * given.get("beta", 1))


def _slice(x: Array, starts: Array, ends: Array, axes: Array, steps: Array = None) -> Array:
    index = [slice(None)] * x.ndim
    for i, axis in enumerate(axes):
        index[axis] = slice(starts[i], ends[i], 1 if steps is None else steps[i])
    return x[tuple(index)]


def _pad(x: Array, pads: Array, value: Array = None, *, mode: bytes = b"constant") -> Array:
    filling = 0.0 if value is None else value.item()
    return np.pad(x, pads.reshape(2, -1).T, mode.decode(), constant_values=filling)  # type: ignore[call-overload]


_ELEMENTWISE = "Abs Cos Equal Exp Floor Log Round Sigmoid Sin Sqrt Tanh"
_OPERATORS: dict[str, Callable[..., Any]] = {
    **{name: partial(each, name.lower()) for name in _ELEMENTWISE.split()},
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": lambda a, b: a // b if a.dtype.kind == "i" else each("divide", a, b),
    "Neg": lambda x: x * -1,
    "Reciprocal": partial(each, "divide", 1.0),
    "Clip": _clip,
    "Where": symbols.where,
    "MatMul": matmul,
    "Gemm": _gemm,
    "Cast": lambda x, to: _cast(x, helper.tensor_dtype_to_np_dtype(to)),
    "CastLike": _cast_like,
    "Constant": lambda value_float: value_float,
    "Identity": lambda x: x,
    "Shape": lambda x, start=0, end=None: np.array(x.shape[start:end], np.int64),
    "Reshape": lambda x, shape, allowzero=0: x.reshape(shape),
    "Expand": lambda x, shape: np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(shape))),
    "Squeeze": lambda x, axes=None: x.squeeze(axes if axes is None else tuple(axes)),
    "Unsqueeze": lambda x, axes: np.expand_dims(x, tuple(axes)),
    "Transpose": lambda x, perm: x.transpose(perm),
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "Split": lambda x, axis, num_outputs: tuple(np.split(x, num_outputs, axis)),
    "Slice": _slice,
    "Pad": _pad,
    "Gather": lambda x, index, axis=0: x.take(index, axis),
    "GatherElements": lambda x, index, axis: symbols.look_up(x, index),
}


class _Alternating(np.ndarray[Any, Any]):
    """Marks features that are known to have alternating halves."""


def examine(features: Singles) -> Singles:
    """The same features, marked with what is worth finding out only once for a grid."""
    held = empty_aligned(features.shape)
    held[...] = features
    return held.view(_Alternating) if has_alternating_halves(held) else held


class FusedGraph:
    """A network on a line, or one step of its dynamics. `shapes` are those of its inputs.

    It is traced when first run, and again for each other field and layout of points.
    """

    def __init__(self, graph: onnx.GraphProto, shapes: list[list[str | int]]) -> None:
        self._graph, self._shapes = graph, shapes
        self._is_step = len(graph.output[0].type.tensor_type.shape.dim) == 2
        self._programs: dict[tuple[int, bool, bool], Program] = {}

    def run(self, inputs: Sequence[Array], outs: Sequence[Singles] | None) -> Sequence[Singles]:
        """A network's inputs start with mu, t, x, initial and field."""
        arrays = [*map(np.ascontiguousarray, inputs)]
        rows, blocks, times, points, field = len(arrays[0]), 1, 1, 0, 0
        if not self._is_step:
            (blocks, times), points, field = arrays[1].shape, arrays[2].shape[2], arrays[4].item()
            if blocks > 1 and times * points > 1:
                raise UnsupportedError("several blocks that are more than points")
        outs = outs or [np.empty((rows, blocks, times, points), np.float32)]
        key = (field, blocks > 1, points > 1 and type(inputs[2]) is _Alternating)
        if (program := self._programs.get(key)) is None:
            program = self._programs[key] = self._trace(arrays, outs, *key[1:])
        program((*arrays, *outs), rows, blocks * times, points if blocks == 1 else 0)
        return outs

    def _trace(
        self, arrays: list[Array], outs: Sequence[Singles], is_scattered: bool, alternate: bool
    ) -> Program:
        graph = self._graph
        stages: dict[str | int, Stage] = {"mu": Stage.ROW}
        stages |= {"block": Stage.TIME} if is_scattered else {"time": Stage.TIME, "x": Stage.POINT}
        values = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        for index, (axes, array) in enumerate(zip(self._shapes, arrays, strict=True)):
            name, running = graph.input[index].name, [axis for axis in axes if axis in stages]
            if "node" in axes:
                values[name] = symbols.table(index, array)
            elif running:
                pairs = zip(axes, array.shape, strict=True)
                shape = [1 if isinstance(axis, str) else size for axis, size in pairs]
                stage, axis = stages[running[0]], axes.index(running[0])
                values[name] = symbols.argument(index, array.itemsize, stage, axis, shape)
            else:
                values[name] = array
        for node in graph.node:
            options = {a.name: helper.get_attribute_value(a) for a in node.attribute}
            try:
                found = _OPERATORS[node.op_type](*map(values.get, node.input), **options)
            except (LookupError, TypeError, ValueError) as error:
                raise UnsupportedError(f"{node.op_type} in this form") from error
            parts = found if isinstance(found, tuple) else (found,)
            values.update(zip(node.output, map(np.asarray, parts), strict=True))
        time_axis = 0 if self._is_step else 1 if is_scattered else 2
        results = [values[value.name] for value in graph.output]
        # The machine checks no bounds, so each result must fill its place exactly.
        width = outs[0].shape[1] if self._is_step else 1
        varies = 0 if self._is_step else Stage.TIME if is_scattered else Stage.TIME | Stage.POINT
        if [result.size for result in results] != [width] * len(outs) or not all(
            getattr(value, "size", 0) == 4 and symbols.stage_of(value) & varies == varies
            for result in results
            for value in result.flat
        ):
            raise UnsupportedError("results of another shape or type")
        return Program(len(arrays), results, time_axis, alternate)
