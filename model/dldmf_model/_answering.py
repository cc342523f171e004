"""Carrying out a plan: the surrogate's rows, the solver's, and the start, as one answer."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from ._arrays import Array, Doubles
from ._blocks import spans
from ._card import Card
from ._errors import NonFiniteError, NotConvergedError
from ._exact_start import ExactStart
from ._fallback import FINER_THAN_FLOAT32, ROUNDING, rounding_error, solve_numerically
from ._query import Query
from ._routing import Plan, Router, Rows, describe
from ._solution import Solution, Source
from ._solver import Solver
from ._surrogate import Check, Surrogate

_VALUES_REDUCED_AT_ONCE = 2**22


class Answerer:
    """`on_cpu` gives the surrogate that derivatives are taken of."""

    def __init__(
        self,
        card: Card,
        router: Router,
        surrogate: Surrogate,
        on_cpu: Callable[[], Surrogate],
        solver: Solver,
        start: ExactStart,
    ) -> None:
        self._card, self._reference, self._router = card, card.reference, router
        self._surrogate, self._on_cpu, self._solver, self._start = surrogate, on_cpu, solver, start
        self._field_count, self._offsets = (
            len(solver.floors.spec.fields),
            dict(enumerate(card.scales.offset)),
        )

    def attempt(self, plan: Plan, check: Check = lambda: None) -> Solution | Plan:
        """The answer, or a new plan if an extreme turns out to need the solver for more rows."""
        query, errors, rows, _ = plan
        if len(rows) < len(query.mu):
            # Doing the solver's rows too costs next to nothing, and saves a copy of the rest.
            values, errors = self._by_surrogate(plan, check)
            if errors is not plan.errors:
                more = np.union1d(rows, self._router.solver_rows(query, errors))
                if len(more) > len(rows):
                    return plan._replace(solver_rows=more)
        if len(rows):
            solved, errors = self._by_solver(plan, errors.copy(), check)
            if len(rows) < len(query.mu):
                values[:, rows] = solved
            else:
                values = solved

        reduction = query.reduction
        if plan.exact_start and (over_domain := query.domain_reduction):
            self._start.fill_reduced(values, query, over_domain, query.mu)
        # A trusted network is nowhere near overflow, and the start has been checked.
        if reduction or len(rows) or query.fallback == "none" or query.field >= self._field_count:
            self._check_finite(query, values)
        if len(rows) or not query.latest:
            errors = self._with_rounding(query, values, errors)
        if offset := self._offsets.get(query.field):
            values = values.astype(np.float64)
            values[0] += offset * (reduction.gain if reduction else 1)
        return self._solution(query, values, errors, rows)

    def _by_surrogate(self, plan: Plan, check: Check) -> tuple[Array, Doubles]:
        """u and its derivatives [output, mu, ...], and the plan's errors or larger ones."""
        query, errors = plan.query, plan.errors
        surrogate = self._on_cpu() if query.along else self._surrogate
        if query.reduction is None:
            values = surrogate.differentiate(query.mu, query.where, query.field, query.along, check)
            if plan.exact_start:
                self._start.fill(values, query, query.mu)
            return values, errors

        parts = []
        if query.reduction.sign:
            errors = errors.copy()
        for part in _reduced_parts(query, len(query.mu)):
            mu, own = query.mu[part], errors[:, part]
            values = surrogate.differentiate(mu, query.where, query.field, query.along, check)
            with np.errstate(all="ignore"):  # Rows that go to the solver may hold anything.
                values, added = self._reduce(values, plan, mu, own[1])
                if added is not None:
                    # The estimates' ratio is no more than the span.
                    own *= 1 + np.nan_to_num(added / own[1::2], posinf=0).repeat(2, axis=0)
            parts.append(values)
        return np.concatenate(parts, axis=1), errors

    def _reduce(
        self, values: Array, plan: Plan, mu: Doubles, error: Doubles
    ) -> tuple[Array, Doubles | None]:
        reduction = plan.query.reduction
        assert reduction is not None
        if plan.exact_start and reduction.basis is None:
            self._start.fill(values, plan.query, mu)
        is_judged = (plan.query.where.t[0] > 0) | (not plan.exact_start)
        return reduction.apply(values, error, is_judged)

    def _by_solver(self, plan: Plan, errors: Doubles, check: Check) -> tuple[Array, Doubles]:
        """u and its derivatives for the plan's rows, with their errors put into `errors`."""
        query, rows, reduction = plan.query, plan.solver_rows, plan.query.reduction
        is_of_points = reduction is not None and query.domain_reduction is None
        parts = []
        for part in _reduced_parts(query, len(rows)) if is_of_points else [slice(None)]:
            mu = query.mu[rows[part]]
            found = solve_numerically(self._solver, query, mu, plan.exact_start, check)
            if found.failures:
                failed = sorted(found.failures)
                raise self._not_converged(query, rows[part][failed], found.failures[failed[0]])
            errors[:, rows[part]], values = found.errors, found.values
            if is_of_points:
                values = self._reduce(values, plan, mu, found.errors[1])[0]
            elif plan.exact_start and reduction is None:
                self._start.fill(values, query, mu)
            parts.append(values)
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1), errors

    def _with_rounding(self, query: Query, values: Array, errors: Doubles) -> Doubles:
        """Errors that are at least float32's own, which may be more than the query allows."""
        rounding = rounding_error(values) / query.error_gains[1]
        least = np.stack([np.full(rounding.shape, ROUNDING), rounding], axis=1)
        errors = np.maximum(errors, least.reshape(errors.shape))
        if query.fallback != "none" and (is_over := (query.limits() < errors.T).any(axis=1)).any():
            raise self._not_converged(query, np.flatnonzero(is_over), FINER_THAN_FLOAT32)
        return errors

    def _not_converged(self, query: Query, rows: Rows, cause: str) -> NotConvergedError:
        return NotConvergedError(
            f"the solver did not converge for {describe(self._card, query, rows)}: {cause}",
            rows.tolist(),
        )

    def _solution(self, query: Query, values: Array, errors: Doubles, rows: Rows) -> Solution:
        source: list[Source] = ["surrogate"] * len(query.mu)
        for row in rows.tolist():
            source[row] = "solver"
        if query.reduction is not None:
            errors = errors * np.tile(query.error_gains, len(values))[:, None]
        listed = errors.tolist()
        if query.fallback == "none":
            listed = [[error if error < math.inf else None for error in own] for own in listed]
        u = values[0].reshape(query.shape)
        solution = Solution(self._reference, query.dims, u, source, listed[0], listed[1])
        if query.along:
            count, values = len(self._card.parameters), values.reshape(-1, *query.shape)
            solution.derivative_error = dict(zip(query.along, listed[3::2], strict=True))
            solution.jacobian = np.moveaxis(values[1 : 1 + count], 0, -1)
            for name, derivative in zip(query.along[count:], values[1 + count :], strict=True):
                setattr(solution, f"du_d{name}", derivative)
        return solution

    def _check_finite(self, query: Query, values: Array) -> None:
        # Both of these find a NaN, and neither needs an array as large as the values.
        if not (
            math.isfinite(values.item(values.argmin()))
            and math.isfinite(values.item(values.argmax()))
        ):
            finite = np.isfinite(values).reshape(*values.shape[:2], -1).all(axis=(0, 2))
            rows = np.flatnonzero(~finite)
            raise NonFiniteError(
                f"the answer for {describe(self._card, query, rows)} is not finite in float32; "
                f"the model was trained for {self._card.validation.region}. Ask nearer to that",
                rows.tolist(),
            )


def _reduced_parts(query: Query, rows: int) -> Iterator[slice]:
    return spans(rows, _VALUES_REDUCED_AT_ONCE // math.prod(query.where.shape))
