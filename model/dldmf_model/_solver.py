"""The reference solver: spectral in space, and checked by refinement."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ._arrays import Doubles
from ._basis import Basis
from ._blocks import Blocks
from ._characteristics import Characteristics, can_follow, transport_speeds
from ._detail import ProblemDetailFinder
from ._initial import InitialCondition
from ._output import Floors, Goal, Output, Result
from ._reduction import Reduction
from ._refinement import Refinement, Task, effort_for
from ._resolution import Resolution
from ._scan import TooIntricateError
from ._spec import Spec
from ._spectral import Discretiser
from ._stepping import Budget, OutOfWorkError

_LEVELS_BEFORE_CHARACTERISTICS = 4
_VALUES_FOR_A_ROW = 2**12


@dataclass(frozen=True)
class Solved:
    results: list[Result]
    """For each output: values [mu, *where.shape], and errors [mu, block, time] that may be inf."""
    failures: dict[int, str]
    """For each row that missed a goal, the cause."""


class Solver:
    """Solves a spec's equations numerically, in float64.

    Each μ is solved again and again, with more modes and shorter steps each time, until two
    solutions agree everywhere in the domain. The finer one is returned, and their difference gives
    its errors. `magnitude` and `rate` are those of `Floors`.
    """

    def __init__(
        self,
        spec: Spec,
        magnitude: Sequence[float],
        rate: float = 0.0,
        most_modes: float = math.inf,
    ) -> None:
        self._spec, self._effort = spec, effort_for(spec, most_modes)
        self.floors, self.detail = Floors(spec, tuple(magnitude), rate), ProblemDetailFinder(spec)
        self.initial = InitialCondition(spec, self.detail.start)
        self._discretiser = Discretiser(self.floors, self.initial, Resolution(spec))

    def solve(
        self,
        mu: Doubles,
        where: Blocks,
        outputs: Sequence[Output],
        goals: Sequence[Goal],
        *,
        reduction: Reduction | None = None,
        modes_to_judge: float | None = None,
        dtype: type = np.float64,
        check: Callable[[], None] = lambda: None,
    ) -> Solved:
        """The `outputs` at `where`, each refined until it meets its goal.

        Args:
            reduction: One over the whole domain. The values are then [mu, 1, time].
            modes_to_judge: For measuring a network with so many modes, where any part of an
                answer is of use. A μ that misses its goals is still recorded, and a time is given
                up once it is far off with more modes than these.
            check: Called now and then, and may raise to stop the work.
        """
        shape = where.shape if reduction is None else where.t.shape
        results = [
            Result(
                np.full((len(mu), *shape), np.nan, dtype),
                self.floors.span(output, mu),
                *np.full((2, len(mu), *where.t.shape), np.inf),
            )
            for output in outputs
        ]
        task = Task(outputs, goals, reduction, modes_to_judge, Budget(0, check))
        task.budget.work, failures = (
            self._effort.work_for_a_call * min(task.copies, 2),
            dict[int, str](),
        )
        with np.errstate(all="ignore"):
            is_local = np.isfinite(transport_speeds(self._spec, mu))
            is_local &= can_follow(self._spec, outputs, reduction)
            if modes_to_judge is not None and task.copies > 1:
                is_local[:] = False  # They are slow, and what a basis misses a network does too.
            # A few levels are quicker than characteristics; beyond them, those win.
            levels = np.where(is_local, _LEVELS_BEFORE_CHARACTERISTICS, math.inf)
            refinement = Refinement(self._discretiser, self.detail, self._effort, task)
            times = 2 * self._effort.times_at_once // (1 + task.copies)
            for place, tile in where.tiles(times, where.t.size * where.points):
                rows = np.arange(len(mu))
                if modes_to_judge is None:
                    rows = np.setdiff1d(rows, list(failures))
                failures |= refinement.run(mu, rows, levels, tile, place[:2], results)

            for row in [row for row in failures if is_local[row]]:
                values = where.t.size * where.points
                task.budget.work += self._effort.work_for_a_row * (1 + values / _VALUES_FOR_A_ROW)
                try:
                    found = self._follow(mu[row], where, task)
                except (OutOfWorkError, TooIntricateError) as error:
                    failures[row] = str(error)
                    continue
                if all((f.excess(goal) <= 1).all() for f, goal in zip(found, goals, strict=True)):
                    del failures[row]
                    for whole, own in zip(results, found, strict=True):
                        for name, values in vars(own).items():
                            getattr(whole, name)[row] = values[0]
        return Solved(results, failures)

    def is_too_coarse(self, basis: Basis, mu: Doubles) -> bool:
        """Whether the basis's own grid could pass over a part of the problem, for any μ here."""
        details = self.detail.find(mu, self._spec.horizon)
        with np.errstate(all="ignore"):
            return any(
                self._discretiser.resolution.coarseness(basis, row[None], detail, np.zeros(1)) > 1
                for row, detail in zip(mu, details, strict=True)
            )

    def _follow(self, mu: Doubles, where: Blocks, task: Task) -> list[Result]:
        (detail,) = self.detail.find(mu[None], float(where.t.max()))
        curves = Characteristics(
            self.initial, self.floors, mu, detail, task.outputs, task.goals, task.budget
        )
        return curves.solve(where, task.reduction)
