"""A spec's equations on finite elements, for a batch of μ."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np
from jaxtyping import Float, Float64, Shaped
from numpy import ndarray

from ...problem import signal_key
from ...support import Array, MuBatch
from .._system import System
from ._assembly import Assembly

Unknowns: TypeAlias = Float64[ndarray, "mu time unknown"]
Matrices: TypeAlias = Float64[ndarray, "mu entry"]
"""One for each μ, as the assembly's `Pattern` keeps them."""


class ElementSystem(System):
    """The weak form's residual, and its Jacobians. What is linear is assembled only once."""

    def __init__(
        self,
        assembly: Assembly,
        mu: MuBatch,
        signals: Mapping[str, Callable[[Array], Array]] | None = None,
    ) -> None:
        """`signals` are functions of t, which take the place of the series in the formulas."""
        self.assembly, self.spec, self.mu = assembly, assembly.terms.spec, mu
        self._signals, terms = signals or {}, assembly.terms
        self.parameters = dict(zip(self.spec.parameters, mu.T[..., None, None], strict=True))
        self.parameters |= {signal_key(name): own for name, own in self._signals.items()}
        self.fixed = fixed = assembly.fixed | self.parameters
        """The value of each name that depends on neither u nor t."""
        self._formulas, self._slopes = terms.residual.bind(fixed), terms.varying_slopes.bind(fixed)

    def fixed_slopes(self) -> Float64[ndarray, "mu point"]:
        """The Jacobian's entries that depend on neither u nor t, at their points."""
        values, parts = (
            self.assembly.terms.fixed_slopes.bind(self.fixed)(),
            self.assembly.fixed_parts,
        )
        return _side_by_side(values, parts, (len(self.mu), 1))[:, 0]

    @cached_property
    def fixed_matrices(self) -> tuple[Matrices, Matrices]:
        """Their parts of the stiffness and of the mass."""
        stiffness, *mass = self._split(self.assembly.fixed_assembly.scatter(self.fixed_slopes()))
        return stiffness, mass[0] if mass else np.zeros_like(stiffness)

    def take(self, rows: Shaped[ndarray, " _rows"]) -> Self:
        return type(self)(self.assembly, self.mu[rows], self._signals)

    def unknowns(self, values: Callable[[str, Mapping[str, Array]], Array]) -> Array:
        spaces = zip(self.spec.fields, self.assembly.spaces, strict=False)
        return self.join(
            [space.project(values(name, space.quadrature_points())) for name, space in spaces]
        )

    def join(
        self, coefficients: Sequence[Float64[ndarray, "*batch _size"]]
    ) -> Float64[ndarray, "*_rows unknown"]:
        """One vector from each field's coefficients. Auxiliary unknowns are 0."""
        shape = np.broadcast_shapes(*(own.shape[:-1] for own in coefficients))
        found = np.zeros((*shape, self.assembly.size))
        for places, own in zip(self.assembly.unknowns_of, coefficients, strict=False):
            found[..., places] = own
        return found

    def residual(self, unknowns: Unknowns, rate: Unknowns, t: Float[Array, "mu time"]) -> Unknowns:
        return self.assembly.testing.scatter(self.integrands(unknowns, rate, t))

    def integrands(
        self,
        unknowns: Float64[ndarray, "mu _time unknown"],
        rate: Float64[ndarray, "mu _time unknown"],
        t: Float64[ndarray, "_mu time"],
    ) -> Float64[ndarray, "mu time point"]:
        """Every term's formula at its quadrature points."""
        values = self._formulas(*self._arguments(unknowns, rate, t))
        return _side_by_side(values, self.assembly.term_parts, (len(unknowns), t.shape[1]))

    def linearise(
        self,
        unknowns: Float64[ndarray, "mu 1 unknown"],
        rate: Float64[ndarray, "mu 1 unknown"],
        t: Float64[ndarray, "mu 1"],
    ) -> tuple[Matrices, Matrices]:
        """The residual's derivatives by the unknowns and by their rates: stiffness and mass."""
        if not self.assembly.varying_parts:
            return self.fixed_matrices
        values = _side_by_side(
            self._slopes(*self._arguments(unknowns, rate, t)), self.assembly.varying_parts, t.shape
        )
        stiffness, *mass = self._split(self.assembly.varying_assembly.scatter(values[:, 0]))
        fixed_stiffness, fixed_mass = self.fixed_matrices
        return fixed_stiffness + stiffness, fixed_mass + mass[0] if mass else fixed_mass

    def _arguments(self, unknowns: Array, rate: Array, t: Array) -> list[Array]:
        values, rates = (
            self.assembly.sampling.gather(unknowns),
            self.assembly.rate_sampling.gather(rate),
        )
        return [
            t[..., None],
            *[values[..., part] for part in self.assembly.input_parts],
            *[rates[..., part] for part in self.assembly.rate_parts],
        ]

    def _split(self, matrices: Array) -> list[Array]:
        size = self.assembly.pattern.size
        return [matrices[:, :size], matrices[:, size:]][: matrices.shape[1] // size]


def _side_by_side(values: Sequence[Array], parts: Sequence[slice], shape: tuple[int, ...]) -> Array:
    found = np.empty((*shape, parts[-1].stop if parts else 0))
    for own, part in zip(values, parts, strict=True):
        found[..., part] = own
    return found
