"""A mesh of simplices over a domain, and points within its cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float64, Int
from numpy import ndarray

from ...problem import Domain, Order
from ...support import Coordinates, chunks
from ._reference import ReferenceElement


@dataclass(frozen=True, eq=False)
class CellPoints:
    """Points, each given by its cell and its place in the reference element."""

    cells: Int[ndarray, " point"]
    local: Float64[ndarray, "point axis"]
    x: Float64[ndarray, "point axis"]
    weights: Float64[ndarray, " point"] | None = None
    """For a quadrature rule, each point's volume or area."""
    normals: Float64[ndarray, "point axis"] | None = None
    """On a boundary, the outward unit normal."""


class SimplexMesh:
    """A scikit-fem mesh, with each cell's affine map.

    Its cells' edges lie on the regions' edges.
    """

    def __init__(self, domain: Domain, mesh: Any) -> None:
        self.domain, self.skfem, self.dimension = domain, mesh, len(domain.axes)
        self.corners: Float64[ndarray, "cell vertex axis"] = mesh.p.T[mesh.t.T]
        self.count, self.centres = len(self.corners), self.corners.mean(axis=1)
        mapping = mesh.mapping()
        self.inverse: Float64[ndarray, "cell local axis"] = mapping.invA.transpose(2, 0, 1)
        self._determinants = abs(mapping.detA)
        self.sizes = self._determinants ** (1 / self.dimension)
        self.key = (mesh.p.tobytes(), mesh.t.tobytes())

    @classmethod
    def of_edges(cls, domain: Domain, edges: Sequence[Coordinates]) -> "SimplexMesh":
        """The grid with these sorted edges along each axis, with each box cut into simplices."""
        import skfem

        kind = (skfem.MeshLine1, skfem.MeshTri1, skfem.MeshTet1)[len(edges) - 1]
        return cls(domain, kind.init_tensor(*edges))

    def refined(self, halvings: Int[ndarray, " cell"]) -> "SimplexMesh":
        """With each cell's size halved so many times."""
        if self.dimension == 1:  # Cells that stay in order can be found by bisection.
            parts, edges = 2**halvings, self.skfem.p[0]
            counted = np.r_[0, parts.cumsum()]
            return self.of_edges(
                self.domain, [np.interp(np.arange(counted[-1] + 1), counted, edges)]
            )
        finer = SimplexMesh(self.domain, self.skfem.refined(np.flatnonzero(halvings)))
        left = (halvings[self.locate(finer.centres).cells] - 1).clip(min=0)
        return finer.refined(left) if left.any() else finer

    def locate(self, x: Float64[ndarray, "point axis"]) -> CellPoints:
        """On a line, a point on an edge belongs to the cell on its right."""
        if self.dimension == 1:
            cells = self.skfem.p[0, 1:-1].searchsorted(x[:, 0], "right")
        else:
            find = self.skfem.element_finder()
            cells = np.concatenate([find(*x[part].T) for part in chunks(len(x), 256)])
        local = (self.inverse[cells] * (x - self.corners[cells, 0])[:, None]).sum(axis=2)
        return CellPoints(cells, local, x)

    def in_cells(
        self,
        local: Float64[ndarray, "local axis"],
        weights: Float64[ndarray, " local"] | None = None,
    ) -> CellPoints:
        """The same reference points in every cell, with a quadrature rule's `weights` if given."""
        cells = np.arange(self.count).repeat(len(local))
        x = (_barycentric(local) @ self.corners).reshape(-1, self.dimension)
        if weights is not None:
            weights = np.outer(self._determinants, weights).ravel() * self.domain.volume_factor(
                x[:, 0]
            )
        return CellPoints(cells, np.tile(local, (self.count, 1)), x, weights)

    def on_boundary(self, side: str, element: ReferenceElement) -> CellPoints:
        """A quadrature rule on a boundary. Its weights leave out any symmetry's factor."""
        is_on = self.domain.is_within(side, self.skfem.p.T)[self.skfem.t.T]
        cells = np.flatnonzero(is_on.sum(axis=1) == self.dimension)
        is_on, count = is_on[cells], len(element.facet_weights)
        vertices = np.nonzero(is_on)[1].reshape(len(cells), -1)
        local = element.facet_shares @ element.vertices[vertices]
        x = element.facet_shares @ self.corners[cells[:, None], vertices]
        # The barycentric coordinate of the vertex across from a facet grows straight inward.
        inverse = self.inverse[cells]
        inward = np.concatenate([-inverse.sum(axis=1, keepdims=True), inverse], axis=1)[~is_on]
        steepness = np.linalg.norm(inward, axis=1)
        return CellPoints(
            cells.repeat(count),
            local.reshape(-1, self.dimension),
            x.reshape(-1, self.dimension),
            np.outer(self._determinants[cells] * steepness, element.facet_weights).ravel(),
            (-inward / steepness[:, None]).repeat(count, axis=0),
        )

    def basis_at(
        self, points: CellPoints, element: ReferenceElement, order: Order = ()
    ) -> Float64[ndarray, "point function"]:
        """Each of a cell's basis functions at its points, or a derivative of that order."""
        values = element.monomials(points.local)
        for axis, count in enumerate(order):
            for _ in range(count):
                by_local = values @ element.differentiation
                values = (by_local * self.inverse[points.cells, :, axis].T[..., None]).sum(axis=0)
        return values @ element.coefficients


def _barycentric(local: Float64[ndarray, "point axis"]) -> Float64[ndarray, "point vertex"]:
    return np.concatenate([1 - local.sum(axis=1, keepdims=True), local], axis=1)
