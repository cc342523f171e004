"""The client of the dldmf service: numpy in, numpy out."""

from ._clients import AsyncClient, Client
from ._errors import (
    ClientError,
    ConflictError,
    ConnectionFailedError,
    InvalidRequestError,
    NotFoundError,
    RequestTimeoutError,
    ServiceError,
    UnansweredError,
    UnavailableError,
)
from ._solve import Solution

__all__ = [
    "AsyncClient",
    "Client",
    "ClientError",
    "ConflictError",
    "ConnectionFailedError",
    "InvalidRequestError",
    "NotFoundError",
    "RequestTimeoutError",
    "ServiceError",
    "Solution",
    "UnansweredError",
    "UnavailableError",
]
