"""The model and health routes."""

import json
from typing import Any
from urllib.parse import quote

from ._exchange import Call, Operation, Policy, exchange
from .schemas import Health, Limits, Mesh, ModelList, ModelVersion, Promotion


def segment(name: str) -> str:
    """`name` as one step of a path, even if it is `..`."""
    return quote(name, safe="@").replace(".", "%2E") or "%20"


def models(policy: Policy) -> Operation[list[ModelVersion]]:
    """Every stored version."""
    found = yield from exchange(policy, Call("GET", "/v1/models"), ModelList.model_validate_json)
    return found.models


def card(policy: Policy, model: str) -> Operation[dict[str, Any]]:
    """A version's card: its spec, its training and its measured errors."""
    return exchange(policy, Call("GET", f"/v1/models/{segment(model)}"), json.loads)


def mesh(policy: Policy, model: str) -> Operation[Mesh]:
    """The nodes of a model that has them."""
    call = Call("GET", f"/v1/models/{segment(model)}/mesh")
    return exchange(policy, call, Mesh.model_validate_json)


def promote(policy: Policy, model: str) -> Operation[str]:
    """Make NAME@VERSION what the bare name means."""
    call = Call("POST", f"/v1/models/{segment(model)}/promote")
    return (yield from exchange(policy, call, Promotion.model_validate_json)).model


def remove(policy: Policy, model: str) -> Operation[None]:
    """Delete NAME@VERSION from the store."""
    return exchange(policy, Call("DELETE", f"/v1/models/{segment(model)}"), lambda _: None)


def limits(policy: Policy) -> Operation[Limits]:
    """What the service accepts."""
    return exchange(policy, Call("GET", "/v1/limits"), Limits.model_validate_json)


def ready(policy: Policy) -> Operation[Health]:
    """Raise unless the service is ready."""
    return exchange(policy, Call("GET", "/health/ready"), Health.model_validate_json)
