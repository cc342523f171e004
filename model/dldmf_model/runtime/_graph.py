"""An exported graph, ready to run: fused where that can be done, and else in onnxruntime."""

import os
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import Any, TypeAlias

import numpy as np
import onnx

from ..support import Array, Doubles, Singles
from ._accelerator import UnsupportedError, can_fuse, report_unfused
from ._forward_mode import push_forward

Example: TypeAlias = Callable[[str, list[int]], Doubles]


class Graph:
    """One ONNX graph.

    Args:
        example: Gives ordinary values for an input, from its name and its shape, on which the
            fused kernel proves itself. With None, onnxruntime always runs the graph.
    """

    def __init__(self, content: bytes, example: Example | None) -> None:
        self._content, model = content, onnx.load_from_string(content)
        self.notes = {note.key: note.value for note in model.metadata_props}
        self.shapes: dict[str, list[Any]] = {
            value.name: [d.dim_param or d.dim_value for d in value.type.tensor_type.shape.dim]
            for value in model.graph.input
        }
        """For each input, the name of each axis that varies and the size of each other."""
        self.names, self._fused = list(self.shapes), None
        if example is not None and can_fuse():
            from .fused import FusedGraph

            self._fused = FusedGraph(model.graph, self.shapes, example, self._run_in_onnxruntime)
        self.with_tangents = lru_cache(8)(
            lambda along: Graph(push_forward(content, along), example)
        )
        _ = self._session  # Now, and not during the first request.

    @property
    def is_fused(self) -> bool:
        return self._fused is not None

    def run(self, inputs: Sequence[Array], outs: Sequence[Singles] | None) -> Sequence[Singles]:
        """Inputs come in the order of `names`. The results go into `outs`, if given."""
        if (fused := self._fused) is not None:
            try:
                return fused.run(inputs, outs)
            except UnsupportedError as error:
                self._fused = None
                report_unfused("a network", "onnxruntime", error)
        return self._run_in_onnxruntime(inputs, outs)

    def _run_in_onnxruntime(
        self, inputs: Sequence[Array], outs: Sequence[Singles] | None = None
    ) -> Sequence[Singles]:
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


def _run_into(session: Any, inputs: dict[str, Array], outs: Sequence[Singles]) -> None:
    binding = session.io_binding()
    held = {name: np.ascontiguousarray(value) for name, value in inputs.items()}
    for name, value in held.items():
        binding.bind_cpu_input(name, value)
    for node, out in zip(session.get_outputs(), outs, strict=True):
        binding.bind_output(node.name, "cpu", 0, np.float32, out.shape, out.ctypes.data)
    session.run_with_iobinding(binding)
