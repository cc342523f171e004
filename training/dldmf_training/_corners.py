"""Solving a spec at a few corners of its range, to see whether and how it can be solved."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from dldmf_model import Spec, SpecError
from dldmf_model.problem import EvaluationPoints, Goal, Output, ParameterBox, spec_error_at
from dldmf_model.solvers import NumericalSolver, Task
from dldmf_model.spaces import Basis
from dldmf_model.support import Doubles, MuBatch

from ._choices import TIMES
from ._solutions import CONVERGED, has_converged, time_weights

_SOLVED_CORNERS = 8
_GOAL = Goal(1e-4, 1e-2)


@dataclass(frozen=True)
class Corner:
    """The solver's try at one μ."""

    mu: dict[str, float]
    least: list[float]
    largest: list[float]
    error: float
    """Its relative RMS error, at the worst time that is not right after a jump."""
    failure: str | None
    """Why it did not converge, if it did not."""


def corners_of(spec: Spec, inside: MuBatch, rng: np.random.Generator) -> MuBatch:
    """Some corners, and two of the μ from `inside`."""
    corners = ParameterBox(spec.parameters, spec.region.mu).corners(rng)
    return np.concatenate([corners[:_SOLVED_CORNERS], inside[:2]])


def named(spec: Spec, mu: Float64[ndarray, " parameter"]) -> dict[str, float]:
    """A μ by the parameters' names."""
    return dict(zip(spec.parameters, mu.tolist(), strict=True))


def refusal(
    spec: Spec, place: str, cause: str, mu: Float64[ndarray, " parameter"], why: str = ""
) -> SpecError:
    at = ", ".join(f"{name}={value:g}" for name, value in named(spec, mu).items())
    return spec_error_at(
        spec.text, place, f"{cause} for {at}: {why}" if why else f"{cause} for {at}"
    )


def solve_on_basis(
    solver: NumericalSolver, basis: Basis, mu: MuBatch, mean: Doubles
) -> tuple[Doubles, list[Corner]]:
    """u [output, mu, time, grid] less the fields' `mean`, and how the solver fared.

    It refuses the spec if any μ blows up, or if none converges.
    """
    spec = solver.spec
    t, outputs = spec.horizon * TIMES, [Output(field) for field in range(len(spec.outputs))]
    where, place = EvaluationPoints.grid(t, *basis.axes(t)), spec.places[0]
    solved = solver.solve(
        mu, Task(where, outputs, [_GOAL] * len(outputs), network_modes=basis.modes)
    )
    u = np.array([result.value for result in solved.results]).reshape(
        len(outputs), len(mu), len(t), -1
    )
    errors = np.max([result.rms_error[:, 0] for result in solved.results], axis=0)
    is_converged = has_converged(errors, time_weights(t, spec.horizon))
    too_sharp = f"the solution is too sharp for {basis.modes} modes"
    failures = [solved.failures.get(row, too_sharp) for row in range(len(mu))]
    is_finite = np.isfinite(u).all(axis=(0, 2, 3))
    blown_up = np.flatnonzero(~is_finite & np.isfinite(u[:, :, 0]).all(axis=(0, 2)))
    if len(blown_up) or not (is_converged & is_finite).any():
        row = blown_up[0] if len(blown_up) else 0
        raise refusal(spec, place, "the solver fails", mu[row], failures[row])

    whole = u + np.pad(mean, (0, len(u) - len(mean)))[:, None, None, None]
    tried = []
    for row, own in enumerate(errors):
        counts = own <= CONVERGED if is_converged[row] else own >= 0
        values = whole[:, row, counts]
        tried.append(
            Corner(
                named(spec, mu[row]),
                values.min(axis=(1, 2)).tolist(),
                values.max(axis=(1, 2)).tolist(),
                float(own[counts].max()),
                None if is_converged[row] and is_finite[row] else failures[row],
            )
        )
    return u, tried
