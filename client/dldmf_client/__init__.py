"""The client of the dldmf service: numpy in, numpy out."""

from ._clients import AsyncClient, Client
from ._errors import (
    AccessError,
    ClientError,
    ConflictError,
    ConnectionFailedError,
    InvalidRequestError,
    JobError,
    NotFoundError,
    RequestTimeoutError,
    ServiceError,
    UnansweredError,
    UnavailableError,
)
from ._solve import Solution
from ._twin import Twin
from .schemas import Job

__all__ = [
    "AccessError",
    "AsyncClient",
    "Client",
    "ClientError",
    "ConflictError",
    "ConnectionFailedError",
    "InvalidRequestError",
    "Job",
    "JobError",
    "NotFoundError",
    "RequestTimeoutError",
    "ServiceError",
    "Solution",
    "Twin",
    "UnansweredError",
    "UnavailableError",
]
