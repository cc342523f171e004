"""POST /v1/solve."""

import os

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse

from dldmf_client import wire
from dldmf_client.schemas import SolveRequest, SolveResponse
from dldmf_model import Model
from dldmf_model.core import Plan, Query

from .._catalog import Catalog
from .._formats import CSV, ENCODERS, NPY, Answer
from ._bodies import documented_body, negotiate, parse_body, read_body
from ._problems import documented

# Below these sizes the work takes less time than handing it to a thread.
_INLINE_BODY_BYTES = 2**16
_INLINE_VALUES = 2**16
_INLINE_TIMES = 2**11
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


def solve_routes(catalog: Catalog) -> APIRouter:
    router = APIRouter(tags=["solve"])
    # Apart, so that slow numerical solves never hold up the surrogate's traffic.
    surrogate_threads, solver_threads = CapacityLimiter(os.cpu_count() or 1), CapacityLimiter(2)

    @router.post(
        "/v1/solve",
        response_model=SolveResponse,
        responses=_RESPONSES,
        openapi_extra=documented_body(SolveRequest),
    )
    async def solve(request: Request) -> Response:
        """u for one μ or a batch, on a grid or at scattered points."""
        media_type = negotiate(request.headers.get("accept", ""), _OFFERED)
        body, content_type = await read_body(request), request.headers.get("content-type", "")
        if len(body) <= _INLINE_BODY_BYTES:
            asked = parse_body(body, content_type, SolveRequest)
            model = catalog.loaded(asked.model) or await to_thread.run_sync(
                catalog.load, asked.model
            )
            plan = _plan(model, asked)
        else:
            asked = await to_thread.run_sync(parse_body, body, content_type, SolveRequest)
            model = await to_thread.run_sync(catalog.load, asked.model)
            plan = await to_thread.run_sync(_plan, model, asked)

        if len(plan.solver_rows):
            solution = await to_thread.run_sync(model.answer, plan, limiter=solver_threads)
        elif _is_quick(plan.query):
            solution = model.answer(plan)
        else:
            solution = await to_thread.run_sync(model.answer, plan, limiter=surrogate_threads)
        return _respond(Answer(model.spec, plan.query, solution), media_type)

    return router


def _plan(model: Model, asked: SolveRequest) -> Plan:
    arguments = {
        key: vars(value) if hasattr(value, "num") else value
        for key, value in vars(asked).items()
        if key != "model"
    }
    return model.plan(model.check(**arguments))


def _is_quick(query: Query) -> bool:
    work = max(len(query.mu) * query.where.t.size, query.where.x.size)
    return query.size <= _INLINE_VALUES and work <= _INLINE_TIMES


def _respond(answer: Answer, media_type: str) -> Response:
    solution, pieces = answer.solution, ENCODERS[media_type](answer)
    known = [estimate for estimate in solution.error_estimate if estimate is not None]
    worst = repr(max(known)) if len(known) == len(solution.source) else "unknown"
    source = solution.source[0] if len(set(solution.source)) == 1 else "mixed"
    headers = dict(zip(_HEADERS, (solution.model, source, worst), strict=True))
    if solution.u.size <= (_INLINE_CSV_VALUES if media_type == CSV else _INLINE_VALUES):
        return Response(b"".join(pieces), headers=headers, media_type=media_type)
    return StreamingResponse(pieces, headers=headers, media_type=media_type)
