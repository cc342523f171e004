"""POST /v1/solve and /v1/jacobian."""

from functools import partial

from fastapi import APIRouter, Request, Response
from starlette.routing import Route

from dldmf_client import wire
from dldmf_client.schemas import JacobianRequest, JacobianResponse, SolveRequest, SolveResponse

from .._formats import CSV, ENCODERS, NPY
from ._bodies import documented_body, negotiate, parse_body, read_body
from ._pools import CONTEXT
from ._problems import documented
from ._solve_service import (
    HEADERS,
    INLINE_BODY_BYTES,
    INLINE_VALUES,
    SolveService,
    headers_for,
    respond,
)

_INLINE_CSV_VALUES = 2**11
_OFFERED = tuple(ENCODERS)
_BINARY = {"schema": {"type": "string", "format": "binary"}}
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
            for name, meaning in HEADERS.items()
        },
    }
}


def solve_routes(service: SolveService) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["solve"], responses=_RESPONSES)

    @router.post(
        "/solve", response_model=SolveResponse, openapi_extra=documented_body(SolveRequest)
    )
    async def solve(request: Request) -> Response:
        """u for one μ or a batch, on a grid or at scattered points."""
        return await _serve(service, request)

    @router.post(
        "/jacobian", response_model=JacobianResponse, openapi_extra=documented_body(JacobianRequest)
    )
    async def jacobian(request: Request) -> Response:
        """u and ∂u/∂μ, and on request ∂u/∂x, ∂u/∂y and ∂u/∂t. As npy, ∂u/∂μ alone."""
        return await _serve(service, request, JacobianRequest)

    return router


def plain_solve_route(service: SolveService) -> Route:
    """Goes before the documented route, to spare the busiest path FastAPI's parameter handling."""

    async def solve(request: Request) -> Response:
        request.scope["route"] = route  # For metrics and logs; FastAPI notes only its own routes.
        return await _serve(service, request)

    route = Route("/v1/solve", solve, methods=["POST"], include_in_schema=False)
    return route


async def _serve(
    service: SolveService, request: Request, schema: type[SolveRequest] = SolveRequest
) -> Response:
    context = request.scope[CONTEXT]
    media_type = negotiate(request.headers.get("accept", ""), _OFFERED)
    body = await read_body(request, context)
    answer = await service.answer(
        context, partial(parse_body, body, request, schema), len(body) <= INLINE_BODY_BYTES
    )
    is_small = answer.query.size <= (_INLINE_CSV_VALUES if media_type == CSV else INLINE_VALUES)
    return respond(
        ENCODERS[media_type](answer), media_type, headers_for(answer.solution), is_small=is_small
    )
