"""What runs a network, and the back end for a CPU."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from ._arrays import Array, Doubles, Singles
from ._checkpoint import GRAPH, STEP_GRAPH


class Backend(Protocol):
    tile: int
    """How many (μ, t) pairs one call should take."""
    points_for_a_time: int
    """How many points weigh as much as one more of those pairs."""
    threads: int
    """How many calls are worth making at once."""
    step_size: float | None
    """Of stepped dynamics, whose cost grows with t."""

    def hold(self, features: Singles) -> Array:
        """One axis's features, wherever `run` wants them."""

    def run(
        self,
        mu: Doubles,
        t: Doubles,
        features: Sequence[Array],
        initial: Singles,
        field: int,
        out: Singles | None = None,
    ) -> Singles:
        """`Network.forward`, into `out` if that is given."""


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _session(graph: bytes) -> tuple[Any, Mapping[str, str]]:
    # Telemetry is on by default, and only this switch comes early enough.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # One call's products are too small to share out, and idle threads would spin.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    return session, session.get_modelmeta().custom_metadata_map


class OnnxBackend:
    tile = 1024  # Keeps every layer's output in the core's own cache.

    def __init__(self, files: Mapping[str, bytes], threads: int | None = None) -> None:
        self.threads = threads or usable_cores()
        self._network, notes = _session(files[GRAPH])
        self._names = [node.name for node in self._network.get_inputs()]
        self.points_for_a_time = int(notes["points_for_a_time"])
        self.step_size: float | None = None
        if STEP_GRAPH in files:
            self._step, notes = _session(files[STEP_GRAPH])
            self.step_size = float(notes["step_size"])

    def hold(self, features: Singles) -> Array:
        return features

    def run(
        self,
        mu: Doubles,
        t: Doubles,
        features: Sequence[Array],
        initial: Singles,
        field: int,
        out: Singles | None = None,
    ) -> Singles:
        values = [mu, t, *features, initial, np.array([field], np.int64)]
        if self.step_size is not None:
            values.append(self._path(mu, int(t.max() / self.step_size) + 2))
        inputs = dict(zip(self._names, values, strict=True))
        if out is None:
            return self._network.run(["result"], inputs)[0]
        if not out.flags.c_contiguous:
            out[...] = self._network.run(["result"], inputs)[0]
            return out
        binding = self._network.io_binding()
        held = {name: np.ascontiguousarray(value) for name, value in inputs.items()}
        for name, value in held.items():
            binding.bind_cpu_input(name, value)
        binding.bind_output("result", "cpu", 0, np.float32, out.shape, out.ctypes.data)
        self._network.run_with_iobinding(binding)
        return out

    def _path(self, mu: Doubles, steps: int) -> Singles:
        nodes = [np.zeros((len(mu), self._step.get_inputs()[1].shape[1]), np.float32)]
        for _ in range(steps):
            nodes += self._step.run(["result"], {"mu": mu, "offset": nodes[-1]})
        return np.stack(nodes, axis=1)
