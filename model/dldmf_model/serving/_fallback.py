"""The solver, as the one who answers what the surrogate cannot."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float, Float64
from numpy import ndarray

from ..problem import Goal, Sampled
from ..solvers import NumericalSolver, Solved, Task
from ..support import CancelCheck, MuBatch
from ._query import Query
from ._routing import Plan

_LEAST_ROUNDING = 1e-12  # A float64 solution has lost a few digits on the way.


@dataclass(frozen=True)
class NumericalAnswer:
    values: Float[ndarray, "output mu block time *point"]
    """As `Solved.values`."""
    errors: Float64[ndarray, "error mu"]
    """As `ErrorModel.estimate` gives them."""
    failures: Mapping[int, str]
    ends: Mapping[int, tuple[Sampled, Sampled]]
    """As `Result.ends`."""
    spans: Sequence[Float64[ndarray, " mu"]] = ()


def solve_numerically(
    solver: NumericalSolver,
    plans: Sequence[Plan],
    mu: MuBatch,
    dtype: type,
    raise_if_cancelled: CancelCheck,
    ends: Sequence[Task] = (),
) -> list[NumericalAnswer]:
    """Solve the plans for some μ, and then any tasks that keep their `ends`.

    With an exact start, the caller fills in the values at t = 0.
    """
    tasks = {
        index: Task(
            plan.after_start,
            plan.query.outputs,
            _goals(plan.query, *solver.goal_shares),
            raise_if_cancelled,
            dtype,
        )
        for index, plan in enumerate(plans)
        if plan.query.latest or not plan.exact_start
    } | dict(enumerate(ends, len(plans)))
    if any(
        goal.pointwise < relative_rounding(dtype) for task in tasks.values() for goal in task.goals
    ):
        failures = dict.fromkeys(range(len(mu)), too_fine_for(dtype))
        return [NumericalAnswer(np.empty((0, 0, 0, 0)), np.empty((0, 0)), failures, {})] * max(
            len(plans), 1
        )
    solved = (
        dict(zip(tasks, solver.solve_together(mu, [*tasks.values()]), strict=True)) if tasks else {}
    )
    answers = [
        _with_rounding(solved[index], query.gain if query.domain_reduction else 1.0)
        if index in solved
        else NumericalAnswer(
            np.empty((len(query.outputs), len(mu), *query.where.shape), dtype),
            np.zeros((2 * len(query.outputs), len(mu))),
            next(iter(solved.values())).failures if solved else {},
            {},
        )
        for index, (query, *_) in enumerate(plans)
    ]
    return answers + [_with_rounding(solved[len(plans) + i], 1.0) for i in range(len(ends))]


def _goals(query: Query, of_rms: float, of_values: float) -> list[Goal]:
    return [
        Goal(of_rms * relative, of_values * relative, of_values * absolute)
        for relative, absolute in query.limits().reshape(-1, 2)
    ]


def _with_rounding(solved: Solved, gain: float) -> NumericalAnswer:
    errors = []
    for result, rounding in zip(solved.results, rounding_error(solved.values) / gain, strict=True):
        result.error += rounding[:, None, None]
        result.rms_error += relative_rounding(solved.values.dtype)
        errors += [result.relative_error.max(axis=(1, 2)), result.error.max(axis=(1, 2))]
    return NumericalAnswer(
        solved.values,
        np.array(errors),
        solved.failures,
        solved.results[0].ends or {},
        [own.span for own in solved.results],
    )


def relative_rounding(dtype: type | np.dtype[Any]) -> float:
    return max(float(np.finfo(dtype).eps) / 2, _LEAST_ROUNDING)


def too_fine_for(dtype: type | np.dtype[Any]) -> str:
    return f"the tolerance is finer than {np.dtype(dtype)} can hold"


def rounding_error(
    values: Float[ndarray, "output mu block time *point"],
) -> Float64[ndarray, "output mu"]:
    """What their precision may cost any of the values."""
    flat = values.reshape(*values.shape[:2], -1)
    size = np.maximum(flat.max(axis=-1), -flat.min(axis=-1), dtype=float)
    return float(np.finfo(values.dtype).eps) / 2 * size
