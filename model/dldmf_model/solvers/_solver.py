"""The `Solver` seam: one signature for every numerical solver, and for the surrogate."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple, Protocol, TypeAlias

import numpy as np
from jaxtyping import Float, Float64
from numpy import ndarray

from ..problem import EvaluationPoints, Floors, Goal, Output, Result, Spec, SpecDetailFinder
from ..spaces import InitialCondition
from ..support import Array, CancelCheck, MuBatch, never_cancelled

_SAMPLES_IN_A_BUDGET = 100


class Task(NamedTuple):
    """What is asked for each μ."""

    where: EvaluationPoints
    outputs: Sequence[Output]
    """They share one reduction, or have none."""
    goals: Sequence[Goal] = ()
    """One for each output. A numerical solver refines until it meets them; a network cannot."""
    raise_if_cancelled: CancelCheck = never_cancelled
    dtype: type = np.float64
    """The precision that the values need. A network's are always float32."""
    network_modes: float | None = None
    """Set when a network with so many modes is being measured, where any part of an answer is of
    use. A μ that misses its goals is then still recorded, and refinement ends at a time that is
    far off with more modes than these."""
    known_error: Float64[ndarray, " mu"] | None = None
    """The first output's error at any point, for a solver that cannot estimate its own. An extreme
    is sought no more closely than that."""
    keeps_ends: bool = False
    """Whether to fill in `Result.ends`. The task must then be for fields, at one time."""


class Solved(NamedTuple):
    """A solver's answer."""

    values: Float[ndarray, "output mu block time *point"]
    results: Sequence[Result] = ()
    """For each output, its values and its errors [mu, block, time]. A network gives none."""
    failures: Mapping[int, str] = {}
    """For each row that missed a goal, the cause."""
    sampling_error: Float64[ndarray, "output mu"] | None = None
    """What a network's search for an extreme adds to `Task.known_error`."""


Answers: TypeAlias = list[tuple[Array, Float64[ndarray, "error mu"]]]
"""For each of some tasks: the values, and their errors."""


def joined_rows(pieces: Sequence[Answers]) -> Answers:
    """The answers for several sets of μ, as those for one."""
    if len(pieces) == 1:
        return pieces[0]
    by_part = zip(*pieces, strict=True)
    return [(np.hstack([v for v, _ in own]), np.hstack([e for _, e in own])) for own in by_part]


class Solver(Protocol):
    """Anything that solves a spec's equations.

    The contract, which `tests/model/solvers/test_solver_contract.py` checks for every kind:

    - The values come in the order of the outputs, the μ, the times and the points as given.
    - A μ's values do not depend on the other μ, beyond their errors.
    - A μ that fails is listed with its cause, and does not disturb the others.
    - Long work calls `raise_if_cancelled`, and stops with its exception.
    """

    def solve(self, mu: MuBatch, task: Task) -> Solved: ...


class NumericalSolver(ABC):
    """A `Solver` that refines until it meets the goals, in float64, and estimates its errors.

    Args:
        magnitude: Each output's typical size, for the `Floors`. With None, each solution's own
            span stands in, which a solver may not support.
        rate: The problem's typical rate of change, for the same.
    """

    goal_shares: ClassVar[tuple[float, float]]
    """What a request should ask of it, as shares of its RMS and of its pointwise tolerance.

    Its errors are estimated and not bounded, so it aims inside the tolerances.
    """

    shares_solutions: ClassVar[bool] = False
    """Whether `solve_together` reads all its tasks off one solution."""

    def __init__(self, spec: Spec, magnitude: Sequence[float] | None, rate: float = 0.0) -> None:
        sizes = (1.0,) * len(spec.outputs) if magnitude is None else tuple(magnitude)
        self.spec, self.floors = spec, Floors(spec, sizes, rate, magnitude is None)
        self.detail = SpecDetailFinder(spec)
        self.initial = InitialCondition(spec, self.detail.start)

    @property
    def _work_factor(self) -> float:
        """The budget grows with the signals, so that a long series is no harder than a short."""
        return 1 + self.detail.samples / _SAMPLES_IN_A_BUDGET

    def solve(self, mu: MuBatch, task: Task) -> Solved:
        return self.solve_together(mu, [task])[0]

    def solve_together(self, mu: MuBatch, tasks: Sequence[Task]) -> list[Solved]:
        """Several tasks, from one solution if it can. A μ that fails one fails them all."""
        values: list[Array] = []
        results = []
        for task in tasks:
            values.append(
                np.full((len(task.outputs), len(mu), *task.where.shape), np.nan, task.dtype)
            )
            shape = (len(mu), *task.where.t.shape)
            results.append(
                [
                    Result(
                        self.floors.span(output, mu),
                        np.full(shape, np.inf),
                        np.full(shape, np.inf),
                        own,
                        ends={} if task.keeps_ends else None,
                    )
                    for own, output in zip(values[-1], task.outputs, strict=True)
                ]
            )
        with np.errstate(all="ignore"):
            failures = self._fill(mu, tasks, results)
        return [Solved(*pair, failures) for pair in zip(values, results, strict=True)]

    @abstractmethod
    def _fill(
        self, mu: MuBatch, tasks: Sequence[Task], results: Sequence[Sequence[Result]]
    ) -> dict[int, str]:
        """Write into the results' arrays, and return the cause for each row that failed."""
