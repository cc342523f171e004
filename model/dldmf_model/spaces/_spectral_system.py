"""A spec's equations on a spectral basis: what the spectral solver steps and training fits."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np
from array_api_compat import array_namespace
from jaxtyping import Float, Float64, Inexact, Shaped
from numpy import ndarray

from ..problem import INVERSE_LAPLACIAN, Call, Expression, Order, Spec, evaluate
from ..support import Array, finite_difference
from ._basis import Basis
from ._quadrature import PanelGrid
from ._system import System

Spectra: TypeAlias = Inexact[Array, "mu time field mode"]


class SpectralSystem(System):
    """ds/dt = `linear` · s + `nonlinear`(s, t), for a *state* s in which `linear` is diagonal.

    The mass is the identity, and the unknowns are spectra. Formulas are evaluated on the basis's
    own grid, or on `panels`. It works on numpy arrays and on torch tensors.
    """

    def __init__(
        self,
        spec: Spec,
        basis: Basis,
        mu: Float[Array, "mu parameter"],
        panels: PanelGrid | None = None,
    ) -> None:
        self.spec, self.basis, self.mu = spec, basis, mu
        self._panels, self.sampler = panels, panels or basis
        self.xp = array_namespace(mu)
        self.parameters = {name: mu[:, i, None, None] for i, name in enumerate(spec.parameters)}
        self.grid = self.sampler.grid(mu)
        self.factors = {
            name: basis.derivative(order, mu)
            for name, (_, order) in spec.derivatives.items()
            if name in spec.used and any(order)
        }

    @cached_property
    def linear(self) -> Inexact[Array, "mu 1 field mode"]:
        zero = self.xp.zeros_like(self.mu[:, :1, None]) * self.basis.indices(self.mu)[0]
        symbols = [
            sum((factor * self.symbol(field, order) for order, factor in terms.items()), start=zero)
            for field, terms in enumerate(self._linear_terms())
        ]
        return self.xp.stack(symbols, axis=-2)

    def _linear_terms(self) -> list[dict[Order, Array]]:
        """For each field, the factor [mu, 1, 1] of each of its derivatives in `linear`."""
        zero = self.xp.zeros_like(self.mu[:, :1, None])
        return [
            {order: evaluate(factor, self.parameters) + zero for order, factor in linear.items()}
            for linear in (equation.linear for equation in self.spec.equations)
        ]

    @abstractmethod
    def symbol(self, field: int, order: Order) -> Array:
        """What a derivative of an `Equation`'s linear part multiplies the field's state by."""

    @abstractmethod
    def to_state(self, spectrum: Spectra) -> Spectra: ...

    @abstractmethod
    def to_spectrum(self, state: Spectra, t: Float[Array, "#mu #time"]) -> Spectra: ...

    @abstractmethod
    def nonlinear(self, state: Spectra, t: Float[Array, "#mu #time"]) -> Spectra:
        """Everything but the linear part."""

    @abstractmethod
    def state_rate(self, spectrum: Spectra, t: Float[Array, "#mu #time"]) -> Spectra:
        """The state's rate of change, as seen from rest."""

    def boundary_residual(
        self, spectrum: Spectra, t: Float[Array, "#mu #time"]
    ) -> Float[Array, "mu time field end"] | None:
        """How far the boundary conditions are from holding, in the fields' units, if it has any."""
        return None

    def at_rest(
        self, spectrum: Spectra, t: Float64[ndarray, "mu time"]
    ) -> tuple[Spectra, Float64[ndarray, "mu time field"]]:
        """From the frame that the state moves with to that at rest, with the RMS error it costs."""
        return spectrum, np.zeros(spectrum.shape[:-1])

    def take(self, rows: Shaped[ndarray, " _rows"]) -> Self:
        return type(self)(self.spec, self.basis, self.mu[rows], self._panels)

    def unknowns(self, values: Callable[[str, Mapping[str, Array]], Array]) -> Array:
        return self.stack([self.sampler.from_grid(values(f, self.grid)) for f in self.spec.fields])

    def residual(
        self,
        unknowns: Spectra,
        rate: Spectra,
        t: Float[Array, "#mu #time"],
        derivatives: Mapping[str, Float[Array, "mu time point"]] | None = None,
    ) -> Spectra:
        """`derivatives` on the grid, by name, replace the spectral ones."""
        return self.to_state(rate - self.rate(unknowns, t, derivatives))

    def rate(
        self,
        spectrum: Spectra,
        t: Float[Array, "#mu #time"],
        derivatives: Mapping[str, Float[Array, "mu time point"]] | None = None,
    ) -> Spectra:
        """∂u/∂t as the equations give it, whatever the boundary conditions."""
        values = LazyFields(self, spectrum, t)
        values.update(derivatives or {})
        return self.stack([values.by_grid(rate) for rate in self.spec.rates])

    def varying_factors(
        self, state: Spectra, t: Float[Array, "#mu #time"]
    ) -> Iterator[tuple[int, Order, Float[Array, "mu time point"]]]:
        """Factors, on the grid, of the fields' own even derivatives that are not in `linear`."""
        spec = self.spec
        for field, equation in enumerate(spec.equations):
            for name in equation.rest_names & spec.derivatives.keys():
                owner, order = spec.derivatives[name]
                if owner == spec.fields[field] and any(order) and not any(n % 2 for n in order):
                    values = LazyFields(self, self.to_spectrum(state, t), t)
                    yield field, order, values.partial_derivative(equation.rest, name)

    def outputs(
        self, spectrum: Spectra, t: Float[Array, "#mu #time"]
    ) -> Inexact[Array, "mu time output mode"]:
        """The spectra of the fields, and then of those derived from them."""
        values = LazyFields(self, spectrum, t)
        return self.stack([values.spectrum_of(name) for name in self.spec.outputs])

    def stack(self, fields: list[Inexact[Array, "mu time mode"]]) -> Spectra:
        return fields[0][:, :, None] if len(fields) == 1 else self.xp.stack(fields, axis=2)


class LazyFields(dict[str, Array]):
    """Every name's values on the grid for one state, each worked out when it is first needed."""

    def __init__(
        self, system: SpectralSystem, spectrum: Spectra, t: Float[Array, "#mu #time"]
    ) -> None:
        super().__init__(system.parameters, **system.grid, t=t[..., None])
        self._system, self._first = system, spectrum[:, :, 0]
        self._spectra = {name: spectrum[:, :, i] for i, name in enumerate(system.spec.fields)}

    def __missing__(self, name: str) -> Array:
        to_grid = self._system.sampler.to_grid
        if name == INVERSE_LAPLACIAN:
            return lambda values: to_grid(self._system.factors[name] * self._project(values))
        self[name] = values = to_grid(self.spectrum_of(name))
        return values

    def partial_derivative(self, expression: Expression, name: str) -> Array:
        """The derivative of a formula by one of its names, on the grid."""
        unmoved, centre = evaluate(expression, self), self[name]

        def moved(by: float) -> Array:
            self[name] = centre + by
            return evaluate(expression, self)

        step = 1e-3 * float(self._system.xp.max(abs(centre))) or 1.0
        return finite_difference(moved, step, unmoved)

    def spectrum_of(self, expression: Expression) -> Inexact[Array, "mu time mode"]:
        """Stays off the grid for as long as the expression is linear."""
        spec, factors = self._system.spec, self._system.factors
        match expression:
            case 0.0:
                return 0 * self._first
            case str() if expression in spec.derivatives:
                field, order = spec.derivatives[expression]
                if field not in self._spectra:
                    self._spectra[field] = self.spectrum_of(spec.expanded[field])
                spectrum = self._spectra[field]
                return (
                    self._system.basis.apply(factors[expression], spectrum)
                    if any(order)
                    else spectrum
                )
            case Call("*", (float() as factor, rest)):
                return factor * self.spectrum_of(rest)
            case Call(function, (argument,)) if function == INVERSE_LAPLACIAN:
                return factors[function] * self.spectrum_of(argument)
        return self.by_grid(expression)

    def by_grid(self, expression: Expression) -> Inexact[Array, "mu time mode"]:
        return self._project(evaluate(expression, self))

    def _project(self, values: Array) -> Array:
        sampler = self._system.sampler
        shape = (*self._first.shape[:2], sampler.grid_size)
        if getattr(values, "shape", ()) != shape:
            values = array_namespace(self._first).broadcast_to(values + 0 * self["x"], shape)
        return sampler.from_grid(values)
