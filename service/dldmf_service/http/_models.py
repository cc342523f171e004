"""The model and health routes."""

from typing import Annotated

from fastapi import APIRouter, Depends, Path, Request

from dldmf_client.schemas import Health, ModelList, Promotion
from dldmf_model import Card

from .._catalog import Catalog, list_models
from ._problems import HttpError, documented

_Reference = Annotated[str, Path(description="NAME or NAME@VERSION")]
_MISSING = {404: "No such model or version"}
_CHANGE = _MISSING | {403: "Sent by a web page from another origin", 503: "The store failed"}


async def _same_origin(request: Request) -> None:
    """Browsers let any page send a POST to a local port. They do say which page it was."""
    origin = request.headers.get("origin")
    if origin is not None and origin.partition("://")[2] != request.headers.get("host"):
        raise HttpError(403, "cross_origin", "a page from another origin may not change the store")


def model_routes(catalog: Catalog) -> APIRouter:
    router, store = APIRouter(prefix="/v1/models", tags=["models"]), catalog.store

    @router.get("")
    def models() -> ModelList:
        """Every stored version, with the reason for any that is refused."""
        return list_models(store)

    @router.get("/{model}", responses=documented(_MISSING | {409: "The checkpoint is refused"}))
    def card(model: _Reference) -> Card:
        """A version's spec, training settings and measured errors."""
        return store.read(model).card

    @router.post(
        "/{model}/promote",
        dependencies=[Depends(_same_origin)],
        responses=documented(_CHANGE | {409: "No version was named, or it is refused"}),
    )
    def promote(model: _Reference) -> Promotion:
        """Make NAME@VERSION what the bare name means."""
        return Promotion(model=store.promote(model))

    @router.delete(
        "/{model}",
        status_code=204,
        dependencies=[Depends(_same_origin)],
        responses=documented(_CHANGE | {409: "No version was named, or it is bundled or default"}),
    )
    def remove(model: _Reference) -> None:
        """Delete NAME@VERSION."""
        store.remove(model)

    return router


def health_routes(catalog: Catalog) -> APIRouter:
    router = APIRouter(prefix="/health", tags=["health"])

    @router.get("/live")
    async def live() -> Health:
        """The process answers."""
        return Health(device=catalog.device)

    @router.get("/ready", responses=documented({503: "The store cannot be read"}))
    def ready() -> Health:
        """The store can be read, so solves can be answered."""
        catalog.store.probe()
        return Health(device=catalog.device)

    return router
