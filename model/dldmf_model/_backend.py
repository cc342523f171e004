"""What runs a network, and the back end for a CPU."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Protocol

import numpy as np

from ._arrays import Array, Doubles, Singles
from ._checkpoint import GRAPH, STEP_GRAPH
from ._forward_mode import tangent_name
from ._graph import Graph
from ._threads import usable_cores
from .fused import examine


class Backend(Protocol):
    tile: int
    """How many (μ, t) pairs are worth a call of their own."""
    largest_tile: int
    """How many one call may take."""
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


def _inputs(
    mu: Doubles, t: Doubles, features: Sequence[Array], initial: Singles, field: int
) -> list[Array]:
    """In the exported graph's order."""
    return [mu, t, *features, initial, np.array((field,), np.int64)]


class OnnxBackend:
    """Runs the exported graphs, and finds derivatives by differentiating them."""

    def __init__(self, files: Mapping[str, bytes], threads: int | None = None) -> None:
        self.threads = threads or usable_cores()
        self._network = network = Graph(files[GRAPH])
        self.points_for_a_time = int(network.notes["points_for_a_time"])
        # onnxruntime's layers must fit the core's own cache. Fused ones do at any size.
        self.tile, self.largest_tile = 1024, 2**14 if network.is_fused else 1024
        self.step_size: float | None = None
        if STEP_GRAPH in files:
            self._step = Graph(files[STEP_GRAPH], may_fuse=network.is_fused)
            self.step_size = float(self._step.notes["step_size"])

    def hold(self, features: Singles) -> Array:
        return examine(features)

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
        inputs = _inputs(mu, t, features, initial, field)
        if self.step_size is not None:
            inputs.append(self.march(mu, t) if path is None else path)
        return self._network.run(inputs, None if out is None else [out])[0]

    def march(self, mu: Doubles, t: Doubles) -> Singles | None:
        return None if self.step_size is None else self._paths(self._step, {"mu": mu}, t)[0]

    def run_with_tangents(
        self,
        mu: Doubles,
        t: Doubles,
        features: Sequence[Array],
        initial: Singles,
        field: int,
        tangents: list[dict[str, Array]],
        out: Sequence[Singles],
    ) -> None:
        """Fill `out` with u, and then with its change along each of the inputs' `tangents`."""
        values = _inputs(mu, t, features, initial, field)
        if self.step_size is not None:
            steered = [tangent for tangent in tangents if "mu" in tangent]
            step = self._step.pushed((("mu", "offset"),) * len(steered))
            given = {tangent_name("mu", i): tangent["mu"] for i, tangent in enumerate(steered)}
            path, *paths = self._paths(step, given | {"mu": mu}, t)
            values.append(path)
            for tangent, path in zip(steered, paths, strict=True):
                tangent["path"] = path
        names = self._network.names
        values += [tangent[name] for tangent in tangents for name in names if name in tangent]
        self._network.pushed(tuple(map(tuple, tangents))).run(values, out)

    def _paths(self, step: Graph, fixed: dict[str, Array], t: Doubles) -> list[Singles]:
        """Feed each of a step's outputs back to it, from zero, until it has passed every t."""
        assert self.step_size is not None
        carried = [name for name in step.names if name not in fixed]
        count, rows = int(t.max() / self.step_size) + 3, len(fixed["mu"])
        nodes = np.zeros((count, len(carried), rows, step.shapes["offset"][1]), np.float32)
        for before, after in pairwise(nodes):
            inputs = fixed | dict(zip(carried, before, strict=True))
            step.run([inputs[name] for name in step.names], list(after))
        return list(nodes.transpose(1, 2, 0, 3).copy())
