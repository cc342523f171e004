"""A served model: the surrogate, its error model, and the solver behind them."""

import math
import os
from functools import cache
from typing import Unpack

from ..runtime import Device, OnnxBackend, Surrogate, choose_device
from ..solvers import make_solver
from ..spaces import make_basis
from ..storage import Checkpoint, Store
from ..support import CancelCheck, InvalidRequestError, never_cancelled
from ._error_model import ErrorModel
from ._exact_start import ExactStart
from ._execution import PlanExecutor
from ._options import JacobianOptions, Mu, SolveOptions
from ._query import Query, QueryChecker
from ._routing import Plan, Router
from ._solution import Solution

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
        on_cpu = cache(
            lambda: Surrogate(centred, basis, OnnxBackend(centred, checkpoint.files, threads))
        )
        if self.device == "cuda":
            from ..network import load_network
            from ..runtime.cuda import TorchBackend

            self.surrogate = Surrogate(
                centred, basis, TorchBackend(load_network(checkpoint), "cuda")
            )
        else:
            self.surrogate = on_cpu()
        self.solver = make_solver(centred, card.scales.magnitude, card.scales.rate)
        self.is_measured = checkpoint.error_model is not None
        """False for a format 1 version until `dldmf models upgrade`. The solver then answers."""
        self._error_model = ErrorModel(spec, checkpoint.error_model)
        self._start = ExactStart(centred, self.solver.initial)
        self._router = Router(card, self.is_measured)
        self.check = QueryChecker(spec, card.network.modes).check
        self.attempt = PlanExecutor(
            card, self._router, self.surrogate, on_cpu, self.solver, self._start
        ).attempt
        self._reach = math.inf
        if self.surrogate.backend.step_size:
            self._reach = _MOST_STEPPED_HORIZONS * card.validation.region.t_max

    def solve(self, mu: Mu, **options: Unpack[SolveOptions]) -> Solution:
        """u on the grid t × x [× y], at `points`, or reduced over space.

        Args:
            mu: The parameters, by name or in the model's order. A list of either is a batch.
            options: Those of `SolveOptions`, such as `x`, `t`, `tolerance` and `reduce`.

        Raises:
            InvalidRequestError: The request is malformed, or too large.
            UnansweredError: Some μ cannot be answered within the tolerances.
        """
        return self.answer(self.plan(self.check(mu, **options)))

    def jacobian(self, mu: Mu, **options: Unpack[JacobianOptions]) -> Solution:
        """As `solve`, with ∂u/∂μ in `jacobian`. `derivatives` may add "x", "y" and "t".

        `derivative_tolerance` is for each derivative what `tolerance` is for u: 0.05 by default.
        A μ goes to the solver unless the surrogate keeps both.
        """
        options.setdefault("derivatives", ())
        return self.answer(self.plan(self.check(mu, **options)))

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

    def answer(self, plan: Plan, raise_if_cancelled: CancelCheck = never_cancelled) -> Solution:
        """Carry out a plan.

        `raise_if_cancelled` is called now and then, and may raise to stop the work.
        """
        found = self.attempt(plan, raise_if_cancelled)
        return found if isinstance(found, Solution) else self.answer(found, raise_if_cancelled)


def load(
    model: str,
    *,
    store: str | os.PathLike[str] | None = None,
    device: Device = "auto",
    threads: int | None = None,
) -> Model:
    """Load `NAME` or `NAME@VERSION` from a store: by default `DLDMF_STORE`, or the user's own."""
    return Model(Store(store).read(model), device, threads)
