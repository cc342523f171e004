"""What the service says about itself: probes, limits and metrics."""

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from dldmf_client.schemas import Health, Limits
from dldmf_model.serving import MAX_AXIS, MAX_BATCH, MAX_SAMPLES, MAX_VALUES

from .._catalog import Catalog
from ..jobs import Queue
from ._bodies import MAX_BINARY_BYTES, MAX_JSON_BYTES, MAX_NESTING
from ._metrics import Metrics
from ._problems import HttpError, documented
from ._settings import Settings


def status_routes(
    settings: Settings, catalog: Catalog, queue: Queue, metrics: Metrics
) -> APIRouter:
    router = APIRouter(tags=["status"])

    def health() -> Health:
        return Health(device=catalog.device, queue="ok" if queue.is_connected else "unreachable")

    @router.get("/health/live")
    async def live() -> Health:
        """The process answers."""
        return health()

    @router.get("/health/ready", responses=documented({503: "The store or the dispatcher is dead"}))
    def ready() -> Health:
        """Solves can be answered and jobs accepted. Neither needs Redis, so it is only reported."""
        catalog.store.probe()
        if not queue.is_running:
            raise HttpError(503, "not_ready", "the job dispatcher has stopped; restart the service")
        return health()

    @router.get("/v1/limits")
    async def limits() -> Limits:
        return Limits(
            json_body_bytes=MAX_JSON_BYTES,
            binary_body_bytes=MAX_BINARY_BYTES,
            nesting=MAX_NESTING,
            batch_rows=MAX_BATCH,
            axis_values=MAX_AXIS,
            output_values=MAX_VALUES,
            signal_samples=MAX_SAMPLES,
            waiting_solves=settings.max_waiting,
            unfinished_jobs=settings.max_jobs,
            deadline_seconds=settings.deadline,
        )

    @router.get("/metrics", response_class=PlainTextResponse)
    def prometheus() -> PlainTextResponse:
        return PlainTextResponse(metrics.render(), media_type=CONTENT_TYPE_LATEST)

    return router
