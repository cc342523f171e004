"""The back end for a CPU, which runs the exported ONNX graphs."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
from jaxtyping import Float, Float32, Float64
from numpy import ndarray

from ..problem import ParameterBox, Spec
from ..storage import GRAPH, STEP_GRAPH
from ..support import Array, Doubles, MuBatch, usable_cores
from ._forward_mode import tangent_name
from ._graph import Graph


def _inputs(
    mu: MuBatch,
    t: Float64[ndarray, "block time"],
    features: Sequence[Float[Array, "block feature _points"]],
    initial: Float32[ndarray, "mu field size"],
    field: int,
) -> list[Array]:
    """In the exported graph's order."""
    return [mu, t, *features, initial, np.array((field,), np.int64)]


class OnnxBackend:
    """Runs the exported graphs, and finds derivatives by differentiating them."""

    def __init__(self, spec: Spec, files: Mapping[str, bytes], threads: int | None = None) -> None:
        self.threads, self._spec = threads or usable_cores(), spec
        self.step_size: float | None = None
        # On a plane the time goes on large products, which need no fusing.
        example = self._example if len(spec.domain.grid_axes) == 1 else None
        self._network = network = Graph(files[GRAPH], example)
        self.points_for_a_time = int(network.notes["points_for_a_time"])
        # onnxruntime's layers must fit the core's own cache. Fused ones do at any size.
        self.tile, self.largest_tile = 1024, 2**14 if network.is_fused else 1024
        if STEP_GRAPH in files:
            self._step = Graph(files[STEP_GRAPH], example)
            self.step_size = float(self._step.notes["step_size"])

    def _example(self, name: str, shape: list[int]) -> Doubles:
        """μ in range, early times, and small random numbers for any other input."""
        spec, rng = self._spec, np.random.default_rng(list(name.encode()))
        if name == "mu":
            return ParameterBox(spec.parameters, spec.region.mu).uniform(shape[0], rng)
        if name == "t":
            return rng.random(shape) * (
                3 * self.step_size if self.step_size else (spec.horizon or 1) / 100
            )
        return rng.normal(0, 0.1, shape)

    def to_device(self, features: Float32[ndarray, "block feature point"]) -> Array:
        if not self._network.is_fused:
            return features
        from .fused import mark_symmetry

        return mark_symmetry(features)

    def run(
        self,
        mu: MuBatch,
        t: Float64[ndarray, "block time"],
        features: Sequence[Float[Array, "block feature _points"]],
        initial: Float32[ndarray, "mu field size"],
        field: int,
        out: Float32[ndarray, "mu block time *point"] | None = None,
        path: Float32[ndarray, "mu node latent"] | None = None,
    ) -> Float32[ndarray, "mu block time *point"]:
        inputs = _inputs(mu, t, features, initial, field)
        if self.step_size is not None:
            inputs.append(self.march(mu, t) if path is None else path)
        return self._network.run(inputs, None if out is None else [out])[0]

    def march(
        self, mu: MuBatch, t: Float64[ndarray, "block time"]
    ) -> Float32[ndarray, "mu node latent"] | None:
        return None if self.step_size is None else self._paths(self._step, {"mu": mu}, t)[0]

    def run_with_tangents(
        self,
        mu: MuBatch,
        t: Float64[ndarray, "block time"],
        features: Sequence[Float[Array, "block feature _points"]],
        initial: Float32[ndarray, "mu field size"],
        field: int,
        tangents: list[dict[str, Array]],
        out: Sequence[Float32[ndarray, "mu block time *point"]],
    ) -> None:
        values = _inputs(mu, t, features, initial, field)
        if self.step_size is not None:
            steered = [tangent for tangent in tangents if "mu" in tangent]
            step = self._step.with_tangents((("mu", "offset"),) * len(steered))
            given = {tangent_name("mu", i): tangent["mu"] for i, tangent in enumerate(steered)}
            path, *paths = self._paths(step, given | {"mu": mu}, t)
            values.append(path)
            for tangent, path in zip(steered, paths, strict=True):
                tangent["path"] = path
        names = self._network.names
        values += [tangent[name] for tangent in tangents for name in names if name in tangent]
        self._network.with_tangents(tuple(map(tuple, tangents))).run(values, out)

    def _paths(
        self, step: Graph, fixed: dict[str, Array], t: Float64[ndarray, "block time"]
    ) -> list[Float32[ndarray, "_mu node latent"]]:
        """Feed each of a step's outputs back to it, from zero, until it has passed every t."""
        assert self.step_size is not None
        carried = [name for name in step.names if name not in fixed]
        count, rows = int(t.max() / self.step_size) + 3, len(fixed["mu"])
        nodes = np.zeros((count, len(carried), rows, step.shapes["offset"][1]), np.float32)
        for before, after in pairwise(nodes):
            inputs = fixed | dict(zip(carried, before, strict=True))
            step.run([inputs[name] for name in step.names], list(after))
        return list(nodes.transpose(1, 2, 0, 3).copy())
