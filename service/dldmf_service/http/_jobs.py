"""The job routes. They touch only the store, so none of them ever waits for Redis."""

from typing import Annotated, Any

from anyio import to_thread
from fastapi import APIRouter, Header, Query, Request, Response

from dldmf_client.schemas import FineTuneRequest, Job, JobList, TrainRequest

from ..jobs import Jobs, Queue, submit
from ._bodies import documented_body, parse_body, read_body
from ._pools import CONTEXT
from ._problems import documented

_Key = Annotated[str | None, Header(description="The same key always names the same job")]
_JOB = documented({404: "No such job", 409: "Its record is corrupt", 503: "The store failed"})
_SUBMISSION = documented(
    {
        400: "The body is not valid JSON or MessagePack",
        404: "No such model or version",
        409: "The Idempotency-Key has another request, or the checkpoint is refused",
        413: "The body is too large",
        422: "The target or the spec is not valid",
        429: "Too many jobs are unfinished; see Retry-After",
        503: "The store failed",
    }
)


def job_routes(jobs: Jobs, queue: Queue, most_jobs: int) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["jobs"])

    async def accept(request: Request, response: Response, schema: Any, key: str | None) -> Job:
        body = await read_body(request, request.scope[CONTEXT])
        job = await to_thread.run_sync(
            lambda: submit(jobs, parse_body(body, request, schema), key, most_jobs)
        )
        queue.wake()
        response.headers["Location"] = f"/v1/jobs/{job.id}"
        return job

    @router.post(
        "/finetune",
        status_code=202,
        responses=_SUBMISSION,
        openapi_extra=documented_body(FineTuneRequest),
    )
    async def finetune(request: Request, response: Response, idempotency_key: _Key = None) -> Job:
        """Queue a job that makes a new version, accurate at a point or in a box of μ."""
        return await accept(request, response, FineTuneRequest, idempotency_key)

    @router.post(
        "/train",
        status_code=202,
        responses=_SUBMISSION,
        openapi_extra=documented_body(TrainRequest),
    )
    async def train(request: Request, response: Response, idempotency_key: _Key = None) -> Job:
        """Queue a job that trains a model from a spec."""
        return await accept(request, response, TrainRequest, idempotency_key)

    @router.get("/jobs", responses=documented({422: "The limit is not valid"}))
    def latest_jobs(limit: Annotated[int, Query(ge=1, le=10_000)] = 100) -> JobList:
        """The jobs that changed last, newest first."""
        return JobList(jobs=jobs.newest(limit))

    @router.get("/jobs/{id}", responses=_JOB)
    def job(id: str) -> Job:
        return jobs.get(id)

    @router.delete("/jobs/{id}", responses=_JOB)
    def cancel(id: str) -> Job:
        """Cancel a job. One that has already ended is returned as it is."""
        return jobs.cancel(id)

    return router
