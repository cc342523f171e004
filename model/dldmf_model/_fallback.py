"""The solver, as the one who answers what the surrogate cannot."""

from dataclasses import dataclass

import numpy as np

from ._arrays import Array, Doubles
from ._blocks import Blocks
from ._output import Goal
from ._query import Query
from ._solver import Solver
from ._surrogate import Check

ROUNDING = float(np.finfo(np.float32).eps) / 2
FINER_THAN_FLOAT32 = "the tolerance is finer than float32 can hold"

# The solver's own errors are estimated, not bounded, so it aims well inside the tolerances. Its
# pointwise errors come with a margin of their own.
_SHARE_FOR_THE_RMS, _SHARE_FOR_A_VALUE = 0.25, 0.5


@dataclass(frozen=True)
class NumericalAnswer:
    values: Array
    """[output, mu, *where.shape], or [output, mu, 1, time] for a reduction over the domain."""
    errors: Doubles
    """As `ErrorModel.estimate` gives them."""
    failures: dict[int, str]


def solve_numerically(
    solver: Solver, query: Query, mu: Doubles, exact_start: bool, check: Check
) -> NumericalAnswer:
    """With `exact_start`, the values at t = 0 are left for the caller to fill in."""
    where, reduction = query.where, query.domain_reduction
    if exact_start and not query.latest:
        shape = where.shape if reduction is None else where.t.shape
        values = np.empty((len(query.outputs), len(mu), *shape), np.float32)
        return NumericalAnswer(values, np.zeros((2 * len(values), len(mu))), {})
    if exact_start:
        where = Blocks(np.where(where.t > 0, where.t, query.latest), where.space)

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
        return NumericalAnswer(None, np.zeros(0), failures)
    solved = solver.solve(
        mu, where, query.outputs, goals, reduction=reduction, dtype=np.float32, check=check
    )
    found, errors = [result.value for result in solved.results], []
    values = found[0][None] if len(found) == 1 else np.stack(found)
    gain = 1.0 if reduction is None else reduction.gain
    for result, rounding in zip(solved.results, rounding_error(values) / gain, strict=True):
        result.error += rounding[:, None, None]
        result.rms_error += ROUNDING
        errors += [result.relative_error.max(axis=(1, 2)), result.error.max(axis=(1, 2))]
    return NumericalAnswer(values, np.array(errors), solved.failures)


def rounding_error(values: Array) -> Doubles:
    """[output, mu]: what float32 may cost any of the values [output, mu, ...]."""
    flat = values.reshape(*values.shape[:2], -1)
    return ROUNDING * np.maximum(flat.max(axis=-1), -flat.min(axis=-1), dtype=float)
