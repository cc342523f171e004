"""A reduced basis: a few functions, taken from solutions, that are linear between nodes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float, Float64
from numpy import ndarray

from ..problem import Domain, Reduction
from ..support import Array, Coordinates
from ._reductions import extreme, largest_sample
from ._sizing import INTERVAL_SIZING, Sizing

MOST_REDUCED_MODES = 192


@dataclass(frozen=True, eq=False)
class ReducedBasis:
    """All of a problem's `learned_outputs` share it, each as a *channel* of coefficients.

    The first function is 1. A flux has no other, so it is the same at every point.
    """

    domain: Domain
    nodes: Float64[ndarray, " node ..."]
    """Sorted, from one end to the other. Two that all but coincide let a function jump."""
    functions: Float[ndarray, "size node"]
    mean: Float[ndarray, "channel size"]
    spread: Float[ndarray, "channel size"]
    """The coefficients' mean over the solutions, and the scale of a network's change to it."""

    @cached_property
    def sizing(self) -> Sizing:
        return INTERVAL_SIZING

    @property
    def size(self) -> int:
        return len(self.functions)

    @property
    def feature_count(self) -> int:
        return self.size

    @cached_property
    def _by_node(self) -> Float64[ndarray, "node size"]:
        return np.ascontiguousarray(self.functions.T, dtype=float)

    def _cells(self, x: Array) -> tuple[Array, Array, Array]:
        """For each x: the functions at the node before it, their slopes, and the way from there."""
        x = self.domain.fold(0, x)
        cell = self.nodes[1:-1].searchsorted(x, "right")
        before, width = self._by_node[cell], self.nodes[cell + 1] - self.nodes[cell]
        return before, (self._by_node[cell + 1] - before) / width[..., None], x - self.nodes[cell]

    def features(
        self, axis: int, x: Float[ndarray, "*batch point"], dtype: Any
    ) -> Float[ndarray, "*batch feature point"]:
        """The functions at x, as `Basis.features`."""
        before, slopes, way = self._cells(x)
        return np.ascontiguousarray((before + slopes * way[..., None]).mT, dtype=dtype)

    def feature_slopes(
        self, axis: int, x: Float64[ndarray, "*batch point"]
    ) -> Float64[ndarray, "*batch feature point"]:
        return np.ascontiguousarray(self._cells(x)[1].mT)

    def reducer(self, reduction: Reduction) -> "NodeReducer":
        return NodeReducer(self, reduction)


def volume_weights(domain: Domain, nodes: Coordinates) -> Float64[ndarray, " node"]:
    """Those that sum to 1 and give the mean of a function that is linear between the nodes."""
    widths, at_nodes = np.diff(nodes), domain.volume_factor(nodes)
    at_middles = domain.volume_factor(nodes[:-1] + widths / 2)
    # Simpson's rule, which is exact even for a sphere.
    weights = np.r_[widths * (at_nodes[:-1] + 2 * at_middles), 0]
    weights[1:] += widths * (at_nodes[1:] + 2 * at_middles)
    return weights / weights.sum()


class NodeReducer:
    """As `DomainReducer`, for a reduced basis, over the domain or any part of it."""

    def __init__(self, basis: ReducedBasis, reduction: Reduction) -> None:
        domain, nodes, self._sign = basis.domain, basis.nodes, reduction.sign
        if reduction.kind == "flux":
            nodes = nodes[:1]
        elif reduction.over in domain.boundaries:
            nodes = nodes[domain.is_within(reduction.over, nodes[:, None])]
        elif reduction.over:
            # A node on a region's right edge has the value of the next region.
            low, high = domain.parts[reduction.over][0]
            nodes = nodes[(low <= nodes) & ((nodes < high) | (high == nodes[-1]))]
        shares = volume_weights(domain, nodes) if len(nodes) > 1 else np.ones(1)
        self.axes, self._weights = [nodes], np.float32(reduction.gain(domain) * shares)

    def apply(
        self, values: Float[ndarray, "output mu 1 time point"], error: Float64[ndarray, " mu"]
    ) -> tuple[Float[ndarray, "output mu 1 time"], Float64[ndarray, "output mu"] | None]:
        if not self._sign:
            return values @ self._weights, None
        found, added = extreme(values, self._sign, error, largest_sample)
        return found, added.max(axis=(2, 3))
