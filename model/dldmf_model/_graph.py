"""An exported graph, ready to run: fused where that can be done, and else in onnxruntime."""

import os
from collections.abc import Sequence
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
import onnx

from ._arrays import Array, Singles
from ._forward_mode import push_forward
from .fused import FusedGraph, UnsupportedError

Directions = tuple[tuple[str, ...], ...]


class Graph:
    """`shapes` has the name of each axis that varies, and the size of each that does not."""

    def __init__(self, content: bytes, may_fuse: bool = True) -> None:
        self._content, model = content, onnx.load_from_string(content)
        self.notes = {note.key: note.value for note in model.metadata_props}
        self.shapes: dict[str, list[Any]] = {
            value.name: [d.dim_param or d.dim_value for d in value.type.tensor_type.shape.dim]
            for value in model.graph.input
        }
        self.names = list(self.shapes)
        # On a plane the time goes on large products, which need no fusing.
        self.is_fused = may_fuse and "y" not in self.shapes
        self._fused = FusedGraph(model.graph, list(self.shapes.values()))
        self.pushed = lru_cache(8)(partial(_with_tangents, content, self.is_fused))
        if not self.is_fused:
            _ = self._session  # Now, and not during the first request.

    def run(self, inputs: Sequence[Array], outs: Sequence[Singles] | None) -> Sequence[Singles]:
        """Inputs come in the order of `names`. The results go into `outs`, if given."""
        if self.is_fused:
            try:
                return self._fused.run(inputs, outs)
            except UnsupportedError:
                self.is_fused = False
        given = dict(zip(self.names, inputs, strict=True))
        if outs is None:
            return self._session.run(None, given)
        if outs[0].flags.c_contiguous:
            _run_into(self._session, given, outs)
        else:
            for out, values in zip(outs, self._session.run(None, given), strict=True):
                out[...] = values
        return outs

    @cached_property
    def _session(self) -> Any:
        # Telemetry is on by default, and only this switch comes early enough.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        options = onnxruntime.SessionOptions()
        # One call's products are too small to share out, and idle threads would spin.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        return onnxruntime.InferenceSession(self._content, options, ["CPUExecutionProvider"])


def _with_tangents(content: bytes, may_fuse: bool, directions: Directions) -> Graph:
    return Graph(push_forward(content, directions), may_fuse)


def _run_into(session: Any, inputs: dict[str, Array], outs: Sequence[Singles]) -> None:
    binding = session.io_binding()
    held = {name: np.ascontiguousarray(value) for name, value in inputs.items()}
    for name, value in held.items():
        binding.bind_cpu_input(name, value)
    for node, out in zip(session.get_outputs(), outs, strict=True):
        binding.bind_output(node.name, "cpu", 0, np.float32, out.shape, out.ctypes.data)
    session.run_with_iobinding(binding)
