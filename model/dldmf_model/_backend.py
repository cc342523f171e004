"""What runs a network, and the back end for a CPU."""

import os
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, Protocol

import numpy as np

from ._arrays import Array, Doubles, Singles
from ._checkpoint import GRAPH, STEP_GRAPH

_RESULT = "result"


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
        path: Singles | None = None,
    ) -> Singles:
        """`Network.forward`, into `out` if that is given."""

    def march(self, mu: Doubles, t: Doubles) -> Singles | None:
        """The `path` of stepped dynamics past every t, for several calls to share."""


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _open(graph: bytes) -> Any:
    # Telemetry is on by default, and only this switch comes early enough.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # One call's products are too small to share out, and idle threads would spin.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


def _open_with_tangents(
    files: Mapping[str, bytes], name: str, directions: tuple[tuple[str, ...], ...]
) -> Any:
    from ._forward_mode import push_forward  # Only derivatives need the onnx package.

    return _open(push_forward(files[name], directions))


class OnnxBackend:
    tile = 1024  # Keeps every layer's output in the core's own cache.

    def __init__(self, files: Mapping[str, bytes], threads: int | None = None) -> None:
        self.threads = threads or usable_cores()
        self._network = _open(files[GRAPH])
        self._names = [node.name for node in self._network.get_inputs()]
        notes = self._network.get_modelmeta().custom_metadata_map
        self.points_for_a_time = int(notes["points_for_a_time"])
        self.step_size: float | None = None
        if STEP_GRAPH in files:
            self._step = _open(files[STEP_GRAPH])
            self.step_size = float(self._step.get_modelmeta().custom_metadata_map["step_size"])
        self._pushed = lru_cache(8)(partial(_open_with_tangents, files))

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
        path: Singles | None = None,
    ) -> Singles:
        inputs = self._inputs(mu, t, features, initial, field)
        if self.step_size is not None:
            inputs["path"] = self.march(mu, t) if path is None else path
        if out is None:
            return self._network.run([_RESULT], inputs)[0]
        _run_into(self._network, inputs, [out])
        return out

    def march(self, mu: Doubles, t: Doubles) -> Singles | None:
        return None if self.step_size is None else self._paths(self._step, {"mu": mu}, t)[0]

    def run_with_tangents(
        self, arguments: tuple[Any, ...], tangents: list[dict[str, Array]], out: Sequence[Singles]
    ) -> None:
        """Fill `out` with u, and then with its change along each of the inputs' `tangents`."""
        from ._forward_mode import tangent_name

        inputs = self._inputs(*arguments)
        if self.step_size is not None:
            steered = [tangent for tangent in tangents if "mu" in tangent]
            step = self._pushed(STEP_GRAPH, (("mu", "offset"),) * len(steered))
            given = {tangent_name("mu", i): tangent["mu"] for i, tangent in enumerate(steered)}
            inputs["path"], *paths = self._paths(step, given | {"mu": inputs["mu"]}, inputs["t"])
            for tangent, path in zip(steered, paths, strict=True):
                tangent["path"] = path
        for direction, tangent in enumerate(tangents):
            inputs |= {tangent_name(name, direction): value for name, value in tangent.items()}
        _run_into(self._pushed(GRAPH, tuple(map(tuple, tangents))), inputs, out)

    def _inputs(
        self, mu: Doubles, t: Doubles, features: Sequence[Array], initial: Singles, field: int
    ) -> dict[str, Array]:
        values = (mu, t, *features, initial, np.array([field], np.int64))
        return dict(zip(self._names, values, strict=False))

    def _paths(self, step: Any, fixed: dict[str, Array], t: Doubles) -> list[Singles]:
        """Feed each of a step's outputs back to it, from zero, until it has passed every t."""
        assert self.step_size is not None
        carried = [node for node in step.get_inputs() if node.name not in fixed]
        nodes = [[np.zeros((len(fixed["mu"]), node.shape[1]), np.float32) for node in carried]]
        names = [node.name for node in carried]
        for _ in range(int(t.max() / self.step_size) + 2):
            nodes.append(step.run(None, fixed | dict(zip(names, nodes[-1], strict=True))))
        return [np.stack(path, axis=1) for path in zip(*nodes, strict=True)]


def _run_into(session: Any, inputs: dict[str, Array], outs: Sequence[Singles]) -> None:
    if not outs[0].flags.c_contiguous:
        for out, values in zip(outs, session.run(None, inputs), strict=True):
            out[...] = values
        return
    binding = session.io_binding()
    held = {name: np.ascontiguousarray(value) for name, value in inputs.items()}
    for name, value in held.items():
        binding.bind_cpu_input(name, value)
    for node, out in zip(session.get_outputs(), outs, strict=True):
        binding.bind_output(node.name, "cpu", 0, np.float32, out.shape, out.ctypes.data)
    session.run_with_iobinding(binding)
