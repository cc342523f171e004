"""Every failure as an RFC 9457 problem document, or as its own protocol wants it."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Scope

from dldmf_client.schemas import Problem
from dldmf_model import (
    CheckpointError,
    ConflictError,
    DldmfError,
    ModelNotFoundError,
    UnansweredError,
)
from dldmf_model.support import quote

from ..jobs import JobNotFoundError, QueueFullError

MEDIA_TYPE = "application/problem+json"

_STATUS = {
    ModelNotFoundError: 404,
    JobNotFoundError: 404,
    ConflictError: 409,
    CheckpointError: 409,
    QueueFullError: 429,
}
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "10"},
    503: {"Retry-After": "1"},
}
_UMBRIDGE_TYPES = {"model_not_found": "ModelNotFound", "unsupported": "UnsupportedFeature"}
_MOST_ROWS = 100


class HttpError(DldmfError):
    """A failure that belongs to HTTP and has no in-process counterpart."""

    def __init__(self, status: int, code: str, detail: str) -> None:
        super().__init__(detail)
        self.status, self.code = status, code


def problem(
    scope: Scope,
    status: int,
    code: str,
    detail: str,
    rows: list[int] | None = None,
    headers: Mapping[str, str] | None = None,
) -> Response:
    detail = detail.encode(errors="replace").decode()  # It may echo a lone surrogate.
    headers = headers or _HEADERS.get(status)
    protocol = protocol_of(scope["path"])
    if protocol == "umbridge":
        is_bad = status in (400, 404, 413, 422)
        kind = _UMBRIDGE_TYPES.get(
            code, "InvalidInput" if is_bad else code.title().replace("_", "")
        )
        return JSONResponse(
            {"error": {"type": kind, "message": detail}}, 400 if is_bad else status, headers
        )
    if protocol == "inference":
        return JSONResponse({"error": detail}, 400 if status == 422 else status, headers)
    title = HTTPStatus(status).phrase
    document = Problem(title=title, status=status, code=code, detail=detail, rows=rows)
    return Response(document.model_dump_json(exclude_none=True), status, headers, MEDIA_TYPE)


def protocol_of(path: str) -> str | None:
    """UM-Bridge's routes, and no others, start with a capital."""
    if path[1:2].isupper() or path.startswith("/umbridge/"):
        return "umbridge"
    return "inference" if path == "/v2" or path.startswith("/v2/") else None


def documented(reasons: Mapping[int, str]) -> dict[int | str, dict[str, Any]]:
    """A route's `responses`, for OpenAPI."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {status: {"description": why, "content": content} for status, why in reasons.items()}


def handle_failures(app: FastAPI) -> None:
    @app.exception_handler(DldmfError)
    async def refused(request: Request, error: DldmfError) -> Response:
        status = error.status if isinstance(error, HttpError) else _STATUS.get(type(error), 422)
        rows = error.rows[:_MOST_ROWS] if isinstance(error, UnansweredError) else None
        return problem(request.scope, status, error.code, str(error), rows)

    @app.exception_handler(HTTPException)
    async def not_routed(request: Request, error: HTTPException) -> Response:
        code = HTTPStatus(error.status_code).name.lower()
        detail = f"{error.detail}: {request.method} {quote(request.scope['path'])}. See /docs"
        return problem(request.scope, error.status_code, code, detail, headers=error.headers)

    @app.exception_handler(RequestValidationError)
    async def bad_parameter(request: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        return problem(request.scope, 422, "invalid_request", f"{first['loc'][-1]}: {first['msg']}")

    @app.exception_handler(ClientDisconnect)
    async def abandoned(request: Request, error: ClientDisconnect) -> Response:
        return problem(
            request.scope, 400, "disconnected", "the caller left before the answer was ready"
        )

    @app.exception_handler(OSError)
    async def store_failed(request: Request, error: OSError) -> Response:
        reason = error.strerror or "it is locked"  # Never the message: that names a path.
        return problem(
            request.scope, 503, "store_unavailable", f"the store cannot be used: {reason}"
        )

    @app.exception_handler(Exception)
    async def crashed(request: Request, error: Exception) -> Response:
        return problem(
            request.scope, 500, "internal_error", "the service has a fault; its log has the details"
        )
