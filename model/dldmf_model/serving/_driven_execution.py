"""Planning and answering a request that has signals, a state or a start of its own."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from ..problem import Drive, EvaluationPoints, ParameterBox, Snapshot, Spec, driven
from ..solvers import Answers, NumericalSolver, Task, joined_rows
from ..spaces import InitialCondition
from ..storage import Card
from ..support import CancelCheck, InvalidRequestError, Rows, never_cancelled
from ._driven_solver import DrivenSolver, UnsolvedError
from ._error_model import FACE_ROUNDING
from ._exact_start import ExactStart
from ._execution import PlanExecutor, chunks_to_reduce, with_added
from ._query import Query
from ._routing import Plan, Router
from ._solution import Solution, side_by_side
from ._state import StateCodec

if TYPE_CHECKING:
    from ..runtime.projected import ProjectedSurrogate

_NONE = np.zeros(0, np.intp)
_QUICK_VALUES = 2**12


class _DrivenRouter(Router):
    def __init__(
        self, reference: str, spec: Spec, card: Card | None, surrogate: "ProjectedSurrogate | None"
    ) -> None:
        super().__init__(reference, spec.parameters, "")
        self._spec, self._card, self._surrogate = spec, card, surrogate

    def _cause(self, query: Query, row: int, error: float) -> str:
        assert query.drive is not None
        cause = f"its error there may be {error:.2g}"
        if self._card is None or self._surrogate is None:
            cause = "it has no surrogate for signals, a state or an initial field"
        elif name := self._surrogate.beyond_range(query.drive.signals):
            low, high = self._spec.signals[name].range
            cause = f"it was trained for {name} from {low:g} to {high:g}"
        elif error == math.inf:
            cause = f"it was trained for {str(self._card.validation.region).rpartition(',')[0]}"
        return f"{cause}. Use the fallback 'solver'"


class DrivenExecutor(PlanExecutor):
    """Projected dynamics find their errors only as they answer, so a plan begins with none."""

    def __init__(
        self,
        reference: str,
        solver: NumericalSolver,
        card: Card | None,
        surrogate: "ProjectedSurrogate | None",
        codec: StateCodec,
        spec: Spec,
    ) -> None:
        self._spec, self._surrogate, self._codec = spec, surrogate, codec
        router, finder = _DrivenRouter(reference, spec, card, surrogate), solver.detail.start
        super().__init__(
            reference, router, solver, ExactStart(spec, InitialCondition(spec, finder)), None
        )
        self._numerical = DrivenSolver(spec, surrogate.projection if surrogate else None)
        measured = (card.validation.measured if card else spec.region).mu
        box = ParameterBox(spec.parameters, measured)
        self._low = box.low - FACE_ROUNDING * abs(box.low)
        self._high = box.high + FACE_ROUNDING * abs(box.high)

    def plan(self, query: Query) -> Plan:
        assert query.drive is not None
        surrogate, parts = self._surrogate, query.singles
        can_give = surrogate and all(surrogate.can_give(o) for own in parts for o in own.outputs)
        if query.fallback == "none" and not can_give:
            raise InvalidRequestError(
                f"{self._reference} has no surrogate for that request. Use the fallback 'solver'"
            )
        errors = np.zeros((2 * len(query.outputs), len(query.mu)))
        if not (surrogate and can_give) or surrogate.beyond_range(query.drive.signals):
            errors[:] = np.inf
        elif not (is_inside := (self._low <= query.mu) & (query.mu <= self._high)).all():
            errors[:, ~is_inside.all(axis=1)] = np.inf
        return Plan(query, errors, self._router.solver_rows(query, errors), False)

    def is_quick(self, plan: Plan) -> bool:
        """Whether it is one short step of the surrogate."""
        query, drive, surrogate = plan.query, plan.query.drive, self._surrogate
        assert drive is not None
        return (
            surrogate is not None
            and surrogate.is_diagonal
            and not (len(plan.solver_rows) or query.along or drive.initial)
            and len(query.mu) == 1
            and len(drive.signals) == len(self._spec.signals)
            and all(own.latent is not None for own in drive.snapshots)
            and all(surrogate.is_linear(own.outputs[0]) for own in query.singles)
            and math.prod(query.where.shape) + sum(len(s.t) for s in drive.signals.values())
            <= _QUICK_VALUES
        )

    def attempt(
        self, plan: Plan, raise_if_cancelled: CancelCheck = never_cancelled
    ) -> Solution | Plan:
        query, rows, count = plan.query, plan.solver_rows, len(plan.query.mu)
        parts = query.singles
        if len(rows) == count:
            found, ends = self._in_chunks(self._solved, query, rows, raise_if_cancelled)
        else:
            own = np.delete(np.arange(count), rows) if len(rows) else np.arange(count)
            found, ends = self._in_chunks(self._projected, query, own, raise_if_cancelled)
            more = _NONE
            for part, (_, errors) in zip(parts, found, strict=True):
                errors += plan.errors[:, own]
                asked = (
                    part._replace(mu=query.mu[own], drive=query.drive)
                    if len(rows) or query.parts
                    else part
                )
                if len(failed := self._router.solver_rows(asked, errors)):
                    more = np.union1d(more, own[failed])
            if len(more):
                return plan._replace(solver_rows=np.union1d(rows, more))
            if len(rows):
                rest, rest_ends = self._in_chunks(self._solved, query, rows, raise_if_cancelled)
                order = np.append(own, rows).argsort()
                found = [(v[:, order], e[:, order]) for v, e in joined_rows([found, rest])]
                ends = list(map((ends + rest_ends).__getitem__, order))
        answers = [
            self._answer(Plan(part, errors, rows, False), rows, values, errors)
            for part, (values, errors) in zip(parts, found, strict=True)
        ]
        solution = answers[0]
        if query.parts:
            solution = side_by_side(
                dict(zip(query.parts, answers, strict=True)), query.dims, query.shape
            )
        if not self._spec.is_steady:
            states = [self._codec.write(query.latest, end) for end in ends]
            solution.state = states if "mu" in query.dims else states[0]
        return solution

    def _in_chunks(
        self,
        solve: Callable[[Query, Rows, Drive, CancelCheck], tuple[Answers, list[Snapshot]]],
        query: Query,
        rows: Rows,
        cancel: CancelCheck,
    ) -> tuple[Answers, list[Snapshot]]:
        """Each chunk is reduced over its points, if that was asked, before the next is solved."""
        assert query.drive is not None
        pieces, ends, drive = [], list[Snapshot](), query.drive
        for some in chunks_to_reduce(query, len(rows)) if query.point_reduction else [slice(None)]:
            if len(query.drive.snapshots) > 1:
                drive = drive._replace(snapshots=[query.drive.snapshots[i] for i in rows[some]])
            found, own = solve(query, rows[some], drive, cancel)
            if query.point_reduction:
                ((values, errors),) = found
                with np.errstate(all="ignore"):
                    reduced = query.point_reduction.apply(values, errors[1], query.where.t[0] >= 0)
                found = [(reduced[0], with_added(errors, reduced[1]))]
            pieces.append(found)
            ends += own
        return joined_rows(pieces), ends

    def _projected(
        self, query: Query, rows: Rows, drive: Drive, cancel: CancelCheck
    ) -> tuple[Answers, list[Snapshot]]:
        assert self._surrogate is not None
        parts, mu, exact = query.singles, query.mu[rows], None
        if not (query.earliest or drive.snapshots) and "t" not in query.along:
            exact = self._start
            if drive.initial or any(own.field >= len(self._spec.fields) for own in parts):
                spec = driven(self._spec, drive.signals, 0.0, drive.initial)
                exact = ExactStart(spec, InitialCondition(spec, self._solver.detail.start))
        is_exact = [exact is not None and exact.covers(own) for own in parts]
        tasks = [Task(own.where, own.outputs, (), cancel) for own in parts]
        if all(is_exact):  # Then the projection's own error at t = 0 does not count.
            t = np.where(query.where.t > 0, query.where.t, query.latest)
            tasks = [task._replace(where=EvaluationPoints(t, task.where.space)) for task in tasks]
        found, ends = self._surrogate.solve(mu, tasks, drive, query.tolerance)
        for own, (values, _), is_own in zip(parts, found, is_exact, strict=True):
            if exact and is_own:
                exact.put_in(values, own, mu)
        return found, ends

    def _solved(
        self, query: Query, rows: Rows, drive: Drive, cancel: CancelCheck
    ) -> tuple[Answers, list[Snapshot]]:
        if self._surrogate:
            drive = drive._replace(
                snapshots=[*map(self._surrogate.starts.as_fields, drive.snapshots)]
            )
        try:
            found, ends = self._numerical.solve(query, query.mu[rows], drive, cancel)
        except UnsolvedError as error:
            failed = sorted(error.causes)
            raise self._not_converged(query, rows[failed], error.causes[failed[0]]) from None
        for own, (_, errors) in zip(query.singles, found, strict=True):
            if (is_over := (own.limits() < errors.T).any(axis=1)).any():
                relative, absolute = errors[:2, is_over.argmax()] * (own.relative_gain, own.gain)
                cause = (
                    f"the error that is carried on from earlier times is {relative:.2g} of the "
                    f"span, or {absolute:.2g} in a value. Allow that, or start again with a finer "
                    "tolerance"
                )
                raise self._not_converged(query, rows[is_over], cause)
        return found, ends
