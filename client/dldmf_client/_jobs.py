"""The job routes."""

import sys
import time
import uuid
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from . import wire
from ._errors import InvalidRequestError, JobError, RequestTimeoutError
from ._exchange import Call, Operation, Policy, encode, exchange
from ._models import segment
from .progress import ProgressBar
from .schemas import Job, JobList

_POLL_SECONDS = 0.25


def finetune(
    policy: Policy,
    model: str,
    mu: Mapping[str, float | Sequence[float]],
    *,
    t_max: float | None = None,
    method: Literal["svd", "full"] = "svd",
    outer_layers: bool = False,
    idempotency_key: str | None = None,
) -> Operation[Job]:
    """Submit a job that tunes `model` for a value, or [low, high], of each parameter.

    Retries never submit it twice. Give an `idempotency_key` to extend that across calls.
    """
    if not hasattr(mu, "items"):
        detail = "mu must name each parameter, as in {'beta': 3, 'nu': [0.5, 2]}"
        raise InvalidRequestError(detail, 422, "invalid_request")
    sides = {name: s.tolist() if isinstance(s, np.ndarray) else s for name, s in mu.items()}
    request = {"model": model, "mu": sides, "t_max": t_max, "method": method}
    return _submit(
        policy, "/v1/finetune", request | {"outer_layers": outer_layers}, idempotency_key
    )


def train(
    policy: Policy, spec: str, *, minutes: float | None = None, idempotency_key: str | None = None
) -> Operation[Job]:
    """Submit a job that trains a model from a spec file's text."""
    return _submit(policy, "/v1/train", {"spec": spec, "minutes": minutes}, idempotency_key)


def _submit(policy: Policy, path: str, request: object, key: str | None) -> Operation[Job]:
    headers = {"content-type": wire.MEDIA_TYPE, "idempotency-key": key or uuid.uuid4().hex}
    return exchange(policy, Call("POST", path, encode(request), headers), Job.model_validate_json)


def _path(job: Job | str) -> str:
    return f"/v1/jobs/{segment(job if isinstance(job, str) else job.id)}"


def job(policy: Policy, job: Job | str) -> Operation[Job]:
    """A job as it is now."""
    return exchange(policy, Call("GET", _path(job)), Job.model_validate_json)


def jobs(policy: Policy) -> Operation[list[Job]]:
    """The latest jobs, newest first."""
    return (yield from exchange(policy, Call("GET", "/v1/jobs"), JobList.model_validate_json)).jobs


def cancel(policy: Policy, job: Job | str) -> Operation[Job]:
    """Cancel a job. One that has already ended is returned as it is."""
    return exchange(policy, Call("DELETE", _path(job)), Job.model_validate_json)


def wait(
    policy: Policy, job: Job | str, *, timeout: float | None = None, progress: bool | None = None
) -> Operation[Job]:
    """Return the job once it has succeeded, and raise `JobError` if it ends otherwise.

    By default a progress bar is shown only on a terminal.
    """
    progress = sys.stderr.isatty() if progress is None else progress
    started, call = time.monotonic(), Call("GET", _path(job))
    with ProgressBar() as bar:
        while True:
            now = yield from exchange(policy, call, Job.model_validate_json)
            if progress:
                bar.show("queued" if now.status == "queued" else "running", now.progress)
            if now.status == "succeeded":
                return now
            if now.has_ended:
                raise JobError(now)
            if timeout is not None and time.monotonic() - started > timeout:
                raise RequestTimeoutError(
                    f"the job {now.id} is still {now.status} after {timeout} s"
                )
            yield _POLL_SECONDS
