"""The client's own exceptions. No httpx error escapes it."""

import httpx
from pydantic import ValidationError

from .schemas import Job, Problem


class ClientError(Exception):
    """The base of every error that the client raises."""


class ConnectionFailedError(ClientError, ConnectionError):
    """The service could not be reached, or broke off."""


class RequestTimeoutError(ClientError, TimeoutError):
    """The service did not answer, or a job did not end, in time."""


class JobError(ClientError):
    """A job that was waited for failed or was cancelled."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.job = job

    def __str__(self) -> str:
        return f"the job {self.job.id} {self.job.status}" + (
            f": {self.job.error}" if self.job.error else ""
        )


class ServiceError(ClientError):
    """The service answered with a problem. `code` is stable; `rows` are unanswered rows of mu."""

    def __init__(self, detail: str, status: int, code: str, rows: list[int] | None = None) -> None:
        super().__init__(detail, status, code)
        self.detail, self.status, self.code, self.rows = detail, status, code, rows or []

    def __str__(self) -> str:
        return self.detail


class InvalidRequestError(ServiceError, ValueError):
    """The request is malformed, meaningless or too large."""


class UnansweredError(ServiceError):
    """The request is sound, but some μ cannot be answered within its tolerance."""


class NotFoundError(ServiceError, LookupError):
    """The model, version or job does not exist."""


class AccessError(ServiceError):
    """The API key is missing, wrong, or read-only."""


class ConflictError(ServiceError):
    """The state of the store does not allow it."""


class UnavailableError(ServiceError):
    """The service is overloaded or not ready, and still was after the retries."""


_BY_STATUS: dict[int, type[ServiceError]] = {
    **dict.fromkeys((400, 406, 413, 415, 422), InvalidRequestError),
    **dict.fromkeys((429, 502, 503, 504), UnavailableError),
    **dict.fromkeys((401, 403), AccessError),
    404: NotFoundError,
    409: ConflictError,
}


def from_response(response: httpx.Response) -> ServiceError:
    status = response.status_code
    kind = _BY_STATUS.get(status, ServiceError)
    try:
        problem = Problem.model_validate_json(response.content)
    except ValidationError:  # From a proxy, say.
        return kind(f"HTTP {status}: {response.text[:200]}", status, f"http_{status}")
    kind = UnansweredError if problem.rows else kind
    return kind(problem.detail, status, problem.code, problem.rows)


def from_transport(error: httpx.RequestError) -> ClientError:
    where = error.request.url.netloc.decode()  # Without any password that the URL holds.
    if isinstance(error, httpx.TimeoutException):
        return RequestTimeoutError(f"{where} did not answer in time ({type(error).__name__})")
    return ConnectionFailedError(
        f"cannot talk to {where}: {error}. Is `dldmf serve` running there?"
    )
