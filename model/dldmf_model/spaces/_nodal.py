"""A reduced basis on the user's own nodes, in any order and in up to three dimensions."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float
from numpy import ndarray

from ..problem import Domain, NodeCloud, Reduction
from ..support import Array, Doubles
from ._reduced import NodeReducer, ReducedBasis, volume_weights
from ._sizing import INTERVAL_SIZING, Sizing


@dataclass(frozen=True, eq=False)
class NodalBasis(ReducedBasis):
    """`nodes` are those of the domain, as [node, axis]."""

    domain: NodeCloud

    @cached_property
    def sizing(self) -> Sizing:
        """All the nodes go through the network at once, so their features are built only once."""
        side = max(len(self.nodes), INTERVAL_SIZING.side_at_once)
        return replace(INTERVAL_SIZING, side_at_once=side)

    def features(
        self, axis: int, x: Float[ndarray, "block _points ..."], dtype: Any
    ) -> Float[ndarray, "block feature point"]:
        """The functions at listed points, whose coordinates may also come in one row."""
        points = x.reshape(-1, len(self.domain.axes))
        if len(x) == 1 and np.array_equal(points, self.nodes):
            return np.ascontiguousarray(self.functions[None], dtype=dtype)
        corners, weights = self.domain.interpolation(points)
        found = np.einsum("fpc,pc->pf", self.functions[:, corners], weights.astype(dtype))
        return np.ascontiguousarray(found.reshape(len(x), -1, self.size).mT, dtype=dtype)

    def reducer(self, reduction: Reduction) -> NodeReducer:
        return CloudReducer(self.domain, reduction)


class CloudReducer(NodeReducer):
    """An extreme over the nodes, or on a line their mean or integral."""

    def __init__(self, domain: NodeCloud, reduction: Reduction) -> None:
        self._sign, self.axes = reduction.sign, [domain.listed]
        if not self._sign:
            order = domain.nodes[:, 0].argsort()
            shares = volume_weights(domain, domain.nodes[order, 0])[order.argsort()]
            self._weights = np.float32(reduction.gain(domain) * shares)


def basis_on(domain: Domain, nodes: Doubles, *arrays: Array) -> ReducedBasis:
    """The kind of reduced basis that suits the domain, with its functions, mean and spread."""
    if isinstance(domain, NodeCloud):
        return NodalBasis(domain, domain.nodes, *arrays)
    return ReducedBasis(domain, nodes, *arrays)


def norm_weights(domain: Domain, nodes: Doubles) -> Doubles:
    """Half by volume, and half alike for each node, so that thin layers count.

    Nodes without cells have no volume, so they all count alike.
    """
    if isinstance(domain, NodeCloud):
        return np.full(len(nodes), 1 / len(nodes))
    return (volume_weights(domain, nodes) + 1 / len(nodes)) / 2
