"""Refining a mesh and its time steps until some μ meet their goals, or saying why they cannot."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from itertools import chain, repeat

import numpy as np
from jaxtyping import Bool, Float64, Int
from numpy import ndarray

from ...problem import SpecDetail, TooIntricateError
from ...support import MuBatch, Rows, chunks
from .._budget import Budget, OutOfWorkError
from .._sensitivities import Stencil, stencil_variables
from ._comparison import Comparison, Request
from ._failures import Diagnosis, broken_guards, likely_cause, refused_at_start
from ._first_mesh import youngest_age
from ._indicators import Indicators, find_indicators
from ._levels import cell_overreach
from ._loads import MOST_LOADS
from ._marking import (
    Refinements,
    after_failure,
    at_least_one,
    by_comparison,
    by_indicators,
    error_growth,
    to_hold,
    where_errors_grow,
    where_start_is_rough,
)
from ._pass import Pass, copies_of
from ._problem import ElementProblem
from ._runs import Runs, schedule_for
from ._solution import Accuracy, ElementRun
from ._start import guess_from

_MOST_PASSES, _MOST_BREAKDOWNS, _MOST_TIGHTENING = 40, 3, 1e4
_AMPLE_TIGHTENING = 100  # Beyond it the fault is more likely the mesh's than the steps'.
_UNKNOWNS_AT_ONCE = 2**13
_SMALLEST_CELL = 1e-11  # Of the domain.
_NOISE = 1e-11  # What rounding leaves of a solution, as a share of it.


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
        found = self._problem.finder.find(copies_of(stencil), float(self._t[-1]))
        return [tuple(found[part]) for part in chunks(len(found), self.copies)]

    def _first_passes(self, rows: Rows, stencil: Stencil) -> list[Pass]:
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
                mesh = problem.first_meshes.find(stencil.mu[chosen], own, age)
                passes.append(Pass(rows[chosen], stencil.take(chosen), mesh, problem.degrees(mesh)))
            except TooIntricateError as error:
                self.failures |= dict.fromkeys(rows[chosen].tolist(), str(error))
        return passes

    def _advance(self, current: Pass) -> list[Pass]:
        """Solve some μ on their mesh, record those that are done, and return what is left."""
        problem, mesh, count = self._problem, current.mesh, len(current.rows)
        unknowns = mesh.count * len(problem.weak.unknowns) * current.degrees[1] ** mesh.dimension
        pieces = 1 + 2 * problem.finder.samples * problem.has_modes
        if count > 1 and count * self.copies * unknowns > min(
            _UNKNOWNS_AT_ONCE, MOST_LOADS / pieces
        ):
            return [current.take(half) for half in np.array_split(np.arange(count), 2)]
        details = self._details(current.stencil)
        scales = problem.scales.at(current.stencil.mu, mesh.centres)
        growth = error_growth(scales, self._t[-1])
        thinnest = problem.thinnest_part(chain(*details), scales, self._t[-1])
        schedule = schedule_for(problem, current, self._t, details, thinnest, growth.max())
        accuracy = self._accuracy.for_each(count)

        runs = Runs(problem, current, schedule, accuracy, self._budget)
        fine = runs.fine
        if again := self._with_new_levels(current, fine):
            return again
        diffusivity = problem.diffusivity(scales, fine, self._t[0], self.copies)
        indicators = cache(
            partial(find_indicators, fine, current.degrees[0], self._t, accuracy, diffusivity)
        )
        diagnosis = self._diagnose(current, fine, indicators, thinnest)
        is_last = diagnosis.is_broken & (
            current.breakdowns_after(fine.failed_at.min()) >= _MOST_BREAKDOWNS
        )
        is_last |= mesh.count >= problem.most_cells or current.number >= _MOST_PASSES
        # Where the indicators are larger, the checking solution would only confirm them. By its
        # modes it costs little more than they do, and without diffusion they count any jump.
        is_promising = np.full(count, True)
        if not runs.is_exact_in_time and (schedule.is_damped or current.number < 2):
            is_promising = indicators().lasting.max(axis=1) < (1 if schedule.is_damped else 6)
        if (is_last | (diagnosis.is_sound & is_promising)).any():
            coarse = runs.coarse()
            left_out = problem.left_out(fine, current.degrees[0], diffusivity)
            comparison = Comparison(fine, coarse, current.stencil, problem.floors, left_out)
            if ((excess := self._record(current, comparison, diagnosis)) <= 1).all():
                return []
            judged = [own for _, own in diagnosis.judged]
            # Without steps to blame, there is no need to wait for an error to get stuck.
            last_excess = 0.0 if runs.is_exact_in_time else current.excess
            halvings, tightening = by_comparison(
                indicators(), judged, excess, last_excess, is_damped=schedule.is_damped
            )
            if problem.has_modes and excess.max() > current.excess / 2:
                rough = where_start_is_rough(fine, current.degrees[0], accuracy)
                halvings = np.maximum(halvings, rough)
            self._adapt(current.stencil, fine, accuracy)
        else:
            excess = np.full(count, np.inf)
            halvings, tightening = by_indicators(indicators(), is_damped=schedule.is_damped)

        halvings = np.maximum(halvings, diagnosis.too_wide)
        halvings = np.where(diagnosis.is_broken[:, None], after_failure(indicators()), halvings)
        if current.number or diagnosis.is_broken.any():
            halvings = np.maximum(halvings, where_errors_grow(growth, diffusivity, mesh))
        if self._spec.is_steady or current.tightening >= _AMPLE_TIGHTENING:
            halvings, tightening = at_least_one(halvings, indicators()), tightening.clip(max=1.5)
        halvings *= mesh.sizes > _SMALLEST_CELL * min(mesh.domain.lengths)
        return self._following(
            current, diagnosis, Refinements(halvings, tightening), excess, is_last
        )

    def _diagnose(
        self, current: Pass, run: ElementRun, found: Callable[[], Indicators], thinnest: float
    ) -> Diagnosis:
        too_wide = np.zeros((len(current.rows), current.mesh.count), int)
        too_wide += to_hold(thinnest, found, current.mesh, current.degrees[0])
        if current.levels and self._spec.is_steady:
            overreach = cell_overreach(current.levels, run)[:: self.copies]
            too_wide += np.ceil(np.log2(overreach.clip(1, 8))).astype(int)
        guards = broken_guards(run, self._problem.guards, self.copies)
        return Diagnosis(run, found, guards, too_wide, thinnest)

    def _record(
        self, current: Pass, comparison: Comparison, diagnosis: Diagnosis
    ) -> Float64[ndarray, " mu"]:
        """Write the μ that are done into the results. Returns each error over what is allowed."""
        diagnosis.judged = [(request, comparison.judge(request)) for request in self._requests]
        each = [
            own.errors.excess(request.goal).max(axis=(1, 2)) for request, own in diagnosis.judged
        ]
        excess = np.where(diagnosis.is_sound, np.max(each, axis=0), np.inf)
        if (excess <= 1).any():
            self._budget.renew()
        is_kept = (excess <= 1) | (self._keeps_all & (diagnosis.is_sound | diagnosis.has_ended))
        for request, own in diagnosis.judged:
            comparison.record(request, own.errors, np.flatnonzero(is_kept), current.rows[is_kept])
        return excess

    def _following(
        self,
        current: Pass,
        diagnosis: Diagnosis,
        wanted: Refinements,
        excess: Float64[ndarray, " mu"],
        is_last: Bool[ndarray, " mu"],
    ) -> list[Pass]:
        """The passes for the μ that are not done. Those whose last this was have failed."""
        run, is_open, later = diagnosis.run, ~(excess <= 1), []
        causes = [partial(diagnosis.cause, self._requests[0], row) for row in range(len(excess))]
        for row in np.flatnonzero(is_open & is_last):
            self.failures[int(current.rows[row])] = causes[row](
                "the mesh cannot be refined further"
            )
        for is_broken in (True, False):
            if len(
                chosen := np.flatnonzero(is_open & ~is_last & (diagnosis.is_broken == is_broken))
            ):
                halvings = _within(wanted.halvings[chosen].max(axis=0), self._problem.most_cells)
                tightening = current.tightening * wanted.tightening[chosen].max()
                following = replace(
                    current,
                    number=current.number + 1,
                    causes=causes,
                    mesh=current.mesh.refined(halvings),
                    tightening=min(tightening, _MOST_TIGHTENING),
                    excess=excess[chosen].max(),
                    breakdowns=current.breakdowns_after(run.failed_at.min()) if is_broken else 0,
                    failed_at=run.failed_at.min(),
                    guess=guess_from(run) if self._spec.is_steady and not is_broken else None,
                )
                later.append(following.take(chosen))
        return later

    def _with_new_levels(self, current: Pass, run: ElementRun) -> list[Pass]:
        """The same pass again, if the run has reached levels that it did not heed."""
        rows = np.flatnonzero(np.isinf(run.failed_at[:: self.copies]))
        found = self._problem.levels.new_levels(run, rows * self.copies, current.levels)
        if not any(found) or current.number >= _MOST_PASSES:
            return []
        by_row, groups = dict(zip(rows.tolist(), found, strict=True)), defaultdict(list)
        for row in range(len(current.rows)):
            groups[current.levels + by_row.get(row, ())].append(row)
        return [
            replace(current, number=current.number + 1, levels=levels).take(np.array(chosen))
            for levels, chosen in groups.items()
        ]

    def _adapt(self, stencil: Stencil, run: ElementRun, accuracy: Accuracy) -> None:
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
            # A flux's span may be a tenth of its size.
            stencil.adapt(name, first, second, _NOISE, accuracy.rms.min() / 30)


def _within(halvings: Int[ndarray, " cell"], most_cells: int) -> Int[ndarray, " cell"]:
    """Fewer halvings, where they would overshoot the limit by far."""
    while (2**halvings).sum() > 2 * most_cells and halvings.max() > 1:
        halvings = halvings.clip(max=halvings.max() - 1)
    return halvings
