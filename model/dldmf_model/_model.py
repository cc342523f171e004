"""A served model: the surrogate, its error model, and the solver behind them."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._arrays import Array, Doubles
from ._backend import Backend, OnnxBackend
from ._blocks import spans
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
from ._fallback import solve_numerically
from ._query import DEFAULT_TOLERANCE, Axis, Fallback, Mu, Query, QueryChecker
from ._reduction import Reduce
from ._solution import Solution, Source
from ._solver import Solver
from ._store import Store
from ._surrogate import Check, Surrogate

Rows = NDArray[np.intp]

# Stepped dynamics cost in proportion to t.
_MOST_STEPPED_HORIZONS = 16
_VALUES_REDUCED_AT_ONCE = 2**22
# The largest estimate at which the surrogate answers, where that is not the tolerance.
_LIMITS = {"none": math.inf, "always": -math.inf}
_NONE = np.zeros(0, np.intp)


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
        self.reference, self.device = card.reference, choose_device(device)
        self._files, self._threads = checkpoint.files, threads
        self._offsets = dict(enumerate(card.scales.offset))
        self._centred, self._basis = (
            spec.centred(card.scales.offset),
            make_basis(spec, card.network.modes),
        )
        backend: Backend
        if self.device == "cuda":
            from .network import TorchBackend, load_network

            backend = TorchBackend(load_network(checkpoint), self.device)
        else:
            backend = OnnxBackend(checkpoint.files, threads)
        self.check = QueryChecker(spec, card.network.modes).check
        self.surrogate = Surrogate(self._centred, self._basis, backend)
        self.solver = Solver(self._centred, card.scales.magnitude)
        self._error_model = ErrorModel(card, checkpoint.files[ERROR_MODEL])
        horizon = card.validation.region.t_max
        self._reach = _MOST_STEPPED_HORIZONS * horizon if backend.step_size else math.inf

    @cached_property
    def _on_cpu(self) -> Surrogate:
        """Derivatives are taken of the ONNX graph, whatever the device."""
        if self.device == "cpu":
            return self.surrogate
        return Surrogate(self._centred, self._basis, OnnxBackend(self._files, self._threads))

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
        reduce: Reduce | None = None,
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
                "always" gives every μ to the solver.
            reduce: "mean", "integral", "min" or "max" over the grid's points in space, or over
                the whole domain if only t is given.
        """
        query = self.check(
            mu,
            x=x,
            y=y,
            t=t,
            points=points,
            field=field,
            tolerance=tolerance,
            fallback=fallback,
            reduce=reduce,
        )
        return self.answer(self.plan(query))

    def jacobian(self, mu: Mu, *, derivatives: Sequence[str] = (), **request: Any) -> Solution:
        """As `solve`, with ∂u/∂μ in `jacobian`. `derivatives` may add "x", "y" and "t".

        A row that the solver answers gets the solver's derivatives. The estimate is that of u.
        """
        return self.answer(self.plan(self.check(mu, derivatives=derivatives, **request)))

    def plan(self, query: Query) -> Plan:
        """Decide who answers each μ. This is quick, so a server can choose where to do the work."""
        if query.fallback == "none" and query.latest > self._reach:
            raise InvalidRequestError(
                f"t is {query.latest:g}, but the latent ODE of {self.reference} is stepped no "
                f"further than {self._reach:g}. Use the fallback 'solver'"
            )
        estimate = self._error_model.estimate(query)
        limit = _LIMITS.get(query.fallback, query.tolerance)
        # The first test is for the usual case, and takes a quarter of the time.
        rows = (
            _NONE if estimate.item(estimate.argmax()) <= limit else (estimate > limit).nonzero()[0]
        )
        if len(rows) and query.fallback == "reject":
            raise OutOfToleranceError(
                f"{self.reference} cannot promise the tolerance {query.tolerance:g} for "
                f"{self._describe(query, rows)}; it was trained for {self.card.validation.region}. "
                "Use the fallback 'solver', or fine-tune it there",
                rows.tolist(),
            )
        return Plan(query, estimate, rows)

    def answer(self, plan: Plan, check: Check = lambda: None) -> Solution:
        """Carry out a plan, which is then spent."""
        query, rows, reduction = plan.query, plan.solver_rows, plan.query.reduction
        if reduction is None:
            values = self._values(plan, slice(0, len(query.mu)), rows, check)
        else:
            together = _VALUES_REDUCED_AT_ONCE // math.prod(query.where.shape)
            parts = [
                reduction.apply(
                    self._values(
                        plan, part, rows[slice(*rows.searchsorted([part.start, part.stop]))], check
                    )
                )
                for part in spans(len(query.mu), together)
            ]
            values = np.concatenate(parts, axis=1)

        source: list[Source] = ["surrogate"] * len(query.mu)
        for row in rows.tolist():
            source[row] = "solver"
        estimates = plan.estimate.tolist()
        if math.inf in estimates:
            estimates = [error if error < math.inf else None for error in estimates]
        solution = Solution(
            self.reference, query.dims, values[0].reshape(query.shape), source, estimates
        )
        if query.along:
            count, values = len(self.spec.parameters), values.reshape(-1, *query.shape)
            solution.jacobian = np.moveaxis(values[1 : 1 + count], 0, -1)
            for name, derivative in zip(query.along[count:], values[1 + count :], strict=True):
                setattr(solution, f"du_d{name}", derivative)
        return solution

    def _values(self, plan: Plan, part: slice, rows: Rows, check: Check) -> Array:
        """u and its derivatives [1 + along, mu, ...] for part of the batch, with `rows` in it."""
        query, mu = plan.query, plan.query.mu[part]
        if len(rows):
            magnitude = self.card.scales.magnitude
            solved, error = solve_numerically(
                self._centred, magnitude, query, query.mu[rows], check
            )
            if len(failed := rows[np.isinf(error)]):
                raise NotConvergedError(
                    f"the solver did not converge to the tolerance {query.tolerance:g} for "
                    f"{self._describe(query, failed)}: it blows up, is ill-posed (as with a "
                    "negative diffusivity), or is too sharp or too costly for its budget. Check "
                    "the parameters, or try a larger tolerance, earlier times, or a fine-tune",
                    failed.tolist(),
                )
            plan.estimate[rows] = error
        if len(rows) == len(mu):
            values = solved
        else:
            # Doing the solver's rows too costs next to nothing, and saves a copy of the rest.
            surrogate = self._on_cpu if query.along else self.surrogate
            values = surrogate.differentiate(mu, query.where, query.field, query.along, check)
            if len(rows):
                values[:, rows - part.start] = solved

        # A trusted network is nowhere near overflow, and a NaN for a μ spoils all of its values.
        is_direct = query.field < len(self.spec.fields)
        is_trusted = is_direct and query.fallback != "none" and not len(rows)
        self._check_finite(query, values[:, :, 0, 0, 0] if is_trusted else values, part.start)
        if offset := self._offsets.get(query.field):
            values = values.astype(np.float64)
            values[0] += offset
        return values

    def _check_finite(self, query: Query, values: Array, first_row: int) -> None:
        # Both of these find a NaN, and neither needs an array as large as the values.
        if not (
            math.isfinite(values.item(values.argmin()))
            and math.isfinite(values.item(values.argmax()))
        ):
            finite = np.isfinite(values).reshape(*values.shape[:2], -1).all(axis=(0, 2))
            rows = first_row + np.flatnonzero(~finite)
            raise NonFiniteError(
                f"the answer for {self._describe(query, rows)} is not finite in float32; the model "
                f"was trained for {self.card.validation.region}. Ask nearer to that",
                rows.tolist(),
            )

    def _describe(self, query: Query, rows: Rows) -> str:
        values = zip(self.spec.parameters, query.mu[rows[0]], strict=True)
        first = ", ".join(f"{name}={value:g}" for name, value in values)
        when = f"at t={query.latest:g}"
        if query.earliest < query.latest:
            when = f"at some time from t={query.earliest:g} to {query.latest:g}"
        if "mu" in query.dims:
            return f"mu rows {listing(rows)} (the first is {first}) {when}"
        return f"{first} {when}"


def load(
    model: str,
    *,
    store: str | os.PathLike[str] | None = None,
    device: Device = "auto",
    threads: int | None = None,
) -> Model:
    """Load `NAME` or `NAME@VERSION` from a store: by default `DLDMF_STORE`, or the user's own."""
    return Model(Store(store).read(model), device, threads)
