"""Every failure as an RFC 9457 problem document."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from dldmf_client.schemas import Problem
from dldmf_model import (
    CheckpointError,
    ConflictError,
    DldmfError,
    ModelNotFoundError,
    UnansweredError,
)
from dldmf_model.core import quote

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
_MOST_ROWS = 100


class HttpError(DldmfError):
    """A failure that belongs to HTTP and has no in-process counterpart."""

    def __init__(self, status: int, code: str, detail: str) -> None:
        super().__init__(detail)
        self.status, self.code = status, code


def problem(
    status: int,
    code: str,
    detail: str,
    rows: list[int] | None = None,
    headers: Mapping[str, str] | None = None,
) -> Response:
    detail = detail.encode(errors="replace").decode()  # It may echo a lone surrogate.
    title = HTTPStatus(status).phrase
    document = Problem(title=title, status=status, code=code, detail=detail, rows=rows)
    return Response(
        document.model_dump_json(exclude_none=True),
        status,
        headers or _HEADERS.get(status),
        MEDIA_TYPE,
    )


def documented(reasons: Mapping[int, str]) -> dict[int | str, dict[str, Any]]:
    """A route's `responses`, for OpenAPI."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {status: {"description": why, "content": content} for status, why in reasons.items()}


def handle_failures(app: FastAPI) -> None:
    @app.exception_handler(DldmfError)
    async def refused(_: Request, error: DldmfError) -> Response:
        status = error.status if isinstance(error, HttpError) else _STATUS.get(type(error), 422)
        rows = error.rows[:_MOST_ROWS] if isinstance(error, UnansweredError) else None
        return problem(status, error.code, str(error), rows)

    @app.exception_handler(HTTPException)
    async def not_routed(request: Request, error: HTTPException) -> Response:
        code = HTTPStatus(error.status_code).name.lower()
        detail = f"{error.detail}: {request.method} {quote(request.scope['path'])}. See /docs"
        return problem(error.status_code, code, detail, headers=error.headers)

    @app.exception_handler(RequestValidationError)
    async def bad_parameter(_: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        return problem(422, "invalid_request", f"{first['loc'][-1]}: {first['msg']}")

    @app.exception_handler(ClientDisconnect)
    async def abandoned(_: Request, error: ClientDisconnect) -> Response:
        return problem(400, "disconnected", "the caller left before the answer was ready")

    @app.exception_handler(OSError)
    async def store_failed(_: Request, error: OSError) -> Response:
        reason = error.strerror or "it is locked"  # Never the message: that names a path.
        return problem(503, "store_unavailable", f"the store cannot be used: {reason}")

    @app.exception_handler(Exception)
    async def crashed(_: Request, error: Exception) -> Response:
        return problem(500, "internal_error", "the service has a fault; its log has the details")
