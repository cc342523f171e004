"""A domain that is known only by its nodes."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Bool, Float64, Int
from numpy import ndarray

from .._domain import BoundedBox

_ON_A_NODE = 1e-6  # Of the box. It lets a node that was rounded to float32 count as that node.
_NEIGHBOURS = {2: 6, 3: 12}


@dataclass(frozen=True, eq=False)
class NodeCloud(BoundedBox):
    """Nodes in the user's own order. A field is linear on their Delaunay simplices.

    Those simplices also bridge holes and notches. So a point counts as inside only if a node is as
    near to it as the nodes around it are to their own neighbours.
    """

    nodes: Float64[ndarray, "node axis"] = field(kw_only=True, repr=False)

    @classmethod
    def of(cls, nodes: Float64[ndarray, "node axis"]) -> "NodeCloud":
        """An axis on which they all agree gets the least width that is still an interval."""
        low, high = nodes.min(axis=0), nodes.max(axis=0)
        high = np.where(
            low < high, high, high + _ON_A_NODE * np.maximum(high - low, abs(high)).max()
        )
        return cls(tuple(zip(low.tolist(), high.tolist(), strict=True)), nodes=nodes)

    @property
    def grid_axes(self) -> tuple[str, ...]:
        """One, along which the points are listed."""
        return ("x",)

    @property
    def locates_slowly(self) -> bool:
        """The nodes are triangulated first."""
        return len(self.axes) > 1

    @property
    def boundaries(self) -> tuple[str, ...]:
        return ()

    @cached_property
    def listed(self) -> Float64[ndarray, " node ..."]:
        """The nodes as one axis of `EvaluationPoints`."""
        return self.nodes[:, 0] if len(self.axes) == 1 else self.nodes

    def reduction_obstacle(self, kind: str, over: str | None) -> str | None:
        """Why the nodes alone cannot give a reduction over the domain, if they cannot."""
        if kind == "flux" or over:
            return "a model from data has no fluxes, regions or boundaries"
        if kind in ("mean", "integral") and len(self.axes) > 1:
            return (
                f"the {kind} over the domain needs cells, and a model from data has only nodes. "
                "Ask for the nodes or for a grid"
            )
        return None

    def contains(self, points: Float64[ndarray, "point axis"]) -> Bool[ndarray, " point"]:
        is_inside = super().contains(points)
        if len(self.axes) > 1:
            is_inside[is_inside] = self.interpolation(points[is_inside])[1].any(axis=1)
        return is_inside

    def interpolation(
        self, points: Float64[ndarray, "point axis"]
    ) -> tuple[Int[ndarray, "point corner"], Float64[ndarray, "point corner"]]:
        """The nodes around each point, and their weights. Those are all 0 for a point outside."""
        if len(self.axes) == 1:
            x, order = self._along_x
            given = self.fold(0, points[:, 0])
            cell = x[1:-1].searchsorted(given, "right")
            share = (given - x[cell]) / (x[cell + 1] - x[cell])
            return np.c_[order[cell], order[cell + 1]], np.c_[1 - share, share]
        unit = self._unit(points)
        distance, nearest = self._tree.query(unit)
        corners = nearest[:, None].repeat(len(self.axes) + 1, axis=1)
        weights = np.zeros(corners.shape)
        weights[:, 0] = distance <= _ON_A_NODE
        between = np.flatnonzero(distance > _ON_A_NODE)
        if len(between) and (mesh := self._triangulation) is not None:
            simplex = mesh.find_simplex(unit[between], tol=_ON_A_NODE)
            own, affine = mesh.simplices[simplex], mesh.transform[simplex]
            shares = np.einsum("pij,pj->pi", affine[:, :-1], unit[between] - affine[:, -1])
            is_inside = (simplex >= 0) & (distance[between] <= self._spacing[own].max(axis=1))
            corners[between] = own
            weights[between[is_inside]] = np.c_[shares, 1 - shares.sum(axis=1)][is_inside]
        return corners, weights

    def _unit(self, points: Float64[ndarray, "point axis"]) -> Float64[ndarray, "point axis"]:
        """A thin part has thin cells, which are nearer to regular in the unit box."""
        return (points - np.array(self.intervals)[:, 0]) / self.lengths

    @cached_property
    def _along_x(self) -> tuple[Float64[ndarray, " place"], Int[ndarray, " place"]]:
        return np.unique(self.nodes[:, 0], return_index=True)

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self._unit(self.nodes))

    @cached_property
    def _spacing(self) -> Float64[ndarray, " node"]:
        """Around each node. Nodes that coincide count as one."""
        from scipy.spatial import KDTree

        distinct = np.unique(self._tree.data, axis=0)
        rank = min(_NEIGHBOURS[len(self.axes)] + 1, len(distinct))
        return KDTree(distinct).query(self._tree.data, [rank])[0][:, 0]

    @cached_property
    def _triangulation(self) -> Any:
        """None if the nodes fill no area or volume."""
        from scipy.spatial import Delaunay, QhullError

        try:
            return Delaunay(self._tree.data)
        except QhullError:
            return None

    def __str__(self) -> str:
        return f"{len(self.nodes):,} nodes with {super().__str__()}"
