"""A spec's equations on a basis, for a batch of μ: what the solver steps and training fits."""

from array_api_compat import array_namespace

from ._arrays import Array
from ._basis import FourierBasis
from ._expression import evaluate, names
from ._spec import Spec

# Initial data with a kink alias on the working grid, so they are projected from a finer one.
_MIN_PROJECTION_POINTS = 4096


def initial_spectrum(spec: Spec, basis: FourierBasis, mu: Array) -> Array:
    """The initial condition as [mu, field, mode]."""
    xp = array_namespace(mu)
    x = basis.grid(mu, max(_MIN_PROJECTION_POINTS, 2 * basis.grid_size))
    values = {name: mu[:, i, None] for i, name in enumerate(spec.parameters)} | {"x": x}
    spectra = [basis.from_grid(evaluate(u, values) + xp.zeros_like(x)) for u in spec.initial]
    shape = (mu.shape[0], basis.modes)
    return xp.stack([xp.broadcast_to(spectrum, shape) for spectrum in spectra], axis=1)


class System:
    """The ODEs dc/dt = linear · c + nonlinear(c, t) for spectra [mu, time, field, mode].

    They hold in a frame that moves at `drift`, which takes constant transport out of the equation
    exactly, so that its speed never limits a step. With x in the equation the frame stands still.
    """

    def __init__(self, spec: Spec, basis: FourierBasis, mu: Array) -> None:
        self.basis = basis
        self._spec, self._mu = spec, mu
        self._xp = xp = array_namespace(mu)
        parameters = {name: mu[:, i, None, None] for i, name in enumerate(spec.parameters)}
        used = set().union(*(names(equation.rest) for equation in spec.equations))
        self._constants = parameters | {"x": basis.grid(mu)}
        self._derivatives = {
            name: (field, basis.derivative(order, mu) if order else None)
            for name, (field, order) in spec.derivatives.items()
            if name in used
        }

        zero = xp.zeros_like(mu[:, :1, None])
        terms = [
            {order: evaluate(factor, parameters) + zero for order, factor in linear.items()}
            for linear in (equation.linear for equation in spec.equations)
        ]
        drift = zero
        if "x" not in used and 1 in terms[0]:
            drift = -terms[0].pop(1)
            for other in terms[1:]:
                other[1] = other.get(1, zero) + drift
        symbols = [
            sum(
                (factor * basis.derivative(order, mu) for order, factor in term.items()),
                start=zero * basis.wavenumbers(mu),
            )
            for term in terms
        ]
        self.drift = drift[..., None]
        self.linear = xp.stack(symbols, axis=-2)

    def take(self, rows: Array) -> "System":
        return System(self._spec, self.basis, self._mu[rows])

    def nonlinear(self, spectrum: Array, t: Array) -> Array:
        """Everything but the linear part, at the times t [mu, time]."""
        values = self._constants | {"t": t[..., None]}
        for name, (field, factor) in self._derivatives.items():
            modes = spectrum[:, :, field]
            values[name] = self.basis.to_grid(modes if factor is None else factor * modes)
        shape = (*spectrum.shape[:2], self.basis.grid_size)
        result = self._xp.zeros_like(spectrum)
        for field, equation in enumerate(self._spec.equations):
            if equation.rest != 0.0:
                rest = evaluate(equation.rest, values)
                if getattr(rest, "shape", ()) != shape:
                    rest = self._xp.broadcast_to(rest + 0 * values["x"], shape)
                result[:, :, field] = self.basis.from_grid(rest)
        return result

    def rate(self, spectrum: Array, t: Array) -> Array:
        """∂u/∂t in the frame at rest."""
        transport = self.drift * self.basis.derivative(1, t)
        return (self.linear - transport) * spectrum + self.nonlinear(spectrum, t)
