"""Tracing a network's ONNX graph."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ...support import Array, Singles, empty_aligned
from .._accelerator import UnsupportedError
from . import _symbols as symbols
from ._layout import ANY, POINT, ROW, TIME, Layout
from ._operators import ONNX_OPERATORS
from ._program import Program, Runner, has_alternating_halves, require_agreement

# What each axis of the graph's inputs runs with, or its length.
_GRID: dict[str | int, str | int] = {"block": 1, "time": TIME, "x": POINT}
_SCATTERED: dict[str | int, str | int] = {"block": TIME, "time": 1, "x": 1}
# The lengths at which a trace is proved. They leave a part of a vector over along each axis.
_PROBE = {ROW: 5, TIME: 7, POINT: 134, ANY: 6}


class _Alternating(np.ndarray[Any, Any]):
    """Marks features that are known to have alternating halves."""


def mark_symmetry(features: Singles) -> Singles:
    """The same features, marked with what is worth finding out only once for a grid."""
    held = empty_aligned(features.shape)
    held[...] = features
    return held.view(_Alternating) if has_alternating_halves(held) else held


class FusedGraph:
    """A network on a line, or one step of its dynamics.

    It is traced when first run, and again for each other field and layout of points.

    Args:
        shapes: For each input, the name of each axis that varies and the size of each other.
        example: Gives ordinary values for an input, from its name and its shape.
        reference: Runs the graph in onnxruntime, which each trace must agree with on those values.
    """

    def __init__(
        self,
        graph: onnx.GraphProto,
        shapes: Mapping[str, list[str | int]],
        example: Callable[[str, list[int]], Array],
        reference: Callable[[Sequence[Array]], Sequence[Singles]],
    ) -> None:
        self._graph, self._shapes = graph, shapes
        self._example, self._reference = example, reference
        self._is_step = len(graph.output[0].type.tensor_type.shape.dim) == 2
        # Where features alternate, their slopes need not.
        self._has_slopes = any(name.startswith("x'") for name in shapes)
        self._programs: dict[tuple[int, bool, bool], Program] = {}

    def run(self, inputs: Sequence[Array], outs: Sequence[Singles] | None) -> Sequence[Singles]:
        """A network's inputs start with mu, t, x, initial and field."""
        arrays = [*map(np.ascontiguousarray, inputs)]
        rows, blocks, times, points, field = len(arrays[0]), 1, 1, 0, 0
        if not self._is_step:
            (blocks, times), points, field = arrays[1].shape, arrays[2].shape[2], arrays[4].item()
        outs = outs or [np.empty((rows, blocks, times, points), np.float32)]
        may_alternate = points > 1 and not self._has_slopes
        key = (field, blocks > 1, may_alternate and type(inputs[2]) is _Alternating)
        if (program := self._programs.get(key)) is None:
            program = self._programs[key] = self._trace(arrays, outs[0].shape[1], *key)
        program((*arrays, *outs), rows, blocks * times, points if blocks == 1 else 0)
        return outs

    def _trace(
        self, arrays: list[Array], width: int, field: int, is_scattered: bool, alternate: bool
    ) -> Program:
        roles: dict[str | int, str | int] = {"mu": ROW, "node": ANY}
        roles |= _SCATTERED if is_scattered else _GRID
        layouts = [
            Layout(array.dtype, tuple(roles.get(axis, axis) for axis in axes))
            for axes, array in zip(self._shapes.values(), arrays, strict=True)
        ]
        axes = (ROW, width) if self._is_step else (ROW, roles["block"], roles["time"], roles["x"])
        if any(
            isinstance(axis, str) and axis not in _PROBE for own in layouts for axis in own.axes
        ):
            raise UnsupportedError("an input has an axis of unknown meaning")
        values = {t.name: numpy_helper.to_array(t) for t in self._graph.initializer}
        for index, (name, layout) in enumerate(zip(self._shapes, layouts, strict=True)):
            if name == "field":
                values[name] = arrays[index]
            elif layout.axes[:2] == (ROW, ANY) and layout.dtype == np.float32:
                values[name] = symbols.table(index, arrays[index])
            else:
                values[name] = symbols.argument(index, layout)
        output = Layout(np.dtype(np.float32), axes)
        prove = partial(self._prove, layouts, output, field, alternate)
        return Program(layouts, self._evaluate(values), output, prove, alternate)

    def _evaluate(self, values: dict[str, Array]) -> list[Array]:
        for node in self._graph.node:
            options = {a.name: helper.get_attribute_value(a) for a in node.attribute}
            try:
                found = ONNX_OPERATORS[node.op_type](*map(values.get, node.input), **options)
            except (LookupError, TypeError, ValueError) as error:
                raise UnsupportedError(f"it lacks {node.op_type} in this form") from error
            parts = found if isinstance(found, tuple) else (found,)
            values.update(zip(node.output, map(np.asarray, parts), strict=True))
        return [values[value.name] for value in self._graph.output]

    def _prove(
        self, layouts: list[Layout], output: Layout, field: int, alternate: bool, run: Runner
    ) -> None:
        def shape(layout: Layout) -> list[int]:
            return [axis if isinstance(axis, int) else _PROBE[axis] for axis in layout.axes]

        inputs = {
            name: self._example(name, shape(layout)).astype(layout.dtype)
            for name, layout in zip(self._shapes, layouts, strict=True)
        }
        if not self._is_step:
            inputs["field"][:] = field
        if alternate:
            first, second = np.split(inputs["x"], 2, axis=2)
            second[:] = first * np.resize([1, -1], first.shape[1])[:, None]
        expected = self._reference([*inputs.values()])
        found = [np.empty(shape(output), np.float32) for _ in expected]
        counts = [_PROBE[role] if role in output.axes else 0 for role in (ROW, TIME, POINT)]
        run((*inputs.values(), *found), counts[0], max(counts[1], 1), counts[2])
        require_agreement(found, expected, "onnxruntime")
