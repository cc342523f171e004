"""Piecewise polynomials on a mesh."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float, Float64, Int
from numpy import ndarray

from ...problem import EvaluationPoints
from .._space import Space
from ._mesh import CellPoints, SimplexMesh
from ._operators import PointOperator
from ._reference import reference_element


class ElementSpace(Space):
    """One field's finite elements. Unless it `is_continuous`, it may jump from cell to cell."""

    def __init__(self, mesh: SimplexMesh, degree: int, *, is_continuous: bool = True) -> None:
        from skfem.assembly import Dofs

        self.mesh, self.domain, self.is_continuous = mesh, mesh.domain, is_continuous
        self.element = element = reference_element(mesh.dimension, degree)
        self.cell_unknowns: Int[ndarray, "cell function"]
        if is_continuous:
            self.cell_unknowns = Dofs(mesh.skfem, element.element).element_dofs.T.astype(np.intp)
        else:
            self.cell_unknowns = np.arange(mesh.count * len(element.ones)).reshape(mesh.count, -1)
        self.quadrature = mesh.in_cells(element.points, element.weights)

    @cached_property
    def size(self) -> int:
        return int(self.cell_unknowns.max()) + 1

    def sampling(self, points: CellPoints) -> PointOperator:
        """From coefficients to the values at the points."""
        values = self.mesh.basis_at(points, self.element)
        return PointOperator(self.cell_unknowns[points.cells], values, self.size)

    @cached_property
    def _at_quadrature(self) -> PointOperator:
        return self.sampling(self.quadrature)

    @cached_property
    def shares(self) -> Float64[ndarray, " point"]:
        """Each quadrature point's share of the volume."""
        assert self.quadrature.weights is not None
        return self.quadrature.weights / self.quadrature.weights.sum()

    @cached_property
    def _mass(self) -> Any:
        from scipy.sparse import csc_array
        from scipy.sparse.linalg import splu

        values = self.element.monomials(self.element.points) @ self.element.coefficients
        local = (self.shares.reshape(self.mesh.count, 1, -1) * values.T) @ values
        rows, columns = np.broadcast_arrays(
            self.cell_unknowns[:, None], self.cell_unknowns[..., None]
        )
        return splu(csc_array((local.ravel(), (rows.ravel(), columns.ravel()))))

    def quadrature_points(self) -> dict[str, Float64[ndarray, " point"]]:
        return dict(zip(self.domain.axes, self.quadrature.x.T, strict=True))

    def project(
        self, values: Float[ndarray, "*batch point"], rule: CellPoints | None = None
    ) -> Float[ndarray, "*batch size"]:
        """It keeps the integral. The values may be those at the points of a finer `rule`."""
        if rule is None or rule.weights is None:
            moments = self._at_quadrature.scatter(values * self.shares)
        else:
            moments = self.sampling(rule).scatter(values * (rule.weights / rule.weights.sum()))
        return self._mass.solve(moments.reshape(-1, self.size).T).T.reshape(moments.shape)

    def keeping_moments(
        self, values: Float[ndarray, "batch point"], rule: CellPoints
    ) -> Float[ndarray, "batch size"]:
        """As `project`, but each cell keeps its own integral and first moments.

        What the mesh cannot hold then moves no heat between layers of unlike capacity.
        """
        found, count = self.project(values, rule), self.element.element.interior_dofs
        if not (count and self.is_continuous):
            return found
        assert rule.weights is not None
        tests = self.element.lowest_monomials(rule.local, count) * rule.weights[:, None]
        inner = self.mesh.basis_at(rule, self.element)[:, -count:]
        rest = values - self.sampling(rule).gather(found)
        columns = np.hstack([inner, rest.T])
        sums = np.zeros((self.mesh.count, count, columns.shape[1]))
        np.add.at(sums, rule.cells, tests[..., None] * columns[:, None])
        added = np.linalg.solve(sums[..., :count], sums[..., count:])
        found[:, self.cell_unknowns[:, -count:]] += added.transpose(2, 0, 1)
        return found

    def at(
        self,
        coefficients: Float[ndarray, "mu block time size"],
        axes: Sequence[Float64[ndarray, "block _points"]],
    ) -> Float[ndarray, "mu block time *point"]:
        where = EvaluationPoints(np.zeros(coefficients.shape[1:3]), axes)
        points = self.mesh.locate(where.coordinates(self.domain))
        values = self.mesh.basis_at(points, self.element).reshape(len(where.t), 1, where.points, -1)
        unknowns = self.cell_unknowns[points.cells].reshape(1, len(where.t), 1, -1)
        own = np.take_along_axis(coefficients, unknowns, axis=3)
        found = (own.reshape(*own.shape[:3], where.points, -1) * values).sum(axis=-1)
        return found.reshape(len(coefficients), *where.shape)

    def mean(self, coefficients: Float[ndarray, "*batch size"]) -> Float[ndarray, "*batch"]:
        return self._at_quadrature.gather(coefficients) @ self.shares

    def norm(self, coefficients: Float[ndarray, "*batch size"]) -> Float[ndarray, "*batch"]:
        return np.sqrt(self._at_quadrature.gather(coefficients) ** 2 @ self.shares)

    def refined(self) -> "ElementSpace":
        finer = self.mesh.refined(np.ones(self.mesh.count, int))
        return ElementSpace(finer, self.element.degree, is_continuous=self.is_continuous)
