"""scikit-fem's reference elements, as polynomials that are quick to evaluate and differentiate."""

from functools import cache, reduce
from itertools import product

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

DEGREES = {1: (4, 6), 2: (3, 4), 3: (1, 2)}
"""By dimension: the degree of the solution that checks, and of the one that answers."""


class ReferenceElement:
    """The Lagrange or Lobatto element of a degree, on the unit simplex."""

    def __init__(self, dimension: int, degree: int) -> None:
        import skfem
        from skfem.quadrature import get_quadrature

        shape = ("Line", "Tri", "Tet")[dimension - 1]
        fixed = getattr(skfem, f"Element{shape}P{degree}", None)
        self.element, self.degree = fixed() if fixed else skfem.ElementLinePp(degree), degree
        self.vertices = np.vstack([np.zeros(dimension), np.eye(dimension)])
        points, self.weights = get_quadrature(self.element.refdom, 2 * degree + 2)
        self.points: Float64[ndarray, "point axis"] = points.T
        on_facet, self.facet_weights = get_quadrature(self.element.refdom.brefdom, 2 * degree + 2)
        self.facet_shares = np.vstack([1 - on_facet.sum(axis=0), on_facet]).T
        """[point, vertex of the facet]: barycentric coordinates."""

        powers = [p for p in product(range(degree + 1), repeat=dimension) if sum(p) <= degree]
        self._powers, monomials = np.array(powers), range(len(powers))
        self.differentiation = np.zeros((dimension, len(powers), len(powers)))
        """For each reference axis, what turns the monomials' values into their derivatives."""
        for axis, index in product(range(dimension), monomials):
            if power := powers[index][axis]:
                lower = powers.index(
                    tuple(self._powers[index] - np.eye(dimension, dtype=int)[axis])
                )
                self.differentiation[axis, lower, index] = 2 * power
        values = np.transpose([self.element.lbasis(points, i)[0] for i in monomials])
        self.coefficients = np.linalg.lstsq(self.monomials(self.points), values)[0]
        """[monomial, basis function]"""
        self.ones = np.linalg.lstsq(values, np.ones(len(values)))[0].round(9)
        """The coefficients of the constant 1."""
        self.beyond = cache(self._beyond)

    def monomials(self, points: Float64[ndarray, "point axis"]) -> Float64[ndarray, "point term"]:
        """They are centred on the element, which keeps them well conditioned."""
        powers = np.polynomial.polynomial.polyvander(2 * points.T - 1, self.degree)
        return reduce(
            np.multiply, (own[:, p] for own, p in zip(powers, self._powers.T, strict=True))
        )

    def lowest_monomials(
        self, points: Float64[ndarray, "point axis"], count: int
    ) -> Float64[ndarray, "point term"]:
        return self.monomials(points)[:, self._powers.sum(axis=1).argsort(kind="stable")[:count]]

    def _beyond(self, degree: int) -> Float64[ndarray, "point point"]:
        """From values at the quadrature points to what polynomials of a lower degree miss."""
        lower = self.monomials(self.points)[:, self._powers.sum(axis=1) <= degree]
        weighted = lower.T * self.weights
        return (np.eye(len(lower)) - lower @ np.linalg.solve(weighted @ lower, weighted)).T

    def lattice(self, parts: int) -> Float64[ndarray, "point axis"]:
        """Evenly spaced points that cut each edge into so many parts."""
        steps = np.indices([parts + 1] * self.points.shape[1]).reshape(self.points.shape[1], -1).T
        return steps[steps.sum(axis=1) <= parts] / parts


reference_element = cache(ReferenceElement)
