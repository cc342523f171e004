"""Carrying out a plan: the surrogate's rows, the solver's, and the start, as one answer."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Float64
from numpy import ndarray

from ..runtime import Surrogate
from ..solvers import Answers, NumericalSolver, Task, joined_rows
from ..storage import Card
from ..support import (
    Array,
    CancelCheck,
    Doubles,
    MuBatch,
    NonFiniteError,
    NotConvergedError,
    Rows,
    chunks,
    never_cancelled,
)
from ._exact_start import ExactStart
from ._fallback import relative_rounding, rounding_error, solve_numerically, too_fine_for
from ._query import Query
from ._routing import Plan, Router
from ._solution import Solution, Source, side_by_side

_VALUES_REDUCED_AT_ONCE = 2**22


class Trained(NamedTuple):
    """What training adds to a spec."""

    surrogate: Surrogate
    on_cpu: Callable[[], Surrogate]
    """Gives the surrogate that derivatives are taken of."""
    card: Card


class PlanExecutor:
    """Carries out one model's plans. Without training, its answers are in float64."""

    def __init__(
        self,
        reference: str,
        router: Router,
        solver: NumericalSolver,
        start: ExactStart,
        trained: Trained | None,
    ) -> None:
        self._reference, self._router, self._trained = reference, router, trained
        self._solver, self._start, self._field_count = solver, start, len(solver.spec.fields)
        self._dtype = np.float32 if trained else np.float64
        self._offsets = dict(enumerate(trained.card.scales.offset if trained else ()))

    def attempt(
        self, plan: Plan, raise_if_cancelled: CancelCheck = never_cancelled
    ) -> Solution | Plan:
        """The answer, or a new plan if an extreme turns out to need the solver for more rows."""
        query, parts, rows = plan.query, plan.parts or (plan,), plan.solver_rows
        if len(rows) < len(query.mu):
            # Doing the solver's rows too costs next to nothing, and saves a copy of the rest.
            found = [self._by_surrogate(part, raise_if_cancelled) for part in parts]
            for part, (_, errors) in zip(parts, found, strict=True):
                if errors is not part.errors:
                    more = np.union1d(rows, self._router.solver_rows(part.query, errors))
                    if len(more) > len(rows):
                        return plan._replace(solver_rows=more)
        if len(rows) == len(query.mu):
            found = self._by_solver(plan, raise_if_cancelled)
        elif len(rows):
            found = [(values, errors.copy()) for values, errors in found]
            for whole, solved in zip(found, self._by_solver(plan, raise_if_cancelled), strict=True):
                whole[0][:, rows], whole[1][:, rows] = solved
        if not plan.parts:
            return self._answer(plan, rows, *found[0])
        answers = [self._answer(part, rows, *own) for part, own in zip(parts, found, strict=True)]
        return side_by_side(dict(zip(query.parts, answers, strict=True)), query.dims, query.shape)

    def _answer(self, plan: Plan, rows: Rows, values: Array, errors: Doubles) -> Solution:
        query = plan.query
        if plan.exact_start and query.domain_reduction:
            self._start.fill_reduced(values, query)
        # A trusted network is nowhere near overflow, and the start has been checked.
        is_trusted = not len(rows) and query.fallback != "none" and query.field < self._field_count
        if query.is_reduced or not is_trusted:
            self._check_finite(query, values)
        if len(rows) or (plan.exact_start and not query.latest):
            errors = self._with_rounding(query, values, errors)
        if (offset := self._offsets.get(query.field)) and not query.outputs[0].is_flux:
            values = values.astype(np.float64)
            values[0] += offset * query.gain
        return self._solution(query, values, errors, rows)

    def _by_surrogate(
        self, plan: Plan, raise_if_cancelled: CancelCheck
    ) -> tuple[Float[ndarray, "output mu block time *point"], Float64[ndarray, "error mu"]]:
        """u and its derivatives [output, mu, ...], and the plan's errors or larger ones."""
        query, errors = plan.query, plan.errors
        assert self._trained is not None
        surrogate = self._trained.on_cpu() if query.along else self._trained.surrogate
        if query.domain_reduction:
            task = Task(
                plan.after_start, query.outputs, (), raise_if_cancelled, known_error=errors[1]
            )
            values, _, _, added = surrogate.solve(query.mu, task)
            if plan.exact_start and not query.latest:
                added = None
        else:
            task = Task(query.where, query.outputs, (), raise_if_cancelled)
            if query.point_reduction is None:
                values = surrogate.solve(query.mu, task).values
                if plan.exact_start:
                    self._start.fill(values, query, query.mu)
                return values, errors
            parts = [
                self._finish(
                    surrogate.solve(mu := query.mu[rows], task).values, plan, mu, errors[1, rows]
                )
                for rows in chunks_to_reduce(query, len(query.mu))
            ]
            reduced, each = zip(*parts, strict=True)
            values = np.concatenate(reduced, axis=1)
            added = None if each[0] is None else np.concatenate(each, axis=1)
        return values, with_added(errors, added)

    def _finish(
        self,
        values: Float[ndarray, "output mu block time *point"],
        plan: Plan,
        mu: MuBatch,
        error: Float64[ndarray, " mu"],
    ) -> tuple[Array, Doubles | None]:
        """Put the start into values at points, and reduce over those points if that was asked."""
        query = plan.query
        if plan.exact_start:
            self._start.fill(values, query, mu)
        if query.point_reduction is None:
            return values, None
        is_inexact = (query.where.t[0] > 0) | (not plan.exact_start)
        with np.errstate(all="ignore"):  # Rows that go to the solver may hold anything.
            return query.point_reduction.apply(values, error, is_inexact)

    def _by_solver(
        self, plan: Plan, raise_if_cancelled: CancelCheck
    ) -> list[tuple[Array, Doubles]]:
        """For each part: u and its derivatives for the solver's rows, and their errors."""
        query, rows, parts = plan.query, plan.solver_rows, plan.parts or (plan,)
        pieces = list[Answers]()
        for some in chunks_to_reduce(query, len(rows)) if query.point_reduction else [slice(None)]:
            mu = query.mu[rows[some]]
            answers = solve_numerically(self._solver, parts, mu, self._dtype, raise_if_cancelled)
            pieces.append([])
            for part, found in zip(parts, answers, strict=True):
                if failed := sorted(found.failures):
                    raise self._not_converged(query, rows[some][failed], found.failures[failed[0]])
                values = found.values
                if not part.query.domain_reduction:
                    values = self._finish(values, part, mu, found.errors[1])[0]
                pieces[-1].append((values, found.errors))
        return joined_rows(pieces)

    def _with_rounding(
        self,
        query: Query,
        values: Float[ndarray, "output mu block time *point"],
        errors: Float64[ndarray, "error mu"],
    ) -> Float64[ndarray, "error mu"]:
        """Errors that are at least those of rounding, which may be more than the query allows."""
        rounding = rounding_error(values) / query.gain
        least = np.stack(
            [np.full(rounding.shape, relative_rounding(self._dtype)), rounding], axis=1
        )
        errors = np.maximum(errors, least.reshape(errors.shape))
        if query.fallback != "none" and (is_over := (query.limits() < errors.T).any(axis=1)).any():
            raise self._not_converged(query, np.flatnonzero(is_over), too_fine_for(self._dtype))
        return errors

    def _not_converged(self, query: Query, rows: Rows, cause: str) -> NotConvergedError:
        return NotConvergedError(
            f"the solver did not converge for {self._router.describe(query, rows)}: {cause}",
            rows.tolist(),
        )

    def _solution(
        self,
        query: Query,
        values: Float[ndarray, "output mu block time *point"],
        errors: Float64[ndarray, "error mu"],
        rows: Rows,
    ) -> Solution:
        source: list[Source] = ["surrogate"] * len(query.mu)
        for row in rows.tolist():
            source[row] = "solver"
        if query.gain != 1:
            errors = errors * np.tile((query.relative_gain, query.gain), len(values))[:, None]
        listed = errors.tolist()
        if query.fallback == "none":
            listed = [[error if error < math.inf else None for error in own] for own in listed]
        u = values[0].reshape(query.shape)
        solution = Solution(self._reference, query.dims, u, source, listed[0], listed[1])
        if query.along:
            count, values = len(self._solver.spec.parameters), values.reshape(-1, *query.shape)
            solution.derivative_error = dict(zip(query.along, listed[3::2], strict=True))
            solution.jacobian = np.moveaxis(values[1 : 1 + count], 0, -1)
            for name, derivative in zip(query.along[count:], values[1 + count :], strict=True):
                setattr(solution, f"du_d{name}", derivative)
        return solution

    def _check_finite(
        self, query: Query, values: Float[ndarray, "output mu block time *point"]
    ) -> None:
        # Both of these find a NaN, and neither needs an array as large as the values.
        if not (
            math.isfinite(values.item(values.argmin()))
            and math.isfinite(values.item(values.argmax()))
        ):
            finite = np.isfinite(values).reshape(*values.shape[:2], -1).all(axis=(0, 2))
            rows = np.flatnonzero(~finite)
            region = (
                self._trained.card.validation.region if self._trained else self._solver.spec.region
            )
            raise NonFiniteError(
                f"the answer for {self._router.describe(query, rows)} is not finite in "
                f"{values.dtype}; the model is for {region}. Ask nearer to that",
                rows.tolist(),
            )


def chunks_to_reduce(query: Query, rows: int) -> Iterator[slice]:
    return chunks(rows, _VALUES_REDUCED_AT_ONCE // math.prod(query.where.shape))


def with_added(
    errors: Float64[ndarray, "error mu"], added: Float64[ndarray, "output mu"] | None
) -> Float64[ndarray, "error mu"]:
    """With what the search for an extreme adds. The relative error grows as the absolute does."""
    if added is None:
        return errors
    with np.errstate(all="ignore"):
        return errors * (1 + np.nan_to_num(added / errors[1::2], posinf=0)).repeat(2, axis=0)
