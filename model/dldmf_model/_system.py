"""A spec's equations on a basis, for a batch of μ: what the solver steps and training fits."""

from collections.abc import Mapping

import numpy as np
from array_api_compat import array_namespace, device

from ._arrays import Array
from ._basis import Basis
from ._expression import INVERSE_LAPLACIAN, Call, Expression, evaluate
from ._spec import Spec

# Initial data with a kink alias on the working grid, so they are projected from a finer one.
_MIN_PROJECTION_SIDE = {1: 4096, 2: 256}


def initial_spectrum(spec: Spec, basis: Basis, mu: Array) -> Array:
    """The initial condition as [mu, field, mode]."""
    xp = array_namespace(mu)
    spectra = []
    for initial in spec.initial:
        if isinstance(initial, np.ndarray):
            spectrum = xp.asarray(_interpolant(basis, initial), device=device(mu))
        else:
            grid = basis.grid(mu, max(_MIN_PROJECTION_SIDE[len(spec.axes)], 2 * basis.side))
            values = {name: mu[:, i, None] for i, name in enumerate(spec.parameters)} | grid
            spectrum = basis.from_grid(evaluate(initial, values) + 0 * grid["x"])
        spectra.append(xp.broadcast_to(spectrum, (mu.shape[0], spectrum.shape[-1])))
    return xp.stack(spectra, axis=1)


def _interpolant(basis: Basis, samples: Array) -> Array:
    """The spectrum of the trigonometric polynomial through evenly spaced samples."""
    spectrum = np.fft.fftn(samples, norm="forward")
    modes = tuple(count // 2 + 1 for count in samples.shape)
    for axis, (count, kept) in enumerate(zip(samples.shape, modes, strict=True)):
        is_last = axis == samples.ndim - 1
        index = np.r_[:kept] if is_last else np.r_[:kept, 1 - kept : 0]
        share = np.where(2 * abs(index) == count, 0.5, 1.0)  # ±Nyquist split their amplitude.
        spectrum = np.moveaxis(np.moveaxis(spectrum, axis, -1)[..., index] * share, -1, axis)
    return basis.resize(spectrum.ravel(), modes)


class System:
    """The ODEs dc/dt = linear · c + nonlinear(c, t) for spectra [mu, time, field, mode].

    On a line they hold in a frame that moves at `drift`, which takes constant transport out of the
    equation exactly, so that its speed never limits a step. With x in the equation it stands still.
    """

    def __init__(self, spec: Spec, basis: Basis, mu: Array) -> None:
        self.spec, self.basis, self._mu = spec, basis, mu
        self._xp = xp = array_namespace(mu)
        self.parameters = {name: mu[:, i, None, None] for i, name in enumerate(spec.parameters)}
        self.grid = basis.grid(mu)
        self.factors = {
            name: basis.derivative(order, mu)
            for name, (_, order) in spec.derivatives.items()
            if name in spec.used and any(order)
        } | {INVERSE_LAPLACIAN: basis.inverse_laplacian(mu)}

        zero = xp.zeros_like(mu[:, :1, None])
        terms = [
            {order: evaluate(factor, self.parameters) + zero for order, factor in linear.items()}
            for linear in (equation.linear for equation in spec.equations)
        ]
        self.drift = None
        if "x" not in spec.used and (1,) in terms[0]:
            drift = -terms[0].pop((1,))
            for other in terms[1:]:
                other[1,] = other.get((1,), zero) + drift
            self.drift = drift[..., None]
        symbols = [
            sum(
                (factor * basis.derivative(order, mu) for order, factor in term.items()),
                start=zero * basis.indices(mu)[0],
            )
            for term in terms
        ]
        self.linear = xp.stack(symbols, axis=-2)

    def take(self, rows: Array) -> "System":
        return System(self.spec, self.basis, self._mu[rows])

    def nonlinear(self, spectrum: Array, t: Array) -> Array:
        """Everything but the linear part, at the times t [mu, time]."""
        values = _Values(self, spectrum, t)
        return self._stack([values.spectrum_of(equation.rest) for equation in self.spec.equations])

    def rate(
        self, spectrum: Array, t: Array, derivatives: Mapping[str, Array] | None = None
    ) -> Array:
        """∂u/∂t in the frame at rest. `derivatives` on the grid replace the spectral ones."""
        if derivatives:
            values = _Values(self, spectrum, t)
            values.update(derivatives)
            return self._stack([values.by_grid(rate) for rate in self.spec.rates])
        linear = self.linear
        if self.drift is not None:
            linear = linear - self.drift * self.basis.derivative((1,), t)
        return linear * spectrum + self.nonlinear(spectrum, t)

    def outputs(self, spectrum: Array, t: Array) -> Array:
        """The spectra of the fields, and then of those derived from them."""
        values = _Values(self, spectrum, t)
        return self._stack([values.spectrum_of(name) for name in self.spec.outputs])

    def _stack(self, spectra: list[Array]) -> Array:
        return spectra[0][:, :, None] if len(spectra) == 1 else self._xp.stack(spectra, axis=2)


class _Values(dict[str, Array]):
    """Every name's values on the grid for one state, each worked out when it is first needed."""

    def __init__(self, system: System, spectrum: Array, t: Array) -> None:
        super().__init__(system.parameters, **system.grid, t=t[..., None])
        self._system, self._first = system, spectrum[:, :, 0]
        self._spectra = {name: spectrum[:, :, i] for i, name in enumerate(system.spec.fields)}

    def __missing__(self, name: str) -> Array:
        to_grid = self._system.basis.to_grid
        if name == INVERSE_LAPLACIAN:
            return lambda values: to_grid(self._system.factors[name] * self._project(values))
        self[name] = values = to_grid(self.spectrum_of(name))
        return values

    def spectrum_of(self, expression: Expression) -> Array:
        """Stays off the grid for as long as the expression is linear."""
        spec, factors = self._system.spec, self._system.factors
        match expression:
            case 0.0:
                return 0 * self._first
            case str() if expression in spec.derivatives:
                field, order = spec.derivatives[expression]
                if field not in self._spectra:
                    self._spectra[field] = self.spectrum_of(spec.derived[field])
                spectrum = self._spectra[field]
                return factors[expression] * spectrum if any(order) else spectrum
            case Call("*", (float() as factor, rest)):
                return factor * self.spectrum_of(rest)
            case Call(function, (argument,)) if function == INVERSE_LAPLACIAN:
                return factors[function] * self.spectrum_of(argument)
        return self.by_grid(expression)

    def by_grid(self, expression: Expression) -> Array:
        return self._project(evaluate(expression, self))

    def _project(self, values: Array) -> Array:
        basis = self._system.basis
        shape = (*self._first.shape[:2], basis.grid_size)
        if getattr(values, "shape", ()) != shape:
            values = array_namespace(self._first).broadcast_to(values + 0 * self["x"], shape)
        return basis.from_grid(values)
