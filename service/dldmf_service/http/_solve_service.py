"""Running a solve on the right worker pool, whichever route it came by."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from fastapi import Response
from fastapi.responses import StreamingResponse

from dldmf_client.schemas import SolveRequest
from dldmf_model import Model, Solution
from dldmf_model.serving import Plan

from .._catalog import Catalog
from .._formats import Answer
from ._metrics import Metrics
from ._pools import RequestContext, WorkerPools

# Below these sizes the work takes less time than handing it to a thread.
INLINE_BODY_BYTES = 2**16
INLINE_VALUES = 2**16
_INLINE_LOAD = 2**11

HEADERS = {
    "X-DLDMF-Model": "The NAME@VERSION that answered",
    "X-DLDMF-Source": "surrogate, solver or mixed",
    "X-DLDMF-Error-Estimate": "The worst estimate of any μ, or `unknown`",
    "X-DLDMF-Error-Absolute": "The largest error of any value of u in its units, or `unknown`",
}


class SolveService:
    def __init__(self, catalog: Catalog, pools: WorkerPools, metrics: Metrics) -> None:
        self.catalog, self.pools, self._metrics = catalog, pools, metrics

    async def answer(
        self, context: RequestContext, read: Callable[[], SolveRequest], is_short: bool = False
    ) -> Answer:
        """`read` makes the request, and runs on a thread unless its body `is_short`."""
        asked = read() if is_short else None
        model = self.catalog.loaded(asked.model) if asked else None
        if asked and model and not (_has_long_range(asked) or _is_between_nodes(model, asked)):
            plan = _plan(model, asked)
        else:

            def prepare() -> tuple[Model, Plan]:
                request = asked or read()
                model = self.catalog.load(request.model)
                return model, _plan(model, request)

            model, plan = await context.run(self.pools.surrogate, prepare)

        query = plan.query
        if _is_quick(model, plan):
            found = model.attempt(plan)
        else:
            sampled = query.where
            if query.drive is None:
                sampled = model.surrogate.sample_points(query.where, query.domain_reduction)
            context.reserve(4 * max(query.size, math.prod(sampled.shape)))
            found = plan
        while isinstance(found, Plan):
            plan, pool = (
                found,
                self.pools.solver if len(found.solver_rows) else self.pools.surrogate,
            )
            found = await context.run(
                pool, partial(model.attempt, plan, context.raise_if_cancelled)
            )
        self._metrics.count_rows(len(query.mu), len(plan.solver_rows))
        return Answer(model.spec, query, found)


def _has_long_range(asked: SolveRequest) -> bool:
    """A short body can ask for a long axis, which takes time to build."""
    return any(
        getattr(axis, "num", 0) > INLINE_VALUES for axis in (asked.x, asked.y, asked.z, asked.t)
    )


def _is_between_nodes(model: Model, asked: SolveRequest) -> bool:
    """The first such request triangulates the nodes, which can take seconds."""
    return model.spec.domain.locates_slowly and any(
        place is not None for place in (asked.x, asked.points, asked.sensors, asked.outputs)
    )


def arguments_of(asked: SolveRequest) -> dict[str, Any]:
    """Those of `Model.check`."""
    entries = vars(asked).items()
    found = {key: vars(v) if hasattr(v, "num") else v for key, v in entries if key != "model"}
    if asked.signals:
        found["signals"] = {n: getattr(own, "__dict__", own) for n, own in asked.signals.items()}
    return found


def _plan(model: Model, asked: SolveRequest) -> Plan:
    return model.plan(model.check(**arguments_of(asked)))


def _is_quick(model: Model, plan: Plan) -> bool:
    query = plan.query
    if query.drive is not None:
        return model.is_one_short_step(plan)
    if (
        len(plan.solver_rows)
        or query.along
        or plan.parts
        or model.surrogate.backend.step_size is not None
    ):
        return False
    if plan.exact_start and query.is_reduced and not model.spec.has_fixed_start:
        return False  # Each μ's start is searched for thin parts.
    if model.device == "cuda":  # On threads, requests that meet at the GPU go as one batch.
        return False
    where = model.surrogate.sample_points(query.where, query.domain_reduction)
    work = max(len(query.mu) * model.surrogate.load(where), max(where.shape))
    return work <= _INLINE_LOAD and query.size <= INLINE_VALUES


def headers_for(solution: Solution) -> dict[str, str]:
    source = solution.source[0] if len(set(solution.source)) == 1 else "mixed"
    worst = map(_worst, (solution.error_estimate, solution.error_absolute))
    return dict(zip(HEADERS, (solution.model, source, *worst), strict=True))


def _worst(errors: list[Any]) -> str:
    return "unknown" if None in errors else repr(max(errors))


def respond(
    pieces: Iterable[bytes | memoryview],
    media_type: str,
    headers: dict[str, str],
    *,
    is_small: bool,
) -> Response:
    """A large answer is encoded piece by piece, on a thread, as its caller reads it."""
    if is_small:
        return Response(b"".join(pieces), headers=headers, media_type=media_type)
    return StreamingResponse(pieces, headers=headers, media_type=media_type)
