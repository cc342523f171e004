"""POST /v1/solve."""

from functools import partial

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse

from dldmf_client import wire
from dldmf_client.schemas import SolveRequest, SolveResponse
from dldmf_model import Model
from dldmf_model.core import Plan, Query

from .._catalog import Catalog
from .._formats import CSV, ENCODERS, NPY, Answer
from ._bodies import documented_body, negotiate, parse_body, read_body
from ._load import VISIT, Load, Visit
from ._metrics import Metrics
from ._problems import documented

# Below these sizes the work takes less time than handing it to a thread.
_INLINE_BODY_BYTES = 2**16
_INLINE_VALUES = 2**16
_INLINE_LOAD = 2**11
_INLINE_CSV_VALUES = 2**11

_OFFERED = tuple(ENCODERS)
_BINARY = {"schema": {"type": "string", "format": "binary"}}
_HEADERS = {
    "X-DLDMF-Model": "The NAME@VERSION that answered",
    "X-DLDMF-Source": "surrogate, solver or mixed",
    "X-DLDMF-Error-Estimate": "The worst estimate of any μ, or `unknown`",
}
_RESPONSES = documented(
    {
        400: "The body is not valid JSON or MessagePack",
        404: "No such model or version",
        406: "Accept allows none of the formats",
        409: "The checkpoint is corrupt, or has a newer format",
        413: "The body is too large",
        422: "The request is invalid or too large, or some μ cannot be answered within tolerance",
        503: "Overloaded; see Retry-After",
        504: "The work passed the deadline",
    }
) | {
    200: {
        "description": "The whole answer, the bare array as npy, or a long table as CSV",
        "content": {wire.MEDIA_TYPE: _BINARY, NPY: _BINARY, CSV: {"schema": {"type": "string"}}},
        "headers": {
            name: {"description": meaning, "schema": {"type": "string"}}
            for name, meaning in _HEADERS.items()
        },
    }
}


def solve_routes(catalog: Catalog, load: Load, metrics: Metrics) -> APIRouter:
    router = APIRouter(tags=["solve"])

    @router.post(
        "/v1/solve",
        response_model=SolveResponse,
        responses=_RESPONSES,
        openapi_extra=documented_body(SolveRequest),
    )
    async def solve(request: Request) -> Response:
        """u for one μ or a batch, on a grid or at scattered points."""
        visit: Visit = request.scope[VISIT]
        media_type = negotiate(request.headers.get("accept", ""), _OFFERED)
        body = await read_body(request, visit)
        model = plan = None
        if len(body) <= _INLINE_BODY_BYTES:
            asked = parse_body(body, request, SolveRequest)
            if (model := catalog.loaded(asked.model)) and not _has_long_range(asked):
                plan = _plan(model, asked)
        if model is None or plan is None:

            def prepare() -> tuple[Model, Plan]:
                asked = parse_body(body, request, SolveRequest)
                model = catalog.load(asked.model)
                return model, _plan(model, asked)

            model, plan = await visit.run(load.surrogate, prepare)

        query = plan.query
        if query.size > _INLINE_VALUES:
            visit.reserve(query.size * 4)
        if not len(plan.solver_rows) and _is_quick(model, query):
            solution = model.answer(plan)
        else:
            lane = load.solver if len(plan.solver_rows) else load.surrogate
            solution = await visit.run(lane, partial(model.answer, plan, visit.check))
        metrics.count_rows(len(query.mu), len(plan.solver_rows))
        return _respond(Answer(model.spec, query, solution), media_type)

    return router


def _has_long_range(asked: SolveRequest) -> bool:
    """A short body can ask for a long axis, which takes time to build."""
    return any(getattr(axis, "num", 0) > _INLINE_VALUES for axis in (asked.x, asked.y, asked.t))


def _plan(model: Model, asked: SolveRequest) -> Plan:
    arguments = {
        key: vars(value) if hasattr(value, "num") else value
        for key, value in vars(asked).items()
        if key != "model"
    }
    return model.plan(model.check(**arguments))


def _is_quick(model: Model, query: Query) -> bool:
    where = query.where
    work = max(len(query.mu) * model.surrogate.load(where), max(where.shape))
    is_stepped = model.surrogate.backend.step_size is not None
    return work <= _INLINE_LOAD and query.size <= _INLINE_VALUES and not is_stepped


def _respond(answer: Answer, media_type: str) -> Response:
    solution, pieces = answer.solution, ENCODERS[media_type](answer)
    known = [estimate for estimate in solution.error_estimate if estimate is not None]
    worst = repr(max(known)) if len(known) == len(solution.source) else "unknown"
    source = solution.source[0] if len(set(solution.source)) == 1 else "mixed"
    headers = dict(zip(_HEADERS, (solution.model, source, worst), strict=True))
    if solution.u.size <= (_INLINE_CSV_VALUES if media_type == CSV else _INLINE_VALUES):
        return Response(b"".join(pieces), headers=headers, media_type=media_type)
    return StreamingResponse(pieces, headers=headers, media_type=media_type)
