"""Who answers each μ: the surrogate where its errors keep the limits, or else the solver."""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from ..problem import EvaluationPoints
from ..support import OutOfToleranceError, Rows, listing
from ._query import Query

_NONE = np.zeros(0, np.intp)


class Plan(NamedTuple):
    """A checked query, with the surrogate's errors and the rows that are left to the solver.

    Nothing changes a plan. If more rows turn out to need the solver, a new one is made.
    """

    query: Query
    errors: Float64[ndarray, "error mu"]
    """As `ErrorModel.estimate` gives them."""
    solver_rows: Rows
    exact_start: bool
    """Whether the query has a t = 0, at which the initial condition itself answers."""
    parts: tuple["Plan", ...] = ()
    """One for each of the query's parts. The solver answers the same rows of them all."""

    @property
    def after_start(self) -> EvaluationPoints:
        """The query's points, with any t = 0 that needs no solving moved to the latest time."""
        where = self.query.where
        if not self.exact_start:
            return where
        return EvaluationPoints(np.where(where.t > 0, where.t, self.query.latest), where.space)


class Router:
    """`remedy` says why the surrogate of the model `reference` may not do, and what will."""

    has_solver = True
    _is_steady = False
    """Scattered points hide whether there is a t, unless this says so."""

    def __init__(self, reference: str, parameters: Collection[str], remedy: str) -> None:
        self._reference, self._parameters, self._remedy = reference, parameters, remedy

    def solver_rows(self, query: Query, errors: Float64[ndarray, "error mu"]) -> Rows:
        """With the fallback "reject", it raises instead if there are any."""
        if query.fallback == "none":
            return _NONE
        if query.fallback == "always":
            return np.arange(len(query.mu))
        # This test is for the usual case, and takes a tenth of the time.
        is_plain = query.atol == math.inf and query.relative_gain == 1 and not query.along
        if is_plain and errors.item(errors[0].argmax()) <= query.tolerance:
            return _NONE
        is_kept = (query.limits() >= errors.T) & np.isfinite(errors.T)
        rows = np.flatnonzero(~is_kept.all(axis=1))
        if len(rows) and (query.fallback == "reject" or not self.has_solver):
            row, index = int(rows[0]), int(is_kept[rows[0]].argmin())
            error = errors[index, row] * (query.gain if index % 2 else query.relative_gain)
            raise OutOfToleranceError(
                f"{self._reference} cannot promise {_limit(query, index)} "
                f"for {self.describe(query, rows)}; {self._cause(query, row, error)}",
                rows.tolist(),
            )
        return rows

    def _cause(self, query: Query, row: int, error: float) -> str:
        """Why a row is refused, whose estimated `error` is over a limit."""
        return self._remedy

    def describe(self, query: Query, rows: Rows) -> str:
        """Some rows of a query, for a message."""
        values = zip(self._parameters, query.mu[rows[0]], strict=True)
        first = ", ".join(f"{name}={value:g}" for name, value in values)
        when = f"at t={query.latest:g}"
        if query.earliest < query.latest:
            when = f"at some time from t={query.earliest:g} to {query.latest:g}"
        if self._is_steady or {"t", "point"}.isdisjoint(query.dims):
            when = "in its steady state"
        if "mu" in query.dims:
            return f"mu rows {listing(rows)} (the first is {first}) {when}"
        return f"{first} {when}"


def _limit(query: Query, index: int) -> str:
    """One of `Query.limits`, in the request's words."""
    output, is_absolute = divmod(index, 2)
    along = f" along {query.along[output - 1]}" if output else ""
    if is_absolute:
        return f"the atol {query.atol:g}{along}"
    if output:
        return f"the derivative_tolerance {query.derivative_tolerance:g}{along}"
    return f"the tolerance {query.tolerance:g}"
