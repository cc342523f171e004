"""The spectral solver."""

import math
import operator
from collections.abc import Sequence
from functools import partial, reduce

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from ...problem import Result, Spec, TooIntricateError
from ...support import MuBatch
from .._budget import Budget, OutOfWorkError
from .._sensitivities import copies_for
from .._solver import NumericalSolver, Task
from ._characteristics import Characteristics, can_follow, transport_speeds
from ._discretiser import Discretiser
from ._effort import effort_for
from ._refinement import Refinement
from ._resolution import Resolution

_LEVELS_BEFORE_CHARACTERISTICS = 4
_VALUES_FOR_A_ROW = 2**12


class SpectralSolver(NumericalSolver):
    """Solves each μ again and again, with more modes and shorter steps, until two solutions agree.

    The finer one is returned, and their difference anywhere in the domain gives its errors.
    """

    goal_shares = (0.25, 0.5)  # Only its pointwise errors come with a margin of their own.

    def __init__(
        self, spec: Spec, magnitude: Sequence[float], rate: float, most_modes: float
    ) -> None:
        super().__init__(spec, magnitude, rate)
        self._effort = effort_for(spec, most_modes)
        self._discretiser = Discretiser(self.floors, self.initial, Resolution(spec))

    def _fill(
        self, mu: MuBatch, tasks: Sequence[Task], results: Sequence[Sequence[Result]]
    ) -> dict[int, str]:
        return reduce(operator.or_, map(partial(self._fill_one, mu), tasks, results))

    def _fill_one(self, mu: MuBatch, task: Task, results: Sequence[Result]) -> dict[int, str]:
        effort, where, copies = self._effort, task.where, copies_for(self.spec, task.outputs)
        work = effort.work_for_a_call * min(copies, 2) * self._work_factor
        budget = Budget(work, task.raise_if_cancelled)
        is_local = np.isfinite(transport_speeds(self.spec, mu)) & can_follow(
            self.spec, task.outputs
        )
        if task.network_modes is not None and copies > 1:
            is_local[:] = False  # They are slow, and what a basis misses a network does too.
        if task.keeps_ends or self.detail.samples:
            is_local[:] = False
        # A few levels are quicker than characteristics; beyond them, those win.
        levels = np.where(is_local, _LEVELS_BEFORE_CHARACTERISTICS, math.inf)
        refinement = Refinement(self._discretiser, self.detail, effort, task, budget)
        failures: dict[int, str] = {}
        times = 2 * effort.times_at_once // (1 + copies)
        for place, tile in where.tiles(times, where.t.size * where.points):
            rows = np.arange(len(mu))
            if task.network_modes is None:
                rows = np.setdiff1d(rows, list(failures))
            budget.work += effort.work_for_a_row * len(rows) * copies * self._work_factor
            failures |= refinement.run(mu, rows, levels, tile, place[:2], results)
        for row in [row for row in failures if is_local[row]]:
            budget.work += effort.work_for_a_row * (1 + math.prod(where.shape) / _VALUES_FOR_A_ROW)
            try:
                found = self._follow(mu[row], task, budget)
            except (OutOfWorkError, TooIntricateError) as error:
                failures[row] = str(error)
                continue
            if all((f.excess(goal) <= 1).all() for f, goal in zip(found, task.goals, strict=True)):
                del failures[row]
                for whole, own in zip(results, found, strict=True):
                    for name in ("span", "error", "rms_error", "value"):
                        getattr(whole, name)[row] = getattr(own, name)[0]
        return failures

    def _follow(
        self, mu: Float64[ndarray, " parameter"], task: Task, budget: Budget
    ) -> list[Result]:
        (detail,) = self.detail.find(mu[None], float(task.where.t.max()))
        outputs = [output.at_points for output in task.outputs]
        curves = Characteristics(self.initial, self.floors, mu, detail, outputs, task.goals, budget)
        return curves.solve(task.where, task.outputs[0].reduction)
