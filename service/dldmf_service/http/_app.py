"""The application: its routes and its OpenAPI description."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from pydantic.json_schema import models_json_schema

from dldmf_client.schemas import Problem, SolveRequest
from dldmf_model.core import MAX_AXIS, MAX_BATCH, MAX_VALUES

from .._catalog import Catalog
from ._bodies import MAX_BODY_BYTES
from ._models import health_routes, model_routes
from ._problems import handle_failures
from ._solve import solve_routes

_DESCRIPTION = f"""
Solutions of parameterized PDEs, with a bound on their error.

Limits: a body of {MAX_BODY_BYTES // 2**20} MiB, {MAX_BATCH:,} μ in a batch, {MAX_AXIS:,} values on
an axis and {MAX_VALUES:,} in an answer.
"""


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Add the schemas that routes read by themselves, and drop errors that they never send."""
        description = super().openapi()
        schemas = description["components"]["schemas"]
        own = [(schema, "validation") for schema in (SolveRequest, Problem)]
        schemas |= models_json_schema(own, ref_template="#/components/schemas/{model}")[1]["$defs"]  # type: ignore[arg-type]
        for unused in ("HTTPValidationError", "ValidationError"):
            schemas.pop(unused, None)
        for route in description["paths"].values():
            for operation in route.values():
                if operation["responses"].get("422", {}).get("description") == "Validation Error":
                    del operation["responses"]["422"]
        return description


def create_app(catalog: Catalog) -> FastAPI:
    app = _App(
        title="dldmf",
        version=version("dldmf"),
        description=_DESCRIPTION,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    handle_failures(app)
    for routes in (solve_routes, model_routes, health_routes):
        app.include_router(routes(catalog))
    return app
