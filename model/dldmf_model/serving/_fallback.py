"""The solver, as the one who answers what the surrogate cannot."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Float64
from numpy import ndarray

from ..problem import Goal
from ..solvers import Solver, Task
from ..support import CancelCheck, MuBatch
from ._routing import Plan

ROUNDING = float(np.finfo(np.float32).eps) / 2
FINER_THAN_FLOAT32 = "the tolerance is finer than float32 can hold"

# The solver's own errors are estimated, not bounded, so it aims well inside the tolerances. Its
# pointwise errors come with a margin of their own.
_SHARE_FOR_THE_RMS, _SHARE_FOR_A_VALUE = 0.25, 0.5


@dataclass(frozen=True)
class NumericalAnswer:
    values: Float[ndarray, "output mu block time *point"]
    """As `Solved.values`."""
    errors: Float64[ndarray, "error mu"]
    """As `ErrorModel.estimate` gives them."""
    failures: Mapping[int, str]


def solve_numerically(
    solver: Solver, plan: Plan, mu: MuBatch, raise_if_cancelled: CancelCheck
) -> NumericalAnswer:
    """Solve some of a plan's μ. With an exact start, the caller fills in the values at t = 0."""
    query = plan.query
    if plan.exact_start and not query.latest:
        values = np.empty((len(query.outputs), len(mu), *query.where.shape), np.float32)
        return NumericalAnswer(values, np.zeros((2 * len(values), len(mu))), {})
    goals = [
        Goal(
            _SHARE_FOR_THE_RMS * relative,
            _SHARE_FOR_A_VALUE * relative,
            _SHARE_FOR_A_VALUE * absolute,
        )
        for relative, absolute in query.limits().reshape(-1, 2)
    ]
    if min(goal.pointwise for goal in goals) < ROUNDING:
        failures = dict.fromkeys(range(len(mu)), FINER_THAN_FLOAT32)
        return NumericalAnswer(np.empty((0, 0, 0, 0)), np.empty((0, 0)), failures)
    task = Task(plan.after_start, query.outputs, goals, raise_if_cancelled, np.float32)
    solved, errors = solver.solve(mu, task), []
    values, gain = solved.values, query.gain if query.domain_reduction else 1.0
    for result, rounding in zip(solved.results, rounding_error(values) / gain, strict=True):
        result.error += rounding[:, None, None]
        result.rms_error += ROUNDING
        errors += [result.relative_error.max(axis=(1, 2)), result.error.max(axis=(1, 2))]
    return NumericalAnswer(values, np.array(errors), solved.failures)


def rounding_error(
    values: Float[ndarray, "output mu block time *point"],
) -> Float64[ndarray, "output mu"]:
    """What float32 may cost any of the values [output, mu, ...]."""
    flat = values.reshape(*values.shape[:2], -1)
    return ROUNDING * np.maximum(flat.max(axis=-1), -flat.min(axis=-1), dtype=float)
