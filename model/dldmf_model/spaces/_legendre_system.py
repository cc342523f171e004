"""A spec's equations on a bounded interval."""

from functools import cached_property, lru_cache

import numpy as np
from jaxtyping import Float

from ..problem import Order, evaluate
from ..support import Array, Doubles
from ._legendre import LegendreBasis, as_array_like, matmul_rows
from ._spectral_system import LazyFields, Spectra, SpectralSystem

Factors = tuple[tuple[float, float], tuple[float, float]]
"""Of the value and of the slope, at the left end and at the right."""


@lru_cache(maxsize=64)
def _modes(basis: LegendreBasis, factors: Factors | None) -> tuple[Doubles, Doubles, Doubles]:
    """The eigenvalues and orthonormal eigenfunctions of ∂²/∂x² under the conditions, and two lifts.

    Eigenfunctions and lifts are spectra, one to a row. The lifts are orthogonal to the
    eigenfunctions; each has the target 1 at its own end and 0 at the other. Two rows of zeros
    stand in for the eigenfunctions that the conditions use up.
    """
    if factors is None:
        return np.zeros(basis.modes), np.eye(basis.modes), np.zeros((2, basis.modes))
    conditions = np.einsum("kme,ek->me", basis.ends(), np.array(factors))
    sizes = np.linalg.norm(conditions, axis=0)
    if not np.isfinite(sizes).all():  # Such a row fails by itself, as one that blows up does.
        values, functions, lifts = _modes(basis, None)
        return np.nan * values, functions, lifts
    free = np.linalg.qr(conditions / sizes, mode="complete").Q[:, 2:].T
    second = free @ basis.derivative((2,), conditions) @ free.T
    values, vectors = np.linalg.eigh((second + second.T) / 2)
    functions = np.pad(vectors.T[::-1] @ free, ((0, 2), (0, 0)))
    return (
        np.pad(values[::-1], (0, 2)),
        functions,
        np.linalg.pinv(conditions / sizes) / sizes[:, None],
    )


class LegendreSystem(SpectralSystem):
    """The state is u's projection on the eigenfunctions of ∂²/∂x², in which diffusion is diagonal.

    The two components that this leaves out follow from the boundary conditions at that time. So
    a target may change with t, and need not agree with the initial condition.
    """

    basis: LegendreBasis

    @cached_property
    def _factors(self) -> list[Doubles | None]:
        """For each field with conditions: [mu, left or right, of value or of slope]."""
        mu = np.array(self.mu.tolist())
        parameters = dict(zip(self.spec.parameters, mu.T, strict=True))

        def of(factor: Array) -> Doubles:
            return evaluate(factor, parameters) + np.zeros(len(mu))

        return [
            None
            if not ends
            else np.array([[of(e.of_value), of(e.of_slope)] for e in ends]).transpose(2, 0, 1)
            for ends in self.spec.robin_conditions
        ]

    @cached_property
    def _eigen(self) -> list[list[Array]]:
        """For each field, `_modes` with a leading axis: one for each μ, or one for all."""
        found = []
        for factors in self._factors:
            rows: Array = [None]
            if factors is not None:
                # Training needs only test functions, and any row's will do for all.
                is_shared = not isinstance(self.mu, np.ndarray) or (factors == factors[0]).all()
                rows = [
                    tuple(map(tuple, row)) for row in factors[: 1 if is_shared else None].tolist()
                ]
            parts = zip(*(_modes(self.basis, row) for row in rows), strict=True)
            found.append(
                [as_array_like(p[0][None] if len(p) == 1 else np.stack(p), self.mu) for p in parts]
            )
        return found

    def symbol(self, field: int, order: Order) -> Array:
        values = self._eigen[field][0][:, None]
        return values if order == (2,) else 0 * values + 1

    def _targets(self, field: int, t: Float[Array, "#mu #time"]) -> Float[Array, "mu time 2"]:
        values = self.parameters | {"t": t[..., None]}
        zero = 0 * t[..., None] + 0 * self.mu[:, :1, None]
        ends = self.spec.robin_conditions[field]
        return self.xp.concat(
            [evaluate(end.target, values) + zero for end in ends] or [zero] * 2, axis=-1
        )

    def to_state(self, spectrum: Spectra) -> Spectra:
        fields = enumerate(self._eigen)
        return self.stack(
            [_by_row(spectrum[:, :, i], functions.mT) for i, (_, functions, _) in fields]
        )

    def _lift(self, field: int, t: Float[Array, "#mu #time"]) -> Float[Array, "mu time mode"]:
        return _by_row(self._targets(field, t), self._eigen[field][2])

    def to_spectrum(self, state: Spectra, t: Float[Array, "#mu #time"]) -> Spectra:
        fields = enumerate(self._eigen)
        return self.stack(
            [_by_row(state[:, :, i], rows) + self._lift(i, t) for i, (_, rows, _) in fields]
        )

    def nonlinear(self, state: Spectra, t: Float[Array, "#mu #time"]) -> Spectra:
        values, parts = LazyFields(self, self.to_spectrum(state, t), t), []
        for field, equation in enumerate(self.spec.equations):
            # The linear part acts on the eigenfunctions alone; the lift diffuses too.
            diffusivity = evaluate(equation.linear.get((2,), 0.0), self.parameters)
            lifted = diffusivity * _by_row(self._targets(field, t), self._lift_laplacians[field])
            parts.append(values.spectrum_of(equation.rest) + lifted)
        return self.to_state(self.stack(parts))

    def state_rate(self, spectrum: Spectra, t: Float[Array, "#mu #time"]) -> Spectra:
        state = self.to_state(spectrum)
        return self.linear * state + self.nonlinear(state, t)

    @cached_property
    def _lift_laplacians(self) -> list[Array]:
        return [lifts @ self.basis.derivative((2,), self.mu) for _, _, lifts in self._eigen]

    def boundary_residual(
        self, spectrum: Spectra, t: Float[Array, "#mu #time"]
    ) -> Float[Array, "mu time field end"]:
        """[mu, time, field, left or right] in the field's units; zero without conditions."""
        at_ends, length = as_array_like(self.basis.ends(), spectrum), self.basis.lengths[0]
        residuals = []
        for field, factors in enumerate(self._factors):
            value, slope = (spectrum[:, :, field] @ matrix for matrix in at_ends)
            if factors is None:
                residuals.append(0 * value)
                continue
            a, b = (as_array_like(factors[:, None, :, kind], spectrum) for kind in (0, 1))
            residuals.append(
                (a * value + b * slope - self._targets(field, t)) / (abs(a) + abs(b) / length)
            )
        return self.stack(residuals)


def _by_row(values: Array, matrices: Array) -> Array:
    return matmul_rows(values, matrices[0]) if matrices.shape[0] == 1 else values @ matrices
