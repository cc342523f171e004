"""One request with its retries, free of I/O, so that both clients share it.

An *operation* is a generator. It yields a `Call` and is sent the response, or it yields a number
of seconds to wait. What it returns is the method's result.
"""

import random
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

import httpx

from . import wire
from ._errors import (
    InvalidRequestError,
    ServiceError,
    UnavailableError,
    from_response,
    from_transport,
)

Result = TypeVar("Result")

_LONGEST_WAIT = 30.0
# The service may still be at work on such a request, and a second copy would only slow it.
_NOT_RETRIED = (httpx.ReadTimeout, httpx.UnsupportedProtocol, httpx.LocalProtocolError)


@dataclass(frozen=True)
class Call:
    method: str
    path: str
    content: bytes | None = None
    headers: Mapping[str, str] = field(default_factory=dict)


Operation: TypeAlias = Generator[Call | float, Any, Result]


@dataclass(frozen=True)
class Policy:
    retries: int
    backoff: float
    chunk_values: int


def exchange(policy: Policy, call: Call, read: Callable[[bytes], Result]) -> Operation[Result]:
    """Send `call` until it succeeds, fails for good, or has had its retries."""
    attempt = 0
    while True:
        outcome: httpx.Response | httpx.RequestError = yield call
        # The jitter keeps clients that failed together from coming back together.
        wait = policy.backoff * 2**attempt * random.uniform(0.5, 1.0)
        attempt += 1
        if isinstance(outcome, httpx.RequestError):
            if attempt > policy.retries or isinstance(outcome, _NOT_RETRIED):
                raise from_transport(outcome) from outcome
        elif outcome.is_success:
            return _read(outcome, read)
        else:
            error = from_response(outcome)
            may_pass = isinstance(error, UnavailableError) and error.code != "deadline_exceeded"
            if attempt > policy.retries or not may_pass:
                raise error
            if (asked := outcome.headers.get("retry-after", "")).isdecimal():
                wait += int(asked)
        yield min(wait, _LONGEST_WAIT)


def encode(request: object) -> bytes:
    try:
        return wire.pack(request)
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidRequestError(str(error), 422, "invalid_request") from error


def _read(response: httpx.Response, read: Callable[[bytes], Result]) -> Result:
    try:
        return read(response.content)
    except (ValueError, TypeError, KeyError) as error:
        detail = f"the answer is not a dldmf service's: it starts {response.content[:80]!r}"
        raise ServiceError(detail, response.status_code, "bad_response") from error
