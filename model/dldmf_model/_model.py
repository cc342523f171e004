"""A served model: the surrogate, its guard, and the solver behind them."""

import math
import os
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._arrays import Doubles, Singles
from ._backend import Backend, OnnxBackend
from ._basis import FourierBasis
from ._checkpoint import GRAPH, Checkpoint
from ._device import Device, choose_device
from ._errors import NonFiniteError, NotConvergedError, OutOfToleranceError, listing
from ._guard import Guard
from ._query import DEFAULT_TOLERANCE, Axis, Fallback, Mu, Query, QueryChecker
from ._solver import Solver
from ._store import Store
from ._surrogate import Surrogate

Source: TypeAlias = Literal["surrogate", "solver"]

# The solver's own error is estimated, not bounded, so it aims well inside the tolerance.
_SOLVER_SHARE_OF_TOLERANCE = 0.25


@dataclass(frozen=True, slots=True)
class Solution:
    """`u` has the axes `dims`. `source` and `error_estimate` have one entry for each μ."""

    model: str
    dims: tuple[str, ...]
    u: Singles
    source: list[Source]
    error_estimate: list[float | None]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.u.shape


@dataclass(slots=True)
class Plan:
    """A checked query, with the surrogate's error for each μ and the rows left to the solver."""

    query: Query
    estimate: Doubles
    solver_rows: NDArray[np.intp]


class Model:
    """One immutable version, ready to answer. Any number of threads may share it."""

    def __init__(self, checkpoint: Checkpoint, device: Device = "auto") -> None:
        self.card, self.spec = card, spec = checkpoint.card, checkpoint.spec
        self.reference = card.reference
        self.device = choose_device(device)
        basis = FourierBasis(spec.domain.x, card.network.modes)
        backend: Backend
        if self.device == "cuda":
            from .network import TorchBackend, load_network

            backend = TorchBackend(load_network(checkpoint), self.device)
        else:
            backend = OnnxBackend(checkpoint.files[GRAPH], basis)
        self.check = QueryChecker(spec).check
        self._guard = Guard(card)
        self._surrogate = Surrogate(spec, basis, backend)
        self._solver = Solver(spec, card.scales.magnitude)

    def solve(
        self,
        mu: Mu,
        *,
        x: Axis | None = None,
        y: Axis | None = None,
        t: Axis | None = None,
        points: ArrayLike | None = None,
        field: str | None = None,
        tolerance: float = DEFAULT_TOLERANCE,
        fallback: Fallback = "solver",
    ) -> Solution:
        """u on the grid t × x, or at `points` given as rows of [x, t].

        Args:
            mu: The parameters, by name or in the model's order. A list of either is a batch.
            x: Numbers in any order, or a mapping with `start`, `stop`, `num` and `endpoint`.
            t: The same, for time.
            field: By default the model's first.
            tolerance: The largest relative RMS error accepted at any requested time.
            fallback: For a μ that the surrogate cannot answer within tolerance: "solver" computes
                it numerically, "reject" raises, and "none" returns the surrogate's answer anyway.
        """
        query = self.check(
            mu, x=x, y=y, t=t, points=points, field=field, tolerance=tolerance, fallback=fallback
        )
        return self.answer(self.plan(query))

    def plan(self, query: Query) -> Plan:
        """Decide who answers each μ. This is quick, so a server can choose where to do the work."""
        estimate = self._guard.estimate(query)
        limit = math.inf if query.fallback == "none" else query.tolerance
        rows = (estimate > limit).nonzero()[0]
        if len(rows) and query.fallback == "reject":
            raise OutOfToleranceError(
                f"{self.reference} cannot promise the tolerance {query.tolerance:g} for "
                f"{self._describe(query, rows)}: {self._guard.describe()}. Use the fallback "
                "'solver', or ask within that",
                rows.tolist(),
            )
        return Plan(query, estimate, rows)

    def answer(self, plan: Plan) -> Solution:
        query, rows, estimate = plan.query, plan.solver_rows, plan.estimate
        source: list[Source] = ["surrogate"] * len(query.mu)
        if not len(rows):
            u = self._surrogate.solve(query.mu, query.where, query.field)
        else:
            estimate = estimate.copy()
            solved, estimate[rows] = self._solve_numerically(query, rows)
            if len(rows) == len(query.mu):
                u = solved
            else:
                # Doing the solver's rows too costs next to nothing, and saves a copy of the rest.
                u = self._surrogate.solve(query.mu, query.where, query.field)
                u[rows] = solved
            for row in rows.tolist():
                source[row] = "solver"
        self._check_finite(query, u)
        estimates = [error if error < math.inf else None for error in estimate.tolist()]
        return Solution(self.reference, query.dims, u.reshape(query.shape), source, estimates)

    def _solve_numerically(self, query: Query, rows: NDArray[np.intp]) -> tuple[Singles, Doubles]:
        accuracy = _SOLVER_SHARE_OF_TOLERANCE * query.tolerance
        with np.errstate(over="ignore"):  # Past float32's range: `_check_finite` says so.
            u, error = self._solver.solve(
                query.mu[rows], query.where, query.field, accuracy, np.float32
            )
        error += np.finfo(np.float32).eps / 2
        if len(failed := rows[~(error <= query.tolerance)]):
            raise NotConvergedError(
                f"the solver did not converge to the tolerance {query.tolerance:g} for "
                f"{self._describe(query, failed)}: the solution blows up, or is too sharp or too "
                "costly to resolve. Try a larger tolerance, earlier times or milder parameters",
                failed.tolist(),
            )
        return u, error

    def _check_finite(self, query: Query, u: Singles) -> None:
        # A NaN spreads to the extremes, and finding those needs no array as large as u.
        if not (math.isfinite(u.min()) and math.isfinite(u.max())):
            rows = np.flatnonzero(~np.isfinite(u).all(axis=(1, 2, 3)))
            raise NonFiniteError(
                f"the answer for {self._describe(query, rows)} is not finite in float32, and "
                f"{self._guard.describe()}. Ask nearer to that",
                rows.tolist(),
            )

    def _describe(self, query: Query, rows: NDArray[np.intp]) -> str:
        values = zip(self.spec.parameters, query.mu[rows[0]], strict=True)
        first = ", ".join(f"{name}={value:g}" for name, value in values)
        if "mu" in query.dims:
            return f"mu rows {listing(rows)} (the first is {first}) up to t={query.latest:g}"
        return f"{first} up to t={query.latest:g}"


def load(
    model: str, *, store: str | os.PathLike[str] | None = None, device: Device = "auto"
) -> Model:
    """Load `NAME` or `NAME@VERSION` from a store: by default `DLDMF_STORE`, or the user's own."""
    return Model(Store(store).read(model), device)
