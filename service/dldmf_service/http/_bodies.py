"""Reading a request's body, and choosing its answer's format."""

import codecs
from collections.abc import Collection
from functools import lru_cache
from typing import Any, TypeVar

from fastapi import Request
from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from dldmf_client import wire
from dldmf_model import InvalidRequestError
from dldmf_model.support import first_problem, listing, quote

from .._formats import JSON
from ._pools import RequestContext
from ._problems import HttpError

# Parsing holds the interpreter's lock, and JSON takes far longer than arrays' raw bytes.
MAX_JSON_BYTES = 8 * 2**20
MAX_BINARY_BYTES = 64 * 2**20
TENSOR_HEADER = "inference-header-content-length"
MAX_NESTING = 200  # That of pydantic's JSON parser. MessagePack's allows more; no request needs 4.

_Schema = TypeVar("_Schema", bound=BaseModel)
_MOST_MEDIA_RANGES = 32
_PARSED_BYTES_FOR_A_BYTE = 4


def _is_binary(request: Request) -> bool:
    """Anything else is read as JSON: plain `curl -d` calls its JSON a form."""
    return "msgpack" in request.headers.get("content-type", "").lower()


async def read_body(request: Request, context: RequestContext) -> bytes:
    """Starlette's own limit is not used, because it answers in plain text."""
    headers = dict(request.scope["headers"])
    is_binary = TENSOR_HEADER.encode() in headers or _is_binary(request)
    limit = MAX_BINARY_BYTES if is_binary else MAX_JSON_BYTES
    size, received, chunks, more = int(headers.get(b"content-length") or 0), 0, [], True
    while more and max(size, received) <= limit:
        message = await context.receive()
        chunks.append(message.get("body", b""))
        received, more = received + len(chunks[-1]), message.get("more_body", False)
        context.reserve(len(chunks[-1]) * _PARSED_BYTES_FOR_A_BYTE)
    if max(size, received) > limit:
        detail = f"the body is over the limit of {limit // 2**20} MiB. Split the request"
        raise HttpError(413, "body_too_large", detail)
    return b"".join(chunks)


def parse_body(body: bytes, request: Request, schema: type[_Schema]) -> _Schema:
    return validate(decode(body, is_binary=_is_binary(request)), schema)


def decode(body: bytes, *, is_binary: bool = False) -> dict[str, Any]:
    try:
        # NaN and 1e999 get through here, so that the model can name where they stand.
        message = wire.unpack(body) if is_binary else from_json(body.removeprefix(codecs.BOM_UTF8))
    except ValueError as error:
        detail = f"the body is not valid {'MessagePack' if is_binary else 'JSON'}: {error}"
        raise HttpError(400, "malformed_body", detail[:200]) from None
    if not isinstance(message, dict):
        raise InvalidRequestError(f"the body must be an object, got {quote(message)}")
    return message


def validate(message: object, schema: type[_Schema]) -> _Schema:
    try:
        return schema.model_validate(message)
    except ValidationError as error:
        raise InvalidRequestError(first_problem(error, schema.model_fields)) from None


def documented_body(schema: type[BaseModel]) -> dict[str, Any]:
    """A route's `openapi_extra`, when it reads its own body."""
    as_json = {"schema": {"$ref": f"#/components/schemas/{schema.__name__}"}}
    note = f"The same may be sent as {wire.MEDIA_TYPE}, with arrays in place of lists."
    return {"requestBody": {"required": True, "description": note, "content": {JSON: as_json}}}


@lru_cache(maxsize=64)
def negotiate(accept: str, offered: Collection[str]) -> str:
    """The offered media type that the Accept header likes best; on a tie, the first."""
    ranges: dict[str, float] = {}
    for entry in (accept.strip() or "*/*").lower().split(",")[:_MOST_MEDIA_RANGES]:
        name, *options = (part.strip() for part in entry.split(";"))
        weights = [option[2:] for option in options if option.startswith("q=")]
        try:
            ranges[name] = float(weights[0]) if weights else 1.0
        except ValueError:
            continue

    def liking(media_type: str) -> tuple[float, bool]:
        patterns = (media_type, f"{media_type.partition('/')[0]}/*", "*/*")
        weight = next((ranges[pattern] for pattern in patterns if pattern in ranges), 0.0)
        return weight, media_type in ranges

    best = max(offered, key=liking)
    if not liking(best)[0] > 0:
        detail = f"cannot answer as {quote(accept)}; accept one of: {listing(offered)}"
        raise HttpError(406, "not_acceptable", detail)
    return best
