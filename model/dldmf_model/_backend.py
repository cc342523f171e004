"""What runs a network, and the back end for a CPU."""

import os
from typing import Protocol

import numpy as np

from ._arrays import Array, Doubles, Singles
from ._basis import FourierBasis


class Backend(Protocol):
    tile: int
    """How many (μ, t) pairs one call should take."""

    def encode(self, x: Doubles) -> Array:
        """h_x for x [block, point], wherever `run` wants it."""

    def run(
        self, mu: Doubles, t: Doubles, features: Array, initial: Singles, field: int
    ) -> Singles:
        """`Network.forward`."""


class OnnxBackend:
    tile = 1024  # Keeps every layer's output in the core's own cache.

    def __init__(self, graph: bytes, basis: FourierBasis) -> None:
        # Telemetry is on by default, and only this switch comes early enough.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        options = onnxruntime.SessionOptions()
        # The products are too small to share out, and idle threads would spin.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self._basis = basis

    def encode(self, x: Doubles) -> Array:
        return self._basis.features(x, np.float32)

    def run(
        self, mu: Doubles, t: Doubles, features: Array, initial: Singles, field: int
    ) -> Singles:
        inputs = {"mu": mu, "t": t, "features": features, "initial": initial}
        return self._session.run(["u"], inputs | {"field": np.array([field], np.int64)})[0]
