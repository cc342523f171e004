"""The application: its routes and its OpenAPI description."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from pydantic.json_schema import models_json_schema
from starlette.types import ASGIApp

from dldmf_client.schemas import JacobianRequest, Problem, SolveRequest
from dldmf_model import Store
from dldmf_model.support import usable_cores

from .._catalog import Catalog
from .._upgrade import unmeasured
from ..jobs import Jobs, Queue
from ._access import OPEN_PATHS
from ._inference import inference_routes
from ._jobs import job_routes
from ._metrics import Metrics
from ._middleware import RequestMiddleware
from ._models import model_routes
from ._pages import add_pages
from ._pools import WorkerPools
from ._problems import documented, handle_failures
from ._settings import Settings
from ._solve_routes import plain_solve_route, solve_routes
from ._solve_service import SolveService
from ._status import status_routes
from ._umbridge import umbridge_routes

_DESCRIPTION = "Solutions of parameterized PDEs, each with an estimate of its error."
_REFUSALS = documented(
    {401: "The key is missing or wrong", 403: "A read-only key, or a foreign host or origin"}
)
_CUDA_THREADS = 16  # They mostly wait, and the more that wait, the larger the batches.

_log = logging.getLogger("dldmf")


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Add what the routes and the middleware do by themselves, and drop unused errors."""
        description = super().openapi()
        components = description["components"]
        own: Any = [(schema, "validation") for schema in (SolveRequest, JacobianRequest, Problem)]
        found = models_json_schema(own, ref_template="#/components/schemas/{model}")[1]
        components["schemas"] |= found["$defs"]
        for unused in ("HTTPValidationError", "ValidationError"):
            components["schemas"].pop(unused, None)
        components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        for path, route in description["paths"].items():
            for operation in route.values():
                if operation["responses"].get("422", {}).get("description") == "Validation Error":
                    del operation["responses"]["422"]
                if path not in OPEN_PATHS:
                    operation["security"] = [{}, {"key": []}]
                    operation["responses"] |= {str(k): v for k, v in _REFUSALS.items()}
        return description


def create_app(settings: Settings) -> ASGIApp:
    threads = max(1, usable_cores() // settings.workers)
    catalog = Catalog(Store(settings.store), settings.device, threads)
    for entry in (entries := catalog.store.entries()):
        if entry.error:
            _log.warning("%s", entry.error)
        elif entry.is_default:
            catalog.load(entry.reference)
            _log.info("Serving %s on %s", entry.reference, catalog.device)
    for reference in reversed(unmeasured(entries)):
        catalog.upgrader.ask_for(reference)
    jobs = Jobs(catalog.store)
    queue = Queue(jobs, settings.redis, catalog.device, works=settings.redis is None)
    metrics = Metrics(jobs)
    pools = WorkerPools(settings, _CUDA_THREADS if catalog.device == "cuda" else threads, metrics)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with queue.running():
            yield

    app = _App(
        title="dldmf",
        version=version("dldmf"),
        description=_DESCRIPTION,
        docs_url=None,
        redoc_url=None,
        lifespan=lifespan,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    handle_failures(app)
    service = SolveService(catalog, pools, metrics)
    app.routes.append(plain_solve_route(service))
    app.include_router(solve_routes(service))
    app.include_router(model_routes(catalog))
    app.include_router(job_routes(jobs, queue, settings.max_jobs))
    app.include_router(status_routes(settings, catalog, queue, metrics))
    for prefix in ("", "/umbridge"):
        app.include_router(umbridge_routes(service), prefix=prefix)
    app.include_router(inference_routes(service))
    add_pages(app)
    return RequestMiddleware(app, settings, pools, metrics)
