"""The solver, as the one who answers what the surrogate cannot."""

import math
from collections.abc import Sequence

import numpy as np

from ._arrays import Doubles, Singles
from ._query import Query
from ._sensitivities import with_derivative
from ._solver import Solver
from ._spec import Spec
from ._surrogate import Check

# The solver's own error is estimated, not bounded, so it aims well inside the tolerance.
_SHARE_OF_TOLERANCE = 0.25
_ROUNDING = float(np.finfo(np.float32).eps) / 2
_FOR_DERIVATIVES = 1e-4  # They are rougher than u, by which convergence is judged.


def solve_numerically(
    spec: Spec, magnitude: Sequence[float], query: Query, mu: Doubles, check: Check
) -> tuple[Singles, Doubles]:
    """u and its derivatives [1 + along, mu, ...], and each μ's error: inf if it failed."""
    accuracy = _SHARE_OF_TOLERANCE * query.tolerance
    sizes, name = dict(zip(spec.outputs, magnitude, strict=True)), spec.outputs[query.field]

    def solve(problem: Spec, output: str, accuracy: float) -> tuple[Singles, Doubles]:
        # What was added to the problem has no size, and so no say in when it has converged.
        solver = Solver(problem, [sizes.get(name, math.inf) for name in problem.outputs])
        outputs = [problem.outputs.index(output)]
        u, error = solver.solve(mu, query.where, outputs, accuracy, dtype=np.float32, check=check)
        return u, error.max(axis=(1, 2))

    u, error = solve(spec, name, accuracy)
    converged = (error <= accuracy) & (query.tolerance >= 2 * _ROUNDING)
    parts = [u]
    for along in query.along if converged.all() else ():
        problem = with_derivative(spec, query.field, along)
        derivative, doubt = solve(problem, problem.outputs[-1], min(accuracy, _FOR_DERIVATIVES))
        parts.append(derivative)
        converged &= doubt <= accuracy
    return np.concatenate(parts) if query.along else u, np.where(
        converged, error + _ROUNDING, math.inf
    )
