"""A weak form on one mesh, for any μ: the matrices that take unknowns to points and back.

With B the values and gradients at quadrature points, a residual is Bᵀ (w · formulas(B u)).
"""

from collections.abc import Iterable, Sequence
from functools import cache, cached_property, lru_cache
from itertools import accumulate, pairwise
from weakref import WeakKeyDictionary

import numpy as np
from jaxtyping import Float64, Int
from numpy import ndarray

from ...problem import ELEMENT_SIZE, Order, names, normal_name
from ...support import Array
from ._element_space import ElementSpace
from ._mesh import CellPoints, SimplexMesh
from ._operators import BandPattern, PointOperator, pattern_for
from ._terms import JacobianEntry, Slot, Term, WeakTerms, name_on

_MOST_KEPT_POINTS = 512


class Assembly:
    """All the unknowns share one vector, in which each cell's lie close together."""

    def __init__(self, terms: WeakTerms, mesh: SimplexMesh, degree: int) -> None:
        self.terms, self.mesh, spec = terms, mesh, terms.spec
        is_continuous = terms.weak.is_continuous
        spaces = {own: ElementSpace(mesh, degree, is_continuous=own) for own in set(is_continuous)}
        self.spaces = [spaces[own] for own in is_continuous]
        self.element = self.spaces[0].element
        self.unknowns_of = self._numbering()
        """For each unknown function, the places of its space's coefficients in the vector."""
        self.cell_unknowns = [
            own[space.cell_unknowns]
            for own, space in zip(self.unknowns_of, self.spaces, strict=True)
        ]
        self.size = sum(map(len, self.unknowns_of))
        self.field_of = np.empty(self.size, np.intp)
        for index, own in enumerate(self.unknowns_of):
            self.field_of[own] = index
        self.pattern = pattern_for(self.size, np.hstack(self.cell_unknowns))

        self.points: dict[str | None, CellPoints] = {None: self.spaces[0].quadrature}
        self.points |= {
            side: mesh.on_boundary(side, self.element) for side in spec.domain.boundaries
        }
        self._basis = cache(
            lambda side, order: mesh.basis_at(self.points[side], self.element, order)
        )
        self.fixed = {
            name_on(name, side): values
            for side, points in self.points.items()
            for name, values in self.fixed_at(points).items()
        }
        self.shares = self.spaces[0].shares
        self._is_constrained = np.zeros(self.size, bool)
        for term in terms.terms:
            if term.is_constraint:
                self._is_constrained[self._on_its_boundary(term.test)] = True
        self.free, self.imposed = map(np.flatnonzero, (~self._is_constrained, self._is_constrained))

        self.input_parts, self.rate_parts = map(self._parts, (terms.inputs, terms.rate_inputs))
        self.term_parts = self._parts(term.test for term in terms.terms)
        self.fixed_parts, self.varying_parts = (
            self._parts(entry.trial for entry in own)
            for own in (terms.fixed_entries, terms.varying_entries)
        )
        self._tests = [self._weighted_test(term) for term in terms.terms]
        self.testing = self._stacked([term.test for term in terms.terms], self._tests)
        self.sampling, self.rate_sampling = map(self._stacked, (terms.inputs, terms.rate_inputs))
        self.at_quadrature = self._stacked([Slot(None, index) for index in range(len(self.spaces))])
        self.fixed_assembly, self.varying_assembly = map(
            self._assembling, (terms.fixed_entries, terms.varying_entries)
        )

        self._samplers = WeakKeyDictionary[CellPoints, dict[object, PointOperator]]()
        self._located = lru_cache(4)(
            lambda x: mesh.locate(np.frombuffer(x).reshape(-1, mesh.dimension))
        )

    def locate(self, x: Float64[ndarray, "point axis"]) -> CellPoints:
        """Requests often share their points, and then share their samplers too."""
        return self._located(x.tobytes()) if len(x) <= _MOST_KEPT_POINTS else self.mesh.locate(x)

    def sampler(self, points: CellPoints, index: int, order: Order = ()) -> PointOperator:
        """From the vector to one unknown function, or its derivative, at the points."""
        known = self._samplers.setdefault(points, {})
        if (index, order) not in known:
            basis = self.mesh.basis_at(points, self.element, order)
            known[index, order] = PointOperator(
                self.cell_unknowns[index][points.cells], basis, self.size
            )
        return known[index, order]

    @cached_property
    def check_points(self) -> CellPoints:
        """Where solutions are compared: each cell's quadrature points, and then its vertices."""
        element = self.element
        weights = np.append(element.weights, np.zeros(len(element.vertices)))
        return self.mesh.in_cells(np.vstack([element.points, element.vertices]), weights)

    @cached_property
    def dense_places(self) -> Int[ndarray, "unknown unknown"]:
        """Where a band holds each entry of a matrix, with the `free` unknowns before the others."""
        assert isinstance(self.pattern, BandPattern)
        order = np.append(self.free, self.imposed)
        return self.pattern.places_or_zero(order[:, None], order)

    @cached_property
    def timed_points(self) -> Int[ndarray, " _points"]:
        """Among all the terms' points, those of the formulas that hold t."""
        holds_time = ["t" in names(term.formula) for term in self.terms.terms]
        return np.flatnonzero(np.repeat(holds_time, [p.stop - p.start for p in self.term_parts]))

    @cached_property
    def ones(self) -> Float64[ndarray, " unknown"]:
        """The vector for which every unknown function is 1."""
        found = np.empty(self.size)
        found[np.concatenate(self.cell_unknowns)] = self.element.ones
        return found

    def _parts(self, slots: Iterable[Slot]) -> list[slice]:
        """Where each slot's points lie in an operator that stacks them."""
        ends = accumulate((len(self.points[slot.side].cells) for slot in slots), initial=0)
        return [slice(*pair) for pair in pairwise(ends)]

    def fixed_at(self, points: CellPoints) -> dict[str, Array]:
        """The values of the names that depend on the place alone."""
        spec, mesh = self.terms.spec, self.mesh
        found = dict(zip(spec.axes, points.x.T, strict=True))
        found |= spec.pieces.at(list(mesh.centres[points.cells].T))
        found[ELEMENT_SIZE] = mesh.sizes[points.cells] / self.element.degree
        if points.normals is not None:
            found |= zip(map(normal_name, spec.axes), points.normals.T, strict=True)
        return found

    def inflow_weights(self, equation: int, side: str) -> Float64[ndarray, " point"]:
        """What to sum the terms' values with, for what one equation takes in through a boundary.

        Where a value is imposed, that is what the equation lacks there. It is far more accurate
        than the solution's slope, and it balances the other boundaries and sources exactly.
        """
        terms, indicator = self.terms.terms, np.zeros(self.size)
        is_imposed = any(t.is_constraint and t.test[:2] == (side, equation) for t in terms)
        indicator[self.cell_unknowns[equation]] = self.element.ones
        if is_imposed:
            is_on = np.isin(np.arange(self.size), self._on_its_boundary(Slot(side, equation)))
            indicator = -indicator * is_on
        weights = []
        for term in terms:
            values = (
                self._basis(term.test.side, term.test.order) * indicator[self._columns(term.test)]
            )
            counts = not term.is_constraint and (is_imposed or term.test.side == side)
            weights.append(-values.sum(axis=1) * self._weights(term) * counts)
        return np.concatenate(weights)

    def _numbering(self) -> list[Array]:
        """In the order of the cells, which on a line makes every matrix a narrow band."""
        cells, keys = np.arange(self.mesh.count).repeat(len(self.element.ones)), []
        for space in self.spaces:
            flat = space.cell_unknowns.ravel()
            keys.append(np.bincount(flat, cells) / np.bincount(flat))
        places = np.concatenate(keys).argsort(kind="stable").argsort()
        return np.split(places, np.cumsum([len(own) for own in keys[:-1]], dtype=int))

    def _columns(self, slot: Slot) -> Array:
        return self.cell_unknowns[slot.unknown][self.points[slot.side].cells]

    def _on_its_boundary(self, slot: Slot) -> Array:
        return self._columns(slot)[abs(self._basis(slot.side, ())) > 1e-9]

    def _weights(self, term: Term) -> Array:
        points = self.points[term.test.side]
        assert points.weights is not None
        if term.test.side is None or term.is_constraint:
            return points.weights
        return points.weights * self.mesh.domain.volume_factor(points.x[:, 0])

    def _weighted_test(self, term: Term) -> Array:
        is_kept = self._is_constrained[self._columns(term.test)] == term.is_constraint
        return self._basis(term.test.side, term.test.order) * self._weights(term)[:, None] * is_kept

    def _stacked(self, slots: Sequence[Slot], values: Sequence[Array] = ()) -> PointOperator:
        values = values or [self._basis(slot.side, slot.order) for slot in slots]
        return self._operator([self._columns(slot) for slot in slots], values, self.size)

    def _assembling(self, entries: Sequence[JacobianEntry]) -> PointOperator:
        """From the entries' values at their points to the stiffness matrix and then the mass."""
        places, products, size = [], [], self.pattern.size
        for term, trial, is_rate, *_ in entries:
            rows, columns = self._columns(self.terms.terms[term].test), self._columns(trial)
            own = self.pattern.places(rows[:, :, None], columns[:, None]) + is_rate * size
            places.append(own.reshape(len(own), -1))
            trials = self._basis(trial.side, trial.order)
            products.append((self._tests[term][:, :, None] * trials[:, None]).reshape(len(own), -1))
        return self._operator(places, products, size * (1 + any(e.is_rate for e in entries)))

    @staticmethod
    def _operator(columns: Sequence[Array], values: Sequence[Array], size: int) -> PointOperator:
        if not columns:
            return PointOperator(np.zeros((0, 1), np.intp), np.zeros((0, 1)), size)
        return PointOperator(np.concatenate(columns), np.concatenate(values), size)
