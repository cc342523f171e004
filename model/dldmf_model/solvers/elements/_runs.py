"""The two solutions of a pass, each by the cheapest method that suits the problem."""

import math
from collections.abc import Sequence

import numpy as np

from ...problem import Scan, SpecDetail
from ...spaces import ElementSystem
from ...support import Array, Coordinates
from .._budget import Budget
from ._loads import fit_loads
from ._marching import march
from ._modes import MOST_MODES, modes_of_system
from ._pass import Pass
from ._problem import ElementProblem
from ._solution import Accuracy, ElementRun
from ._start import guess_from
from ._steady import solve_steady
from ._step_control import ON_A_STOP, Schedule
from ._superposition import Superposition

_STAGES, _LOAD_NODES = (4, 6), (10, 12)
_LOOSENESS = (0.4, 1.0)
"""Of the accuracy in time. All are for the checking solution, and then for the answering one."""
_LOAD_SHARE = 1e-3  # Of the accuracy in time: a load may be far larger than what it causes.
_MOST_SCANS = 4  # All μ share the pieces of time, so each pays for the others' jumps.
_MOST_STEPS_FOR_GROWTH = 400
_THIN = 0.02  # Of the domain.


def schedule_for(
    problem: ElementProblem,
    current: Pass,
    t: Coordinates,
    details: Sequence[tuple[SpecDetail, ...]],
    thinnest: float,
    growth: float,
) -> Schedule:
    """`details` has those of each μ's copies."""
    scans = {own: Scan.join(detail.in_time for detail in own) for own in dict.fromkeys(details)}
    is_thin = thinnest < _THIN * min(problem.spec.domain.lengths)
    longest = min(detail.equation.oblique_widths["t"] for detail, *_ in scans)
    if growth and current.number:  # See `where_errors_grow`.
        longest = min(longest, max(0.5 / growth, t[-1] / _MOST_STEPS_FOR_GROWTH))
    return Schedule(
        t,
        [scans[own] for own in details],
        longest,
        is_damped=problem.weak.is_parabolic,
        may_hide_growth=is_thin and not problem.terms.is_linear,
        levels=current.levels,
    )


class Runs:
    """It finds the answering solution, `fine`, at once, and the checking one on request."""

    def __init__(
        self,
        problem: ElementProblem,
        current: Pass,
        schedule: Schedule,
        accuracy: Accuracy,
        budget: Budget,
    ) -> None:
        self._problem, self._pass, self._schedule = problem, current, schedule
        self._accuracy, self._budget, self._mu = accuracy, budget, current.mu
        self._pieces = self._first_pieces()
        self.fine = self._solve(None)

    @property
    def is_exact_in_time(self) -> bool:
        return self._pieces is not None

    def coarse(self) -> ElementRun:
        return self._solve(self.fine)

    def _solve(self, fine: ElementRun | None) -> ElementRun:
        problem, current, is_fine = self._problem, self._pass, fine is None
        system = problem.system(current.mesh, current.degrees[is_fine], self._mu)
        if problem.spec.is_steady:
            guess = current.guess if fine is None else guess_from(fine)
            is_careful = guess is None and current.breakdowns > 0
            start = problem.start(system, guess)
            return solve_steady(system, start, self._accuracy, self._budget, is_careful=is_careful)
        start = problem.start(system, None)
        if run := self._by_modes(system, start, is_fine=is_fine):
            return run
        self._pieces = None
        accuracy = self._accuracy.times(_LOOSENESS[is_fine] / current.tightening)
        return march(system, start, _STAGES[is_fine], self._schedule, accuracy, self._budget)

    def _first_pieces(self) -> tuple[Coordinates, Coordinates] | None:
        """Their edges, and 0 and the jumps among them. None where the modes would not pay."""
        problem, schedule, scans = self._problem, self._schedule, set(self._schedule.scans)
        if (
            not problem.has_modes
            or self._pass.mesh.count * self._pass.degrees[1] > MOST_MODES
            or len(scans) > _MOST_SCANS
            or schedule.longest < math.inf
            or not schedule.outputs[-1]
        ):
            return None
        stops, at_jumps = schedule.stops(Scan.join(scans), problem.spec.horizon)
        edges, jumps = [0.0], [0.0]
        for stop in stops:
            if stop > edges[-1] * ON_A_STOP:  # A shorter piece would hold the jump before it.
                edges.append(stop)
            if stop in at_jumps:
                jumps.append(edges[-1])
        return np.array(edges), np.array(jumps)

    def _by_modes(self, system: ElementSystem, start: Array, *, is_fine: bool) -> ElementRun | None:
        """The checking solution has fewer nodes on the same pieces, so it checks the loads too."""
        if self._pieces is None:
            return None
        (edges, jumps), tolerance = self._pieces, math.inf
        if is_fine:
            tolerance = _LOAD_SHARE * self._accuracy.rms.min() / self._pass.tightening
        # From the mean, a large offset costs no digits. From the start itself, the rounding of a
        # spike's residual would act as a source for ever.
        level = system.assembly.shares @ system.assembly.at_quadrature.gather(start).T
        level = level[:, None] * system.assembly.ones
        loads = fit_loads(system, level, edges, _LOAD_NODES[is_fine], tolerance)
        if loads is None or (modes := modes_of_system(system, edges[-1])) is None:
            return None
        self._budget.spend(start.size * (start.shape[1] + loads.derivatives[0, ..., 0].size))
        self._pieces = loads.edges, jumps
        found = Superposition(system, start, level, modes, loads, self._schedule.outputs, jumps)
        return found.run(self._accuracy.apart if is_fine else None)
