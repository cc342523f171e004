"""A spec's equations on a basis, for a batch of μ: what the solver steps and training fits."""

from collections.abc import Iterator, Mapping

import numpy as np
from array_api_compat import array_namespace, device

from ._arrays import Array
from ._basis import Basis, Order
from ._expression import INVERSE_LAPLACIAN, Call, Expression, evaluate
from ._quadrature import PanelGrid
from ._spec import Spec


def _projection_side(basis: Basis) -> int:
    """A kink would alias on the working grid, so initial data come from a finer one."""
    least = 256 if len(basis.intervals) == 2 else 4096 if basis.is_periodic else 1024
    return max(least, 2 * basis.side)


def initial_spectrum(spec: Spec, basis: Basis, mu: Array) -> Array:
    """The initial condition as a network takes it, [mu, field, mode].

    It is sampled, and so quick. Stored networks were trained on just these numbers. The solver
    projects exactly, so whatever the samples miss shows in the network's measured error.
    """
    xp = array_namespace(mu)
    spectra = []
    for initial in spec.initial:
        if isinstance(initial, np.ndarray):
            spectrum = xp.asarray(project_samples(basis, initial), device=device(mu))
        else:
            grid = basis.grid(mu, _projection_side(basis))
            values = {name: mu[:, i, None] for i, name in enumerate(spec.parameters)} | grid
            spectrum = basis.from_grid(evaluate(initial, values) + 0 * grid["x"])
        spectra.append(xp.broadcast_to(spectrum, (mu.shape[0], spectrum.shape[-1])))
    return xp.stack(spectra, axis=1)


def project_samples(basis: Basis, samples: Array) -> Array:
    """The spectrum of the waves, or on an interval the spline, through even samples."""
    if not basis.is_periodic:
        from scipy.interpolate import CubicSpline

        spline = CubicSpline(basis.even_axes(len(samples))[0], samples)
        return basis.from_grid(spline(basis.axes(samples, _projection_side(basis))[0]))
    spectrum = np.fft.fftn(samples, norm="forward")
    modes = tuple(count // 2 + 1 for count in samples.shape)
    for axis, (count, kept) in enumerate(zip(samples.shape, modes, strict=True)):
        is_last = axis == samples.ndim - 1
        index = np.r_[:kept] if is_last else np.r_[:kept, 1 - kept : 0]
        share = np.where(2 * abs(index) == count, 0.5, 1.0)  # ±Nyquist split their amplitude.
        spectrum = np.moveaxis(np.moveaxis(spectrum, axis, -1)[..., index] * share, -1, axis)
    return basis.resize(spectrum.ravel(), modes)


class System:
    """The ODEs ds/dt = linear · s + nonlinear(s, t) for states [mu, time, field, mode].

    On a periodic domain the state is the spectrum. On a line it is seen from a frame that moves
    at `drift`, which takes constant transport out of the equation exactly, so that its speed never
    limits a step. With x in the equation the frame stands still.
    """

    def __init__(
        self, spec: Spec, basis: Basis, mu: Array, panels: PanelGrid | None = None
    ) -> None:
        """Formulas are evaluated on the basis's own grid, or on `panels`."""
        self.spec, self.basis, self.mu = spec, basis, mu
        self._panels, self.sampler = panels, panels or basis
        self.xp = xp = array_namespace(mu)
        self.parameters = {name: mu[:, i, None, None] for i, name in enumerate(spec.parameters)}
        self.grid = self.sampler.grid(mu)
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
                (factor * self.symbol(field, order) for order, factor in term.items()),
                start=zero * basis.indices(mu)[0],
            )
            for field, term in enumerate(terms)
        ]
        self.linear = xp.stack(symbols, axis=-2)

    def take(self, rows: Array) -> "System":
        return type(self)(self.spec, self.basis, self.mu[rows], self._panels)

    def symbol(self, field: int, order: Order) -> Array:
        """What a derivative of an `Equation`'s linear part multiplies the field's state by."""
        return self.basis.derivative(order, self.mu)

    def to_state(self, spectrum: Array) -> Array:
        return spectrum

    def to_spectrum(self, state: Array, t: Array) -> Array:
        return state

    def boundary_miss(self, spectrum: Array, t: Array) -> Array | None:
        return None

    def nonlinear(self, state: Array, t: Array) -> Array:
        """Everything but the linear part, at the times t [mu, time]."""
        values = Values(self, state, t)
        return self.stack([values.spectrum_of(equation.rest) for equation in self.spec.equations])

    def varying_factors(self, state: Array, t: Array) -> Iterator[tuple[int, Order, Array]]:
        """Factors, on the grid, of the fields' own even derivatives that are not in `linear`."""
        spec = self.spec
        for field, equation in enumerate(spec.equations):
            for name in equation.rest_names & spec.derivatives.keys():
                owner, order = spec.derivatives[name]
                if owner == spec.fields[field] and any(order) and not any(n % 2 for n in order):
                    values = Values(self, self.to_spectrum(state, t), t)
                    base, size = evaluate(equation.rest, values), self.xp.max(abs(values[name]))
                    values[name] = values[name] + (nudge := 1e-3 * float(size) or 1.0)
                    yield field, order, (evaluate(equation.rest, values) - base) / nudge

    def rate(
        self, spectrum: Array, t: Array, derivatives: Mapping[str, Array] | None = None
    ) -> Array:
        """∂u/∂t in the frame at rest. `derivatives` on the grid replace the spectral ones."""
        if derivatives or not self.basis.is_periodic:
            values = Values(self, spectrum, t)
            values.update(derivatives or {})
            return self.stack([values.by_grid(rate) for rate in self.spec.rates])
        linear = self.linear
        if self.drift is not None:
            linear = linear - self.drift * self.basis.derivative((1,), t)
        return linear * spectrum + self.nonlinear(spectrum, t)

    def outputs(self, spectrum: Array, t: Array) -> Array:
        """The spectra of the fields, and then of those derived from them."""
        values = Values(self, spectrum, t)
        return self.stack([values.spectrum_of(name) for name in self.spec.outputs])

    def stack(self, fields: list[Array]) -> Array:
        return fields[0][:, :, None] if len(fields) == 1 else self.xp.stack(fields, axis=2)


class Values(dict[str, Array]):
    """Every name's values on the grid for one state, each worked out when it is first needed."""

    def __init__(self, system: System, spectrum: Array, t: Array) -> None:
        super().__init__(system.parameters, **system.grid, t=t[..., None])
        self._system, self._first = system, spectrum[:, :, 0]
        self._spectra = {name: spectrum[:, :, i] for i, name in enumerate(system.spec.fields)}

    def __missing__(self, name: str) -> Array:
        to_grid = self._system.sampler.to_grid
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

    def by_grid(self, expression: Expression) -> Array:
        return self._project(evaluate(expression, self))

    def _project(self, values: Array) -> Array:
        sampler = self._system.sampler
        shape = (*self._first.shape[:2], sampler.grid_size)
        if getattr(values, "shape", ()) != shape:
            values = array_namespace(self._first).broadcast_to(values + 0 * self["x"], shape)
        return sampler.from_grid(values)
