"""A served model: the surrogate, its error model, and the solver behind them."""

import math
import os
from collections.abc import Sequence
from functools import cache
from typing import Any

from numpy.typing import ArrayLike

from ._answering import Answerer
from ._backend import OnnxBackend
from ._checkpoint import Checkpoint
from ._device import Device, choose_device
from ._discretise import make_basis
from ._error_model import ErrorModel
from ._errors import (
    InvalidRequestError,
)
from ._exact_start import ExactStart
from ._query import DEFAULT_TOLERANCE, Axis, Fallback, Mu, Query, QueryChecker
from ._reduction import Reduce
from ._routing import Plan, Router
from ._solution import Solution
from ._solver import Solver
from ._store import Store
from ._surrogate import Check, Surrogate

# Stepped dynamics cost in proportion to t.
_MOST_STEPPED_HORIZONS = 16


class Model:
    """One immutable version, ready to answer. Any number of threads may share it.

    A large solve on a CPU uses up to `threads` threads: by default, one for each core.
    """

    def __init__(
        self, checkpoint: Checkpoint, device: Device = "auto", threads: int | None = None
    ) -> None:
        self.card, self.spec = card, spec = checkpoint.card, checkpoint.spec
        self.reference, self.device = card.reference, choose_device(device)
        centred, basis = spec.centred(card.scales.offset), make_basis(spec, card.network.modes)
        on_cpu = cache(lambda: Surrogate(centred, basis, OnnxBackend(checkpoint.files, threads)))
        if self.device == "cuda":
            from .network import TorchBackend, load_network

            self.surrogate = Surrogate(
                centred, basis, TorchBackend(load_network(checkpoint), "cuda")
            )
        else:
            self.surrogate = on_cpu()
        self.solver = Solver(centred, card.scales.magnitude, card.scales.rate)
        self.is_measured = checkpoint.error_model is not None
        """False for a format 1 version until `dldmf models upgrade`. The solver then answers."""
        self._error_model = ErrorModel(spec, checkpoint.error_model)
        self._start = ExactStart(centred, self.solver.initial)
        self._router = Router(card, self.is_measured)
        self.check = QueryChecker(spec, card.network.modes).check
        self.attempt = Answerer(
            card, self._router, self.surrogate, on_cpu, self.solver, self._start
        ).attempt
        self._reach = math.inf
        if self.surrogate.backend.step_size:
            self._reach = _MOST_STEPPED_HORIZONS * card.validation.region.t_max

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
        atol: float | None = None,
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
            tolerance: The largest error accepted: of any value, as a share of the field's span,
                and of the RMS over the domain at any requested time, as a share of the field's.
            atol: The largest error accepted in any value, in its own units.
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
            atol=atol,
            fallback=fallback,
            reduce=reduce,
        )
        return self.answer(self.plan(query))

    def jacobian(self, mu: Mu, *, derivatives: Sequence[str] = (), **request: Any) -> Solution:
        """As `solve`, with ∂u/∂μ in `jacobian`. `derivatives` may add "x", "y" and "t".

        `derivative_tolerance` is for each derivative what `tolerance` is for u: 0.05 by default.
        A μ goes to the solver unless the surrogate keeps both.
        """
        return self.answer(self.plan(self.check(mu, derivatives=derivatives, **request)))

    def plan(self, query: Query) -> Plan:
        """Decide who answers each μ. This is quick, so a server can choose where to do the work."""
        if query.fallback == "none" and query.latest > self._reach:
            raise InvalidRequestError(
                f"t is {query.latest:g}, but the latent ODE of {self.reference} is stepped no "
                f"further than {self._reach:g}. Use the fallback 'solver'"
            )
        exact_start = self._start.covers(query)
        errors = self._error_model.estimate(
            query.mu, query.where, query.latest, query.outputs, exact_start
        )
        return Plan(query, errors, self._router.solver_rows(query, errors), exact_start)

    def answer(self, plan: Plan, check: Check = lambda: None) -> Solution:
        """Carry out a plan. `check` is called now and then, and may raise to stop the work."""
        found = self.attempt(plan, check)
        return found if isinstance(found, Solution) else self.answer(found, check)


def load(
    model: str,
    *,
    store: str | os.PathLike[str] | None = None,
    device: Device = "auto",
    threads: int | None = None,
) -> Model:
    """Load `NAME` or `NAME@VERSION` from a store: by default `DLDMF_STORE`, or the user's own."""
    return Model(Store(store).read(model), device, threads)
