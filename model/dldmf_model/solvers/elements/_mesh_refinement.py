"""Refining a mesh and its time steps until some μ meet their goals, or saying why they cannot."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, repeat

import numpy as np
from jaxtyping import Int
from numpy import ndarray

from ...problem import Scan, SpecDetail, TooIntricateError
from ...spaces import SimplexMesh
from ...support import MuBatch, Rows, chunks
from .._budget import Budget, OutOfWorkError
from .._sensitivities import Stencil, stencil_variables
from ._comparison import Comparison, Request
from ._failures import Diagnosis, broken_guards, likely_cause, refused_at_start
from ._first_mesh import first_mesh, youngest_age
from ._indicators import find_indicators
from ._marching import march
from ._marking import after_failure, by_comparison, by_indicators, to_hold
from ._problem import ElementProblem, Guess
from ._solution import Accuracy, Run
from ._steady import solve_steady
from ._step_control import Schedule

_STAGES = (4, 6)
_LOOSENESS = (0.4, 1.0)
"""Of the accuracy in time. Both are for the checking solution, and then for the answering one."""
_MOST_PASSES, _MOST_BREAKDOWNS, _MOST_TIGHTENING = 40, 3, 1e4
_SAME_TIME = 0.1
_UNKNOWNS_AT_ONCE = 2**13
_SMALLEST_CELL, _THIN = 1e-11, 0.02  # Of the domain.
_NOISE = 1e-11  # What rounding leaves of a solution, as a share of it.


@dataclass(frozen=True)
class _Pass:
    """Some μ that are to be solved together on one mesh."""

    rows: Rows
    stencil: Stencil
    mesh: SimplexMesh
    number: int = 0
    tightening: float = 1.0
    """Of the accuracy in time."""
    excess: float = math.inf
    """The last pass's error, over what is allowed."""
    breakdowns: int = 0
    """How many passes in a row could not be continued past about one time."""
    failed_at: float = math.inf
    """That time."""
    guess: Guess | None = None
    causes: Sequence[Callable[[str], str]] = ()
    """For each μ, what the last pass says of it, given the limit that was reached."""

    def take(self, chosen: Rows) -> "_Pass":
        copies, guess = self.stencil.copies, self.guess
        if guess is not None:
            guess = (guess[0], guess[1][(chosen[:, None] * copies + np.arange(copies)).ravel()])
        causes = [self.causes[index] for index in chosen] if self.causes else ()
        return replace(
            self,
            rows=self.rows[chosen],
            stencil=self.stencil.take(chosen),
            guess=guess,
            causes=causes,
        )


class MeshRefinement:
    """Fills the requests' results. If it `keeps_all`, so it does for μ that miss their goals."""

    def __init__(
        self, problem: ElementProblem, requests: list[Request], budget: Budget, *, keeps_all: bool
    ) -> None:
        self._problem, self._spec, self._requests = problem, problem.spec, requests
        self._budget, self._keeps_all = budget, keeps_all
        self._t = np.unique(np.concatenate([request.where.t.ravel() for request in requests]))
        variables = stencil_variables(self._spec, [request.output for request in requests])
        self._variables = [name for name in variables if name != "t"]  # The steps give that one.
        self._accuracy = problem.accuracy(requests, self._variables)
        self.copies, self.failures = self._accuracy.copies, dict[int, str]()

    def run(self, rows: Rows, mu: MuBatch) -> None:
        """Solve these μ, which are those `rows` of the results."""
        pending = self._first_passes(rows, Stencil.around(self._spec, mu, self._variables))
        while pending:
            current = pending.pop()
            try:
                pending += self._advance(current)
            except OutOfWorkError as error:
                # A breakdown on a coarser mesh may have been that mesh's fault.
                known = () if current.breakdowns else current.causes
                causes = [cause("the solver ran out of work") for cause in known]
                self.failures |= zip(
                    current.rows.tolist(),
                    causes or repeat(f"{error}{likely_cause(self._problem.weak)}"),
                    strict=False,
                )

    def _details(self, stencil: Stencil) -> list[tuple[SpecDetail, ...]]:
        """For each μ, those of its copies."""
        found = self._problem.finder.find(_copies_of(stencil), float(self._t[-1]))
        return [tuple(found[part]) for part in chunks(len(found), self.copies)]

    def _first_passes(self, rows: Rows, stencil: Stencil) -> list[_Pass]:
        """One for each set of μ whose formulas jump at the same places."""
        spec, problem, passes = self._spec, self._problem, []
        refused = refused_at_start(
            problem.weak, problem.scales, stencil.mu, problem.interior, self._t[-1]
        )
        self.failures |= {int(rows[index]): cause for index, cause in refused.items()}
        try:
            details = self._details(stencil)
        except TooIntricateError as error:
            self.failures |= dict.fromkeys(rows.tolist(), str(error))
            return []
        groups: dict[object, list[int]] = {}
        for index, (detail, *_) in enumerate(details):
            scans = (
                group.scans[axis] for group in (detail.start, detail.equation) for axis in spec.axes
            )
            if index not in refused:
                groups.setdefault(tuple(scan.jumps.tobytes() for scan in scans), []).append(index)
        for chosen in map(np.array, groups.values()):
            own = list(dict.fromkeys(chain(*(details[index] for index in chosen))))
            age = min(youngest_age(detail.in_time, self._t) for detail in own)
            try:
                mesh = first_mesh(
                    spec, problem.scales, stencil.mu[chosen], own, age, problem.most_cells
                )
                passes.append(_Pass(rows[chosen], stencil.take(chosen), mesh))
            except TooIntricateError as error:
                self.failures |= dict.fromkeys(rows[chosen].tolist(), str(error))
        return passes

    def _solve(
        self, current: _Pass, schedule: Schedule, accuracy: Accuracy, fine: Run | None
    ) -> Run:
        """The answering solution, or given that the checking one."""
        problem, is_fine = self._problem, fine is None
        system = problem.system(current.mesh, problem.degrees[is_fine], _copies_of(current.stencil))
        if self._spec.is_steady:
            guess = current.guess if fine is None else _guess_from(fine)
            is_careful = guess is None and current.breakdowns > 0
            return solve_steady(
                system, problem.start(system, guess), accuracy, self._budget, is_careful=is_careful
            )
        accuracy = accuracy.times(_LOOSENESS[is_fine] / current.tightening)
        return march(
            system, problem.start(system, None), _STAGES[is_fine], schedule, accuracy, self._budget
        )

    def _advance(self, current: _Pass) -> list[_Pass]:
        """Solve some μ on their mesh, record those that are done, and return what is left."""
        problem, mesh, count, degree = (
            self._problem,
            current.mesh,
            len(current.rows),
            self._problem.degrees[0],
        )
        unknowns = mesh.count * len(problem.weak.unknowns) * problem.degrees[1] ** mesh.dimension
        if count > 1 and count * self.copies * unknowns > _UNKNOWNS_AT_ONCE:
            return [current.take(half) for half in np.array_split(np.arange(count), 2)]
        details, scales = (
            self._details(current.stencil),
            problem.scales.at(current.stencil.mu, mesh.centres),
        )
        diffusivity = np.where(scales[0] > 0, scales[1] / scales[0], 0).clip(min=0)
        thinnest = problem.thinnest_part(chain(*details), scales, self._t[-1])
        schedule, accuracy = self._schedule(details, thinnest), self._accuracy.for_each(count)

        fine = self._solve(current, schedule, accuracy, None)
        found = find_indicators(fine, degree, self._t, accuracy, diffusivity)
        to_hold_thin_parts = to_hold(thinnest, found, mesh, degree)
        diagnosis = Diagnosis(
            fine,
            found,
            broken_guards(fine, problem.guards, self.copies),
            to_hold_thin_parts,
            thinnest,
        )
        is_broken, is_sound = (
            diagnosis.is_broken,
            ~diagnosis.is_broken & ~to_hold_thin_parts.any(axis=1),
        )
        # A breakdown that refinement moves is the mesh's, and not the problem's.
        failed_at = fine.failed_at.reshape(count, -1).min(axis=1)
        has_moved = abs(failed_at.min() / current.failed_at - 1) > _SAME_TIME
        breakdowns = 1 if has_moved else current.breakdowns + 1
        is_last = is_broken & (breakdowns >= _MOST_BREAKDOWNS)
        is_last |= mesh.count >= problem.most_cells or current.number >= _MOST_PASSES
        # Where the indicators are larger, the checking solution would only confirm them.
        is_promising = found.lasting.max(axis=1) < (1 if schedule.is_damped else 6)
        excess = np.full(count, np.inf)
        if (is_last | (is_sound & is_promising)).any():
            coarse = self._solve(current, schedule, accuracy, fine)
            comparison = Comparison(
                fine, coarse, current.stencil, problem.floors, problem.left_out(fine, diffusivity)
            )
            diagnosis.judged = judged = [
                (request, comparison.judge(request)) for request in self._requests
            ]
            each = [own.errors.excess(request.goal).max(axis=(1, 2)) for request, own in judged]
            excess[is_sound] = np.max(each, axis=0)[is_sound]
            is_kept = (excess <= 1) | (self._keeps_all & (is_sound | diagnosis.has_ended))
            for request, own in judged:
                comparison.record(
                    request, own.errors, np.flatnonzero(is_kept), current.rows[is_kept]
                )
            if (excess <= 1).all():
                return []
            halvings, tightening = by_comparison(
                found,
                [own for _, own in judged],
                excess,
                current.excess,
                is_damped=schedule.is_damped,
            )
            self._adapt(current.stencil, fine, accuracy)
        else:
            halvings, tightening = by_indicators(found, is_damped=schedule.is_damped)
        halvings = np.where(
            is_broken[:, None], after_failure(found), np.maximum(halvings, to_hold_thin_parts)
        )
        halvings *= mesh.sizes > _SMALLEST_CELL * min(mesh.domain.lengths)

        causes = [partial(diagnosis.cause, self._requests[0], index) for index in range(count)]
        for index in np.flatnonzero((excess > 1) & is_last):
            self.failures[int(current.rows[index])] = causes[index](
                "the mesh cannot be refined further"
            )
        following, later = replace(current, number=current.number + 1, causes=causes), []
        for has_broken in (True, False):
            if len(chosen := np.flatnonzero((excess > 1) & ~is_last & (is_broken == has_broken))):
                own_pass = replace(
                    following,
                    mesh=mesh.refined(_within(halvings[chosen].max(axis=0), problem.most_cells)),
                    tightening=min(current.tightening * tightening[chosen].max(), _MOST_TIGHTENING),
                    excess=excess[chosen].max(),
                    breakdowns=breakdowns if has_broken else 0,
                    failed_at=failed_at[chosen].min(),
                    guess=_guess_from(fine) if self._spec.is_steady and not has_broken else None,
                )
                later.append(own_pass.take(chosen))
        return later

    def _schedule(self, details: list[tuple[SpecDetail, ...]], thinnest: float) -> Schedule:
        scans = {own: Scan.join(detail.in_time for detail in own) for own in dict.fromkeys(details)}
        is_thin = thinnest < _THIN * min(self._spec.domain.lengths)
        return Schedule(
            self._t,
            [scans[own] for own in details],
            min(detail.equation.oblique_widths["t"] for detail, *_ in scans),
            is_damped=self._problem.weak.is_parabolic,
            may_hide_growth=is_thin and not self._problem.terms.is_linear,
        )

    def _adapt(self, stencil: Stencil, run: Run, accuracy: Accuracy) -> None:
        """Choose the next pass's difference steps."""
        if not stencil.variables:
            return
        state = run.at(self._t[:: -1 - len(self._t) // 8], 0.0)
        values = state.system.assembly.at_quadrature.gather(state.u)
        by_copy = values.reshape(
            len(stencil.mu), self.copies, state.u.shape[1], len(accuracy.is_watched), -1
        )
        sizes = abs(by_copy[:, 0]).max(axis=(1, 3), keepdims=True) + 1e-300
        for name in stencil.variables:
            first, second = (
                (abs(own) / sizes).max(axis=(1, 2, 3)) for own in stencil.differences(name, by_copy)
            )
            stencil.adapt(name, first, second, _NOISE, accuracy.rms.min())


def _copies_of(stencil: Stencil) -> MuBatch:
    return stencil.spread(np.zeros((len(stencil.mu), 1)))[0]


def _guess_from(run: Run) -> Guess:
    return run.history.system.assembly, run.history.u[:, -1]


def _within(halvings: Int[ndarray, " cell"], most_cells: int) -> Int[ndarray, " cell"]:
    """Fewer halvings, where they would overshoot the limit by far."""
    while (2**halvings).sum() > 2 * most_cells and halvings.max() > 1:
        halvings = halvings.clip(max=halvings.max() - 1)
    return halvings
