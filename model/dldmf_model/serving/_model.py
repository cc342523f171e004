"""A model: a spec with its solver, and once it is trained the surrogate and its error model."""

import math
import os
from collections.abc import Callable
from functools import cache, reduce
from typing import TYPE_CHECKING, Unpack

import numpy as np

from ..problem import DataSpec, Output, Spec
from ..runtime import Device, OnnxBackend, Surrogate, choose_device
from ..solvers import AbsentSolver, NumericalSolver, make_solver
from ..spaces import make_basis
from ..storage import Checkpoint, Store
from ..support import CancelCheck, InvalidRequestError, never_cancelled
from ._drive import DriveChecker
from ._driven_execution import DrivenExecutor
from ._error_model import ErrorModel
from ._exact_start import ExactStart
from ._execution import PlanExecutor, Trained
from ._from_data import CoveredErrorModel, RefusingRouter
from ._nodal_query import checker_for
from ._options import JacobianOptions, Mu, SolveOptions
from ._query import Query
from ._routing import Plan, Router
from ._solution import Solution
from ._state import StateCodec
from ._twin import Twin

if TYPE_CHECKING:
    from ..runtime.projected import ProjectedSurrogate

# Stepped dynamics cost in proportion to t.
_MOST_STEPPED_HORIZONS = 16


class NumericalModel:
    """A spec, ready to answer with no training: the solver answers everything.

    Any number of threads may share it.
    """

    projected: "ProjectedSurrogate | None" = None
    """The surrogate of a trained model with signals, in place of a network."""

    def __init__(self, spec: Spec) -> None:
        if isinstance(spec, DataSpec):
            raise InvalidRequestError(
                f"{spec.name} has runs and no equation, so no solver can answer for it. Run "
                "`dldmf train` on it, and ask for it by its name"
            )
        self.spec, self.reference, self.region = spec, spec.name, spec.region
        self.offsets: tuple[float, ...] = ()
        """What is taken off each field before its errors are judged."""
        self._reach = -math.inf
        self._can_reduce: Callable[[Output], bool] = lambda _: False
        remedy = "it has no surrogate. Use the fallback 'solver', or run `dldmf train`"
        router = Router(self.reference, spec.parameters, remedy)
        self._connect(make_solver(spec), ErrorModel(spec, None), router, None)

    def _connect(
        self,
        solver: NumericalSolver,
        error_model: ErrorModel,
        router: Router,
        trained: Trained | None,
    ) -> None:
        self.solver, self._error_model = solver, error_model
        self._start = ExactStart(solver.spec, solver.initial)
        self._router, self.has_solver = router, router.has_solver
        checker = checker_for(self.spec, trained.card.network.modes if trained else 2)
        self.check, card = checker.check, getattr(self, "card", None)
        size = self.projected.size if self.projected else 0
        self.states = StateCodec(self.spec, card and card.reference, size)
        checker.check_drive = DriveChecker(self.spec, self.states).check
        # A network answers for the signals' defaults, and has no state to give.
        checker.is_always_driven = bool(self.projected) or (
            bool(self.spec.signals) and not (trained or self.spec.is_steady)
        )
        self._driven = cache(
            lambda: DrivenExecutor(
                self.reference, solver, card, self.projected, self.states, self.spec
            )
        )
        self._executor = PlanExecutor(self.reference, self._router, solver, self._start, trained)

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

    def twin(self, mu: Mu, **options: Unpack[SolveOptions]) -> Twin:
        """Something to step through time, from the spec's start, a `state` or an `initial` field.

        The other options are those of `solve`, without t. By default it gives the `[outputs]`.
        """
        return Twin(self, mu, options)

    def plan(self, query: Query) -> Plan:
        """Decide who answers each μ. This is quick, so a server can choose where to do the work."""
        if query.drive is not None:
            return self._driven().plan(query)
        if query.fallback == "none" and query.latest > self._reach:
            cause = f"{self.reference} has no surrogate"
            if self._reach > 0:
                cause = (
                    f"t is {query.latest:g}, but the latent ODE of {self.reference} is stepped no "
                    f"further than {self._reach:g}"
                )
            raise InvalidRequestError(f"{cause}. Use the fallback 'solver'")
        if query.parts:
            parts = tuple(map(self.plan, query.parts.values()))
            rows = reduce(np.union1d, (part.solver_rows for part in parts))
            return Plan(query, np.max([part.errors for part in parts], axis=0), rows, False, parts)
        is_bare = query.fallback == "none"
        if is_bare and query.domain_reduction and not self._can_reduce(query.outputs[0]):
            raise InvalidRequestError(
                f"the surrogate of {self.reference} cannot give that reduction. Use the fallback "
                "'solver', or name it under [outputs] and train with the loss 'runs'"
            )
        exact_start = self._start.covers(query)
        errors = self._error_model.estimate(
            query.mu, query.where, query.latest, query.outputs, exact_start
        )
        return Plan(query, errors, self._router.solver_rows(query, errors), exact_start)

    def attempt(
        self, plan: Plan, raise_if_cancelled: CancelCheck = never_cancelled
    ) -> Solution | Plan:
        """The answer, or a new plan if more rows turn out to need the solver."""
        executor = self._executor if plan.query.drive is None else self._driven()
        return executor.attempt(plan, raise_if_cancelled)

    def is_one_short_step(self, plan: Plan) -> bool:
        """Whether a plan with a drive takes less time than handing it to a thread would."""
        return self._driven().is_quick(plan)

    def answer(self, plan: Plan, raise_if_cancelled: CancelCheck = never_cancelled) -> Solution:
        """Carry out a plan.

        `raise_if_cancelled` is called now and then, and may raise to stop the work.
        """
        found = self.attempt(plan, raise_if_cancelled)
        return found if isinstance(found, Solution) else self.answer(found, raise_if_cancelled)


class Model(NumericalModel):
    """One immutable, trained version, with the solver behind it unless it is from data.

    A large solve on a CPU uses up to `threads` threads: by default, one for each core.
    """

    def __init__(
        self, checkpoint: Checkpoint, device: Device = "auto", threads: int | None = None
    ) -> None:
        self.card, self.spec = card, spec = checkpoint.card, checkpoint.spec
        self.reference, self.device = card.reference, choose_device(device)
        self.region, self.offsets = card.validation.region, card.scales.offset
        self.is_measured = checkpoint.is_measured
        """False for a format 1 version until `dldmf models upgrade`. The solver then answers."""
        if checkpoint.projection:
            from ..runtime.projected import ProjectedSurrogate

            self.projected = ProjectedSurrogate(spec, checkpoint.projection)
            self.projected.compile()
            self._connect(make_solver(spec), ErrorModel(spec, None), Router("", (), ""), None)
            return
        centred = spec.centred(self.offsets)
        basis = checkpoint.reduced_basis or make_basis(spec, card.network.modes)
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
        self._reach, self._can_reduce = math.inf, self.surrogate.can_reduce
        if self.surrogate.backend.step_size:
            self._reach = _MOST_STEPPED_HORIZONS * self.region.t_max
        trained, scales = Trained(self.surrogate, on_cpu, card), card.scales
        if isinstance(spec, DataSpec):
            self._connect(
                AbsentSolver(spec, scales.magnitude, scales.rate),
                CoveredErrorModel(spec, checkpoint.error_model, self._can_reduce),
                RefusingRouter(self.reference, spec, card.validation.measured),
                trained,
            )
            return
        remedy = "its errors have yet to be measured again. Run `dldmf models upgrade`"
        if self.is_measured:
            remedy = (
                f"it was trained for {self.region}. Use the fallback 'solver', or fine-tune it "
                "there"
            )
        solver = make_solver(centred, scales.magnitude, scales.rate)
        error_model = ErrorModel(spec, checkpoint.error_model, self.surrogate.can_reduce)
        self._connect(solver, error_model, Router(self.reference, spec.parameters, remedy), trained)


def load(
    model: str | os.PathLike[str],
    *,
    store: str | os.PathLike[str] | None = None,
    device: Device = "auto",
    threads: int | None = None,
) -> NumericalModel:
    """Load `NAME` or `NAME@VERSION` from a store, or a spec from a path that ends in `.toml`.

    The store is by default `DLDMF_STORE`, or the user's own. A version gives a `Model`.
    """
    if is_spec_path(model):
        return NumericalModel(Spec.read(model))
    return Model(Store(store).read(str(model)), device, threads)


def is_spec_path(model: str | os.PathLike[str]) -> bool:
    """No model's name has a dot, so there is no doubt."""
    return isinstance(model, os.PathLike) or model.lower().endswith(".toml")
