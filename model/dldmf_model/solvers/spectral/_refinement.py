"""Refining spectral solutions until they meet their goals, or saying why they cannot."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Float64
from numpy import ndarray

from ...problem import (
    EvaluationPoints,
    Goal,
    Result,
    SpecDetail,
    SpecDetailFinder,
    TooIntricateError,
)
from ...spaces import Basis, make_basis
from ...support import Array, MuBatch, Rows, chunks
from .._budget import Budget, OutOfWorkError
from .._sensitivities import Stencil, stencil_variables
from .._solver import Task
from ._discretiser import Discretiser, SpectralSolution
from ._effort import Effort
from ._error_estimate import ErrorEstimator, EstimatedResult

_MODES_AT_ONCE = 2**19
_MOST_POOLED_DETAILS = 8
_LOOSEST_STEP = 1e-3
_QUICKLY_TIGHTENED_LEVELS, _SLOW_TIGHTENING = 6, 1.4
_FAR_OFF = 0.03
# With fewer modes, a sharp but finite solution may blow up too.
_MODES_TO_BELIEVE_A_BLOW_UP = 256


@dataclass(frozen=True)
class _Group:
    """Rows that are to be solved together on `level`."""

    rows: Rows
    level: int
    stencil: Stencil
    is_open: Bool[ndarray, "row output"]
    """[row, output]: whether it has yet to meet its goal."""
    coarse: SpectralSolution | None = None
    coarse_results: dict[int, EstimatedResult] | None = None

    def take(self, chosen: Array) -> "_Group":
        results = self.coarse_results and {
            index: EstimatedResult(
                *(own[chosen] for own in vars(result).values() if own is not None)
            )
            for index, result in self.coarse_results.items()
        }
        return _Group(
            self.rows[chosen],
            self.level,
            self.stencil.take(chosen),
            self.is_open[chosen],
            self.coarse and self.coarse.take(chosen),
            results,
        )


class Refinement:
    """Carries out one task, a tile of times at once."""

    def __init__(
        self,
        discretiser: Discretiser,
        finder: SpecDetailFinder,
        effort: Effort,
        task: Task,
        budget: Budget,
    ) -> None:
        self._discretiser, self._finder, self._effort = discretiser, finder, effort
        self._budget, self._reduction = budget, task.outputs[0].reduction
        self._task = task._replace(outputs=[output.at_points for output in task.outputs])
        self._floors, self._spec = discretiser.floors, discretiser.floors.spec
        self._bases = [make_basis(self._spec, modes) for modes in effort.modes]
        sizes = (self._floors.magnitude[output.field] for output in task.outputs)
        self._step_accuracy = min(
            min(goal.rms, goal.absolute / size, _LOOSEST_STEP)
            for goal, size in zip(task.goals, sizes, strict=True)
        )

    def run(
        self,
        mu: MuBatch,
        rows: Rows,
        most_levels: Float64[ndarray, " mu"],
        tile: EvaluationPoints,
        place: tuple[slice, ...],
        results: Sequence[Result],
    ) -> dict[int, str]:
        """Fill in `results` at the tile's `place`. Returns the cause for each row that failed."""
        task, t = self._task, tile.t.ravel()
        self._tile, self._place, self._results = tile, place, results
        self._failures: dict[int, str] = {}
        stencil = Stencil.around(self._spec, mu[rows], stencil_variables(self._spec, task.outputs))
        pending = [_Group(rows, 0, stencil, np.ones((len(rows), len(task.outputs)), bool))]
        while pending:
            if not len((group := pending.pop()).rows):
                continue
            self._budget.raise_if_cancelled()
            try:
                pending += self._advance(group, t, most_levels[group.rows])
            except (OutOfWorkError, TooIntricateError) as error:
                if isinstance(error, TooIntricateError) and len(group.rows) > 1:
                    pending += [group.take(part) for part in chunks(len(group.rows), 1)]
                    continue
                for row in range(len(group.rows)):
                    self._record_failure(group.take([row]), str(error))
        return self._failures

    def _advance(
        self, group: _Group, t: Float64[ndarray, " time"], most_levels: Float64[ndarray, " mu"]
    ) -> list[_Group]:
        """Solve a group on its level, and return what is left to do."""
        task, basis, count = self._task, self._bases[group.level], len(group.rows)
        asked: list[int] = np.flatnonzero(group.is_open.any(axis=0)).tolist()
        outputs = [task.outputs[index] for index in asked]
        stencil = group.stencil.take(slice(None), [output.along for output in outputs])
        if count > (fitting := self._rows_that_fit(basis, len(t), stencil.copies)):
            return [group.take(part) for part in chunks(count, fitting)]
        copies = stencil.spread(np.zeros((count, 1)))[0]
        details = self._finder.find(copies, float(t.max()))
        own = details[:: stencil.copies]
        # Rows share one grid, with the edges of them all.
        if sum(map(self._has_edges, dict.fromkeys(own))) > _MOST_POOLED_DETAILS:
            return [group.take(part) for part in chunks(count, _MOST_POOLED_DETAILS)]

        explain = self._discretiser.resolution.explain
        is_last = np.minimum(most_levels, len(self._bases)) <= group.level + 1
        if group.coarse is None:
            # A level is worth solving only if the next, which it is compared with, can count.
            following = self._bases[min(group.level + 1, len(self._bases) - 1)]
            unresolved_times = self._is_unresolved(following, stencil.mu, own, t).sum(axis=1)
            is_early = is_last | (unresolved_times >= (1 if task.network_modes is None else len(t)))
            for row in np.flatnonzero(is_last):
                self._record_failure(
                    group.take([row]), explain(basis, stencil.mu[[row]], own[row], t)
                )
            if is_early.any():
                skipping = replace(group.take(is_early & ~is_last), level=group.level + 1)
                return [skipping, group.take(~is_early)]

        quick = min(group.level, _QUICKLY_TIGHTENED_LEVELS)
        tightening = self._effort.tightening**quick * _SLOW_TIGHTENING ** (group.level - quick)
        fine = self._discretiser.attempt(
            basis,
            stencil,
            details,
            t,
            outputs,
            self._step_accuracy / tightening,
            group.level,
            self._budget,
        )
        later = _Group(group.rows, group.level + 1, stencil, group.is_open, fine)
        if group.coarse is None:
            return [later]

        is_unresolved = self._is_unresolved(basis, stencil.mu, own, t)
        judge = ErrorEstimator(self._floors, stencil.mu, t, fine, group.coarse, is_unresolved)
        spans_so_far = {task.outputs[i]: self._results[i].span[group.rows] for i in asked}
        found = dict(zip(asked, judge.results(spans_so_far, self._reduction), strict=True))
        is_erratic = np.array(
            [d.start.has_oblique_jumps or d.equation.has_oblique_jumps for d in own]
        )
        for index, result in found.items():
            result.require_three_levels(is_erratic, (group.coarse_results or {}).get(index))
        is_met = np.array(
            [self._meets(found[i], task.goals[i], group.coarse.basis) for i in asked]
        ).T
        if self._reduction is not None and self._reduction.sign:  # They share the extreme's place.
            is_met[:] = is_met.all(axis=1, keepdims=True)
        later = replace(later, is_open=group.is_open.copy(), coarse_results=found)
        for column, index in enumerate(asked):
            done = np.flatnonzero(is_met[:, column] & group.is_open[:, index])
            self._record(later, index, done)
            if (ends := self._results[index].ends) is not None:
                for at in done.tolist():
                    answer, check = (
                        s.samples(task.outputs[index], at) for s in (fine, group.coarse)
                    )
                    ends[int(group.rows[at])] = answer, check
            later.is_open[done, index] = False
        is_open = later.is_open.any(axis=1)
        if group.coarse.basis.modes >= _MODES_TO_BELIEVE_A_BLOW_UP:
            is_last |= fine.has_blown_up() & group.coarse.has_blown_up()
        for row in np.flatnonzero(is_open & is_last):
            cause = (
                explain(basis, stencil.mu[[row]], own[row], t) if is_unresolved[row].any() else None
            )
            self._record_failure(later.take([row]), cause)
        return [later.take(is_open & ~is_last)]

    def _rows_that_fit(self, basis: Basis, times: int, copies: int) -> int:
        # At least 32 times are counted, to keep the steps' own working arrays in the cache.
        fitting = _MODES_AT_ONCE // (max(times, 32) * len(self._spec.outputs) * basis.size // 2)
        return max(1, fitting // copies)

    def _has_edges(self, detail: SpecDetail) -> bool:
        groups = (detail.start, detail.equation)
        return any(len(g.scans[axis].breaks) for g in groups for axis in self._spec.axes)

    def _is_unresolved(
        self, basis: Basis, mu: MuBatch, details: Sequence[SpecDetail], t: Float64[ndarray, " time"]
    ) -> Bool[ndarray, "mu time"]:
        """[row, time]: whether some part of the problem is too thin for the basis."""
        is_unresolved = np.empty((len(mu), len(t)), bool)
        for detail in dict.fromkeys(details):
            rows = np.array([other is detail for other in details])
            is_unresolved[rows] = (
                self._discretiser.resolution.coarseness(basis, mu[rows], detail, t) > 1
            )
        return is_unresolved

    def _meets(self, result: Result, goal: Goal, coarse: Basis) -> Bool[ndarray, " mu"]:
        is_met, modes = result.excess(goal) <= 1, self._task.network_modes
        if modes is not None and coarse.modes >= modes:
            is_met |= (result.relative_error > _FAR_OFF) & np.isfinite(result.error)
        return np.all(is_met, axis=1)

    def _record(self, group: _Group, index: int, chosen: Rows) -> None:
        """Write an output's latest solution for some of the group's rows into the results."""
        if not len(chosen) or group.coarse is None or group.coarse_results is None:
            return
        found, whole, tile = group.coarse_results[index], self._results[index], self._tile
        rows, basis, shape = group.rows[chosen], group.coarse.basis, (len(chosen), *tile.t.shape)
        whole.span[rows] = found.span[chosen]
        whole.error[rows, *self._place] = found.error[chosen].reshape(shape)
        whole.rms_error[rows, *self._place] = found.rms_error[chosen].reshape(shape)
        values = whole.value[:, *self._place]
        if self._reduction is not None:
            values[rows] = found.value[chosen].reshape(shape)
            return
        coefficients = basis.to_coefficients(found.value[chosen]).reshape(*shape, -1)
        for place, part in tile.tiles(tile.t.size, 256):
            self._budget.raise_if_cancelled()
            values[rows, *place] = basis.at(coefficients[:, *place[:2]], part.space)

    def _record_failure(self, group: _Group, cause: str | None) -> None:
        """Keep the best that one row has reached, and note why it is not enough."""
        for index in np.flatnonzero(group.is_open[0]).tolist():
            if self._task.network_modes is not None:
                self._record(group, index, np.array([0]))
            cause = cause or self._explain(group, index)
        self._failures[int(group.rows[0])] = cause or "the place of its extreme does not settle"

    def _explain(self, group: _Group, index: int) -> str | None:
        assert group.coarse is not None
        assert group.coarse_results is not None
        result, t = group.coarse_results[index], self._tile.t.ravel()
        excess = result.excess(self._task.goals[index])[0]
        if np.isinf(excess).any():
            return (
                f"the solution blows up by t = {t[np.isinf(excess)].min():.3g}, or reaches a pole "
                "of a formula, or is ill-posed (as with a negative diffusivity). Check the "
                "parameters"
            )
        if excess.max() <= 1:
            return None
        time, name = excess.argmax(), self._task.outputs[index].name(self._spec)
        return (
            f"{name} is too sharp at t = {t[time]:.6g}: with {group.coarse.basis.modes:,} modes "
            f"its error is still {result.error[0, time]:.2g}, which is a tolerance of "
            f"{2 * result.relative_error[0, time]:.2g}. Try a larger tolerance, or a time further "
            "from a jump"
        )
