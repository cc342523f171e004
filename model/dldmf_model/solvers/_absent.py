"""What stands in for the solver of a model from data."""

from collections.abc import Sequence
from functools import cache

from ..problem import Floors, Result, Spec
from ..spaces import InitialCondition
from ..support import MuBatch
from ._solver import NumericalSolver, Task


class AbsentSolver(NumericalSolver):
    """It fails for every μ. It still has the floors by which errors are judged."""

    goal_shares = (1.0, 1.0)

    def __init__(self, spec: Spec, magnitude: Sequence[float], rate: float) -> None:
        self.spec, self.floors = spec, Floors(spec, tuple(magnitude), rate)
        self.initial = _UnknownStart(spec)

    def _fill(
        self, mu: MuBatch, tasks: Sequence[Task], results: Sequence[Sequence[Result]]
    ) -> dict[int, str]:
        return dict.fromkeys(range(len(mu)), "a model from data has no solver")


class _UnknownStart(InitialCondition):
    """It has no formula, so the surrogate answers at t = 0 too."""

    def __init__(self, spec: Spec) -> None:
        self.spec, self.formula = spec, cache(lambda _: None)
