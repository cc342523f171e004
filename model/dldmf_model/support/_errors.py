"""The failures a caller can act on. Each has a stable `code`, which the service passes on."""

import reprlib
from collections.abc import Collection
from difflib import get_close_matches

from pydantic import ValidationError
from pydantic_core import ErrorDetails

_LISTED = 8


class DldmfError(Exception):
    """The base of every error that this project raises on purpose."""

    code = "error"


class InvalidRequestError(DldmfError, ValueError):
    code = "invalid_request"


class TooLargeError(InvalidRequestError):
    code = "too_large"


class SpecError(DldmfError, ValueError):
    code = "invalid_spec"


class ModelNotFoundError(DldmfError, LookupError):
    code = "model_not_found"


class CheckpointError(DldmfError):
    """A checkpoint is damaged, or was written by a newer release."""

    code = "unusable_checkpoint"


class ConflictError(DldmfError):
    code = "conflict"


class DeviceError(DldmfError):
    code = "device_unavailable"


class UnansweredError(DldmfError):
    """Some μ of a well-formed request cannot be answered; `rows` are their places in the batch."""

    def __init__(self, message: str, rows: Collection[int] = ()) -> None:
        super().__init__(message)
        self.rows = list(rows)


class OutOfToleranceError(UnansweredError):
    code = "out_of_tolerance"


class NotConvergedError(UnansweredError):
    code = "solver_not_converged"


class NonFiniteError(UnansweredError):
    code = "non_finite_result"


def quote(value: object) -> str:
    """Echo what arrived, cut short so that a huge input never makes a huge message."""
    return reprlib.repr(value)


def listing(items: Collection[object]) -> str:
    shown = ", ".join(str(item) for item, _ in zip(items, range(_LISTED), strict=False))
    return shown if len(items) <= _LISTED else f"{shown} and {len(items) - _LISTED} more"


def unknown(kind: str, name: object, known: Collection[str], *, lists_all: bool = False) -> str:
    """The message for a name that is not `known`.

    A long list is cut short, unless it `lists_all`.
    """
    close = get_close_matches(str(name)[:100].lower(), known, n=1)
    hint = f" (did you mean {close[0]!r}?)" if close else ""
    choices = ", ".join(known) if lists_all else listing(known)
    return f"unknown {kind} {quote(name)}{hint}; expected one of: {choices}"


def most_relevant_error(error: ValidationError) -> ErrorDetails:
    """A misspelt key comes first: it explains the missing one."""
    return min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")


def first_problem(error: ValidationError, keys: Collection[str] = ()) -> str:
    """One line for a schema failure."""
    problem = most_relevant_error(error)
    # The members of a union are tagged <like this>, and are no part of what the caller wrote.
    place = ".".join(str(part)[:40] for part in problem["loc"] if not str(part).startswith("<"))
    if problem["type"] == "extra_forbidden":
        return (
            unknown("key", place, keys, lists_all=True)
            if keys and "." not in place
            else f"unknown key {place!r}"
        )
    if problem["type"] == "missing":
        return f"missing key {place!r}"
    message = problem["msg"].removeprefix("Value error, ")
    return f"{place}: {message}, got {quote(problem['input'])}" if place else message
