"""A served model: the surrogate, its error model, and the solver behind them."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._arrays import Doubles, Singles
from ._backend import Backend, OnnxBackend
from ._checkpoint import ERROR_MODEL, Checkpoint
from ._device import Device, choose_device
from ._discretise import make_basis
from ._error_model import ErrorModel
from ._errors import (
    InvalidRequestError,
    NonFiniteError,
    NotConvergedError,
    OutOfToleranceError,
    listing,
)
from ._query import DEFAULT_TOLERANCE, Axis, Fallback, Mu, Query, QueryChecker
from ._solver import Solver
from ._store import Store
from ._surrogate import Surrogate

Source: TypeAlias = Literal["surrogate", "solver"]
Rows: TypeAlias = NDArray[np.intp]

# The solver's own error is estimated, not bounded, so it aims well inside the tolerance.
_SOLVER_SHARE_OF_TOLERANCE = 0.25
_ROUNDING = float(np.finfo(np.float32).eps) / 2
# Stepped dynamics cost in proportion to t.
_MOST_STEPPED_HORIZONS = 16


@dataclass(slots=True)
class Solution:
    """`u` has the axes `dims`. `source` and `error_estimate` have one entry for each μ.

    `u` is float32, or float64 for a field that varies little around a large value.
    """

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
    solver_rows: Rows


class Model:
    """One immutable version, ready to answer. Any number of threads may share it.

    A large solve on a CPU uses up to `threads` threads: by default, one for each core.
    """

    def __init__(
        self, checkpoint: Checkpoint, device: Device = "auto", threads: int | None = None
    ) -> None:
        self.card, self.spec = card, spec = checkpoint.card, checkpoint.spec
        self.reference = card.reference
        self.device = choose_device(device)
        backend: Backend
        if self.device == "cuda":
            from .network import TorchBackend, load_network

            backend = TorchBackend(load_network(checkpoint), self.device)
        else:
            backend = OnnxBackend(checkpoint.files, threads)
        self.check = QueryChecker(spec).check
        self._offsets = dict(enumerate(card.scales.offset))
        spec = spec.centred(card.scales.offset)
        self.surrogate = Surrogate(spec, make_basis(spec, card.network.modes), backend)
        self._error_model = ErrorModel(card, checkpoint.files[ERROR_MODEL])
        self.solver = Solver(spec, card.scales.magnitude)
        horizon = card.validation.region.t_max
        self._reach = _MOST_STEPPED_HORIZONS * horizon if backend.step_size else math.inf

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
        """u on the grid t × x [× y], or at `points` given as rows of [x, t] or [x, y, t].

        Args:
            mu: The parameters, by name or in the model's order. A list of either is a batch.
            x: Numbers in any order, or a mapping with `start`, `stop`, `num` and `endpoint`.
            y: The same, for a model with two space dimensions.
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
        if query.fallback == "none" and query.latest > self._reach:
            raise InvalidRequestError(
                f"t is {query.latest:g}, but the neural ODE of {self.reference} is stepped no "
                f"further than {self._reach:g}. Use the fallback 'solver'"
            )
        estimate = self._error_model.estimate(query)
        rows = (estimate > (math.inf if query.fallback == "none" else query.tolerance)).nonzero()[0]
        if len(rows) and query.fallback == "reject":
            raise OutOfToleranceError(
                f"{self.reference} cannot promise the tolerance {query.tolerance:g} for "
                f"{self._describe(query, rows)}; it was trained for {self.card.validation.region}. "
                "Use the fallback 'solver', or fine-tune it there",
                rows.tolist(),
            )
        return Plan(query, estimate, rows)

    def answer(self, plan: Plan, check: Callable[[], None] = lambda: None) -> Solution:
        """Carry out a plan. `check` is called now and then, and may raise to stop the work."""
        query, rows, estimate = plan.query, plan.solver_rows, plan.estimate
        source: list[Source] = ["surrogate"] * len(query.mu)
        if not len(rows):
            u = self.surrogate.solve(query.mu, query.where, query.field, check)
        else:
            estimate = estimate.copy()
            u, estimate[rows] = self._solve_numerically(query, rows, check)
            if len(rows) < len(query.mu):
                # Doing the solver's rows too costs next to nothing, and saves a copy of the rest.
                solved, u = u, self.surrogate.solve(query.mu, query.where, query.field, check)
                u[rows] = solved
            for row in rows.tolist():
                source[row] = "solver"

        estimates = estimate.tolist()
        is_known = math.inf not in estimates
        # A trusted network is nowhere near overflow, and a NaN in it spoils every point at once.
        self._check_finite(query, u[..., 0] if is_known and not len(rows) else u)
        if not is_known:
            estimates = [error if error < math.inf else None for error in estimates]
        if offset := self._offsets.get(query.field):
            u = np.add(u, offset, dtype=np.float64)  # type: ignore[assignment]
        return Solution(self.reference, query.dims, u.reshape(query.shape), source, estimates)

    def _solve_numerically(
        self, query: Query, rows: Rows, check: Callable[[], None]
    ) -> tuple[Singles, Doubles]:
        accuracy = _SOLVER_SHARE_OF_TOLERANCE * query.tolerance
        (u,), errors = self.solver.solve(
            query.mu[rows], query.where, [query.field], accuracy, dtype=np.float32, check=check
        )
        error = errors.max(axis=(1, 2))
        if len(failed := rows[~(error <= accuracy) | (query.tolerance < 2 * _ROUNDING)]):
            raise NotConvergedError(
                f"the solver did not converge to the tolerance {query.tolerance:g} for "
                f"{self._describe(query, failed)}: the solution blows up, or is too sharp or too "
                "costly for its budget. Try a larger tolerance, earlier times, or a fine-tune",
                failed.tolist(),
            )
        return u, error + _ROUNDING

    def _check_finite(self, query: Query, u: Singles) -> None:
        # Both of these find a NaN, and neither needs an array as large as u.
        if not (math.isfinite(u.flat[u.argmin()]) and math.isfinite(u.flat[u.argmax()])):
            rows = np.flatnonzero(~np.isfinite(u).reshape(len(u), -1).all(axis=1))
            raise NonFiniteError(
                f"the answer for {self._describe(query, rows)} is not finite in float32; the model "
                f"was trained for {self.card.validation.region}. Ask nearer to that",
                rows.tolist(),
            )

    def _describe(self, query: Query, rows: Rows) -> str:
        values = zip(self.spec.parameters, query.mu[rows[0]], strict=True)
        first = ", ".join(f"{name}={value:g}" for name, value in values)
        if "mu" in query.dims:
            return f"mu rows {listing(rows)} (the first is {first}) up to t={query.latest:g}"
        return f"{first} up to t={query.latest:g}"


def load(
    model: str,
    *,
    store: str | os.PathLike[str] | None = None,
    device: Device = "auto",
    threads: int | None = None,
) -> Model:
    """Load `NAME` or `NAME@VERSION` from a store: by default `DLDMF_STORE`, or the user's own."""
    return Model(Store(store).read(model), device, threads)
