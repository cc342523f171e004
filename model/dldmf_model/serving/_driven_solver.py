"""The numerical solver, under a request's signals and from its start.

A state holds the answer and the cruder solution that checked it. Both are carried on, so an old
error grows or fades as the equation makes it. A long series is solved in windows, in the same way.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from ..problem import (
    ANY_ERROR,
    ERROR_FLOOR,
    DetailFinder,
    Drive,
    EvaluationPoints,
    Goal,
    Output,
    Profile,
    Reduction,
    Sampled,
    Series,
    Snapshot,
    Spec,
    driven,
    interior_points,
    learned_outputs,
    no_ranges,
)
from ..solvers import (
    LEAST_SPAN,
    ON_A_STOP,
    Answers,
    NumericalSolver,
    Task,
    joined_rows,
    make_solver,
)
from ..spaces import FLUX_SHARE, LEAST_MARGIN, InitialCondition, Projection
from ..support import CancelCheck, Doubles, InvalidRequestError, MuBatch, SpecError
from ._drive import with_times
from ._exact_start import ExactStart
from ._fallback import NumericalAnswer, solve_numerically
from ._query import Query
from ._routing import Plan

_SAMPLES_IN_A_WINDOW = 1024
_OWN_SHARE = 0.5  # Of the tolerance, where the rest is for what is carried in or on.
_MEAN = Reduction("mean")


class UnsolvedError(Exception):
    def __init__(self, causes: Mapping[int, str]) -> None:
        self.causes = causes


class _Run(NamedTuple):
    answers: list[NumericalAnswer]
    ends: list[list[tuple[Sampled, Sampled]]]
    """For each μ, each field's answer and its check."""


class DrivenSolver:
    """With a `projection`, it judges what a state carries as the surrogate does."""

    def __init__(self, spec: Spec, projection: Projection | None) -> None:
        self._spec, self._projection, self._tracked = spec, projection, learned_outputs(spec)
        self._margin = projection.margin if projection else LEAST_MARGIN
        # A calibration or a sweep comes back with the same signals.
        self._fresh = lru_cache(2)(
            lambda keys: self._solver({name: Series.of_key(key) for name, key in keys}, 0.0, {})
        )

    def solve(
        self, query: Query, mu: MuBatch, drive: Drive, raise_if_cancelled: CancelCheck
    ) -> tuple[Answers, list[Snapshot]]:
        """The drive's snapshots must hold fields.

        Raises:
            UnsolvedError: With the cause for each row that failed.
        """
        knots = [series.t for series in drive.signals.values()]
        every = np.unique(np.concatenate([[], *knots]))[_SAMPLES_IN_A_WINDOW::_SAMPLES_IN_A_WINDOW]
        # A derivative by μ has to be taken in one solve, since a state holds none.
        cuts = [] if query.along else every[(every > drive.start) & (every < query.latest)].tolist()
        if len(mu) == 1 or not (cuts or len(drive.snapshots) > 1):
            return self._in_windows(query, mu, drive, [*cuts, query.latest], raise_if_cancelled)
        found, causes = [], {}
        for row in range(len(mu)):
            own = drive._replace(snapshots=[s] if (s := drive.snapshot(row)) else [])
            try:
                found.append(self.solve(query, mu[[row]], own, raise_if_cancelled))
            except UnsolvedError as error:
                causes[row] = error.causes[0]
        if causes:
            raise UnsolvedError(causes)
        return joined_rows([answers for answers, _ in found]), [ends[0] for _, ends in found]

    def _in_windows(
        self, query: Query, mu: MuBatch, drive: Drive, ends: Sequence[float], cancel: CancelCheck
    ) -> tuple[Answers, list[Snapshot]]:
        parts, t = query.singles, query.where.t
        answers = [
            (
                np.empty((len(q.outputs), len(mu), *q.where.shape)),
                np.zeros((2 * len(q.outputs), len(mu))),
            )
            for q in parts
        ]
        window_of, snapshots = np.searchsorted(ends, t), list[Snapshot]()
        share = _OWN_SHARE if drive.snapshots or ends[1:] else 1.0
        for window, end in enumerate(ends):
            blocks, times = (np.flatnonzero((window_of == window).any(axis=i)) for i in (1, 0))
            place, asked = np.ix_(blocks, times), []
            if len(blocks):
                asked = [
                    with_times(own, t[place] - drive.start, blocks)._replace(
                        mu=mu,
                        tolerance=share * own.tolerance,
                        derivative_tolerance=share * own.derivative_tolerance,
                        atol=share * own.atol,
                    )
                    for own in parts
                ]
            found, snapshots = self._window(asked, query.tolerance, mu, drive, end, cancel)
            for (values, errors), (own, own_errors) in zip(answers, found, strict=False):
                values[:, :, blocks[:, None], times] = own
                np.maximum(errors, own_errors, out=errors)
            drive = Drive(drive.signals, end, snapshots)
        return answers, snapshots

    def _window(
        self,
        asked: list[Query],
        tolerance: float,
        mu: MuBatch,
        drive: Drive,
        end: float,
        cancel: CancelCheck,
    ) -> tuple[Answers, list[Snapshot]]:
        """The times `asked` count from the drive's start."""
        spec, before = self._spec, drive.snapshot(0)
        during = (drive.start * ON_A_STOP, end / ON_A_STOP)
        signals = {name: series.during(*during) for name, series in drive.signals.items()}
        run = partial(self._run, asked, tolerance, mu, drive.start, end, cancel)
        if before is None:
            key = tuple((name, series.key) for name, series in signals.items())
            found = run(
                self._solver(signals, 0.0, drive.initial) if drive.initial else self._fresh(key)
            )
            snapshots = [_snapshot(no_ranges(spec), own) for own in found.ends]
            return [(own.values, own.errors) for own in found.answers], snapshots
        found, crude = (
            run(self._solver(signals, drive.start, dict(zip(spec.fields, starts, strict=True))))
            for starts in zip(*before.fields, strict=True)
        )
        snapshots = []
        for row, (own, other) in enumerate(zip(found.ends, crude.ends, strict=True)):
            fields = [(answer, check) for (answer, _), (_, check) in zip(own, other, strict=True)]
            snapshots.append(after := _snapshot(before.ranges, fields))
            apart = self._rms_share([a for a, _ in own], [a for a, _ in other], after.ranges, mu)
            for query, answer, check in zip(asked, found.answers, crude.answers, strict=True):
                self._inherit(query, answer, check.values[:, row], row, after.ranges, apart)
        answers = [(own.values, own.errors) for own in found.answers]
        return answers, [before] * len(mu) if end == drive.start else snapshots

    def _inherit(
        self,
        query: Query,
        answer: NumericalAnswer,
        checks: Doubles,
        row: int,
        ranges: Doubles,
        apart: Float64[ndarray, " field"],
    ) -> None:
        """Add to one row's errors what is left of those that its start had."""
        gain = query.gain if query.domain_reduction else 1.0
        for index, output in enumerate(query.outputs):
            values = answer.values[index, row]
            span = answer.spans[index][row] if answer.spans else abs(values).max() / gain
            span = max(span, self._known_span(output, ranges), 1e-300)
            of_field = apart[output.field] if output.field < len(apart) else apart.max()
            added = self._margin * max(abs(values - checks[index]).max() / gain / span, of_field)
            answer.errors[2 * index : 2 * index + 2, row] += added, added * span

    def _known_span(self, output: Output, ranges: Doubles) -> float:
        if output.as_learned not in self._tracked:
            return 0.0
        own, spans = self._tracked.index(output.as_learned), np.diff(ranges)[:, 0]
        if self._projection is None:
            return spans[own]
        typical = self._projection.spans
        expected = FLUX_SHARE * typical[own] * max(spans[output.field], 0) / typical[output.field]
        return max(spans[own], ERROR_FLOOR * typical[own], expected)

    def _rms_share(
        self, one: Sequence[Sampled], other: Sequence[Sampled], ranges: Doubles, mu: MuBatch
    ) -> Float64[ndarray, " field"]:
        """The RMS distance between two sets of fields, over their spans."""
        spec, x = self._spec, interior_points(self._spec.domain)
        finder, fields = DetailFinder(spec, (), spec.axes), range(len(spec.fields))
        first, second = (
            np.array([start.at_points(field, mu[:1], x)[0] for field in fields])
            for start in (
                InitialCondition(replace(spec, initial=tuple(own)), finder) for own in (one, other)
            )
        )
        spans = np.maximum(np.diff(ranges[fields])[:, 0], LEAST_SPAN * abs(first).max(axis=1))
        return np.sqrt(np.mean((first - second) ** 2, axis=1)) / (spans + 1e-300)

    def _run(
        self,
        asked: list[Query],
        tolerance: float,
        mu: MuBatch,
        start: float,
        end: float,
        cancel: CancelCheck,
        both: tuple[NumericalSolver, ExactStart],
    ) -> _Run:
        (solver, exact), fields = (
            both,
            () if self._spec.is_steady else range(len(self._spec.fields)),
        )
        plans = [
            Plan(own, np.empty((0, 0)), np.arange(len(mu)), exact.covers(own)) for own in asked
        ]
        last = EvaluationPoints.grid(np.array([end - start]))
        goal = Goal(1.0, _OWN_SHARE * tolerance * solver.goal_shares[1])
        loose = self._spec.rate_fields if solver.shares_solutions else ()
        ends = [
            Task(
                last,
                [Output(i, None, _MEAN)],
                [ANY_ERROR if i in loose else goal],
                cancel,
                keeps_ends=True,
            )
            for i in fields
        ]
        found = solve_numerically(solver, plans, mu, np.float64, cancel, ends)
        if failures := found[0].failures:
            since = f" (its times count from t={start:.12g})" if start else ""
            raise UnsolvedError({row: cause + since for row, cause in failures.items()})
        for plan, own in zip(plans, found, strict=False):
            if plan.exact_start:
                exact.put_in(own.values, plan.query, mu)
        return _Run(
            found[: len(plans)],
            [[own.ends[row] for own in found[len(plans) :]] for row in range(len(mu))],
        )

    def _solver(
        self, signals: Mapping[str, Series], start: float, initial: Mapping[str, Sampled]
    ) -> tuple[NumericalSolver, ExactStart]:
        # A constant keeps a linear problem's coefficients fixed, which is far quicker to solve.
        given = {n: s if np.ptp(s.value) else s.value.item(0) for n, s in signals.items()}
        try:
            spec = driven(self._spec, given, start, initial)
            solver = make_solver(spec)
        except SpecError as error:
            raise InvalidRequestError(f"the signals do not suit the equation: {error}") from None
        return solver, ExactStart(spec, solver.initial)


def _snapshot(known: Doubles, fields: Sequence[tuple[Sampled, Sampled]]) -> Snapshot:
    ranges = known.copy()
    for own, (field, _) in zip(ranges, fields, strict=False):
        values = field.at(field.edges) if isinstance(field, Profile) else field
        own[:] = min(own[0], values.min()), max(own[1], values.max())
    return Snapshot(ranges, None, fields)
