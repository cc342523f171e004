"""The finite-element solver."""

from collections.abc import Sequence

import numpy as np

from ...problem import Result, Spec
from ...support import MuBatch, chunks
from .._budget import Budget
from .._solver import NumericalSolver, Task
from ._comparison import Request
from ._mesh_refinement import MeshRefinement
from ._problem import ElementProblem

_MOST_CELLS = 4000
_ROWS_AT_ONCE = 64
_WORK_FOR_A_CALL, _WORK_FOR_A_ROW = 9e7, 2e6


class ElementSolver(NumericalSolver):
    """Solves each μ twice on one mesh, and refines the mesh and the steps until the two agree.

    The second solution has elements of a lower degree, and steps of a lower order. Their
    difference gives the first one's estimated error, in space and in time together.
    """

    goal_shares, shares_solutions = (0.8, 0.5), True

    def __init__(
        self, spec: Spec, magnitude: Sequence[float] | None, rate: float, most_modes: float
    ) -> None:
        super().__init__(spec, magnitude, rate)
        self._problem = ElementProblem(
            self.floors, self.initial, self.detail, int(min(_MOST_CELLS, most_modes))
        )

    def _fill(
        self, mu: MuBatch, tasks: Sequence[Task], results: Sequence[Sequence[Result]]
    ) -> dict[int, str]:
        requests = [
            Request(
                task.where, output, goal, result, self._problem.reader(output.field, output.along)
            )
            for task, own in zip(tasks, results, strict=True)
            for output, goal, result in zip(task.outputs, task.goals, own, strict=True)
        ]
        budget = Budget(_WORK_FOR_A_CALL * self._work_factor, tasks[0].raise_if_cancelled)
        refinement = MeshRefinement(
            self._problem, requests, budget, keeps_all=tasks[0].network_modes is not None
        )
        for part in chunks(len(mu), _ROWS_AT_ONCE // refinement.copies):
            rows = np.arange(*part.indices(len(mu)))
            added = _WORK_FOR_A_ROW * self._work_factor * len(rows) * refinement.copies
            budget.work = max(budget.work, 0) + added
            refinement.run(rows, mu[rows])
        return refinement.failures
