"""The model routes."""

from typing import Annotated

from fastapi import APIRouter, Path

from dldmf_client.schemas import Mesh, ModelList, Promotion
from dldmf_model import Card, InvalidRequestError
from dldmf_model.problem import NodeCloud

from .._catalog import Catalog, list_models
from ._problems import documented

_Reference = Annotated[str, Path(description="NAME or NAME@VERSION")]
_MISSING = {404: "No such model or version"}
_CHANGE = _MISSING | {503: "The store failed"}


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

    @router.get(
        "/{model}/mesh",
        responses=documented(
            _MISSING | {409: "The checkpoint is refused", 422: "The model has no nodes"}
        ),
    )
    def mesh(model: _Reference) -> Mesh:
        """The nodes of a model from data, in the order of its answers."""
        spec = catalog.load(model).spec
        if not isinstance(spec.domain, NodeCloud):
            raise InvalidRequestError(f"{spec.name} has no nodes: it answers on {spec.domain}")
        return Mesh(nodes=spec.domain.nodes.tolist())

    @router.post(
        "/{model}/promote",
        responses=documented(_CHANGE | {409: "No version was named, or it is refused"}),
    )
    def promote(model: _Reference) -> Promotion:
        """Make NAME@VERSION what the bare name means."""
        return Promotion(model=store.promote(model))

    @router.delete(
        "/{model}",
        status_code=204,
        responses=documented(_CHANGE | {409: "No version was named, or it is bundled or default"}),
    )
    def remove(model: _Reference) -> None:
        """Delete NAME@VERSION."""
        store.remove(model)

    return router
