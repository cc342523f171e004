"""UM-Bridge 1.0: one input vector, μ, and one output vector, u flattened."""

from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np
from fastapi import APIRouter, Request, Response

from dldmf_client.schemas import JacobianRequest, SolveRequest
from dldmf_model import InvalidRequestError, Model
from dldmf_model.problem import NodeCloud
from dldmf_model.support import Array, as_list, quote

from .._formats import JSON, json_array
from ._bodies import decode, read_body, validate
from ._pools import CONTEXT
from ._problems import HttpError
from ._solve_service import INLINE_VALUES, SolveService, arguments_of, headers_for, respond

_SUPPORT = {"Evaluate": True, "Gradient": True, "ApplyJacobian": True, "ApplyHessian": False}
_DEFAULT_SIDE = 32


def _request(
    model: Model, message: dict[str, Any], mu: Any, schema: type[SolveRequest]
) -> SolveRequest:
    """`config` has a solve request's keys. With none, it is the nodes or a grid at the end."""
    config = message.get("config") or {}
    if not isinstance(config, dict) or {"model", "mu", "derivatives"} & set(config):
        raise InvalidRequestError(
            f"config must be an object of x, t and the like; got {quote(config)}"
        )
    for key, value in config.items():  # R wraps a scalar in a list, and MATLAB unwraps a short one.
        if key in JacobianRequest.scalar_options() and isinstance(value, list) and len(value) == 1:
            config[key] = value[0]
        elif key in ("x", "y", "z", "t", "outputs") and isinstance(value, (int, float, str)):
            config[key] = [value]
    defaults: dict[str, Any] = (
        {}
        if "points" in config or model.spec.is_steady
        else {"t": [model.card.validation.region.t_max]}
    )
    has_nodes = isinstance(model.spec.domain, NodeCloud)
    if not (has_nodes or {"points", "sensors", "outputs", "reduce"} & set(config)):
        defaults |= zip(model.spec.axes, model.spec.domain.even_axes(_DEFAULT_SIDE), strict=True)
    return validate(defaults | config | {"model": model.reference, "mu": mu}, schema)


def _input(message: dict[str, Any]) -> Array:
    vectors = message.get("input")
    if not (isinstance(vectors, list) and len(vectors) == 1):
        raise InvalidRequestError(
            f"input must hold one vector, the parameters; got {quote(vectors)}"
        )
    return as_list("input[0]", vectors[0])


def _vector(message: dict[str, Any], key: str, size: int) -> Array:
    for index in ("outWrt", "inWrt"):
        if message.get(index) != 0:
            raise InvalidRequestError(
                f"{index} is {quote(message.get(index))}; the only index is 0"
            )
    given = message.get(key)
    vector = as_list(key, given if isinstance(given, list) else [given])
    if len(vector) != size or not np.isfinite(vector).all():
        raise InvalidRequestError(f"{key} has {len(vector)} entries; expected {size} finite ones")
    return vector


def umbridge_routes(service: SolveService) -> APIRouter:
    router, catalog = APIRouter(include_in_schema=False), service.catalog

    async def read(
        request: Request, then: Callable[[Model, dict[str, Any]], Any] = lambda *both: both
    ) -> Any:
        body = await read_body(request, request.scope[CONTEXT])

        def parse() -> Any:
            message = decode(body)
            return then(catalog.load(str(message.get("name"))), message)

        return await request.scope[CONTEXT].run(service.pools.surrogate, parse)

    async def operate(
        request: Request, schema: type[SolveRequest], output: Callable[..., Array]
    ) -> Response:
        model, message = await read(request)
        answer = await service.answer(
            request.scope[CONTEXT], lambda: _request(model, message, _input(message), schema)
        )
        solution = answer.solution
        with np.errstate(over="ignore", invalid="ignore"):
            values = output(message, solution.u if solution.jacobian is None else solution.jacobian)
        if not np.isfinite(values).all():
            raise InvalidRequestError("the product overflows; scale the vector down")
        pieces = chain([b'{"output":'], json_array(values), [b"}"])
        return respond(pieces, JSON, headers_for(solution), is_small=values.size <= INLINE_VALUES)

    @router.get("/Info")
    def info() -> dict[str, Any]:
        usable = [entry for entry in catalog.store.entries() if entry.card]
        # Conformance tests send zeros to the first model, and cdr takes them.
        names = sorted(
            (entry.name for entry in usable if entry.is_default), key=lambda n: n != "cdr"
        )
        return {"protocolVersion": 1.0, "models": [*names, *(entry.reference for entry in usable)]}

    @router.post("/ModelInfo")
    async def model_info(request: Request) -> Any:
        return await read(request, lambda *_: {"support": _SUPPORT})

    @router.post("/InputSizes")
    async def input_sizes(request: Request) -> Any:
        return await read(request, lambda model, _: {"inputSizes": [len(model.spec.parameters)]})

    @router.post("/OutputSizes")
    async def output_sizes(request: Request) -> Any:
        def sizes(model: Model, message: dict[str, Any]) -> Any:
            anywhere = [parameter.range[0] for parameter in model.spec.parameters.values()]
            asked = _request(model, message, anywhere, SolveRequest)
            return {"outputSizes": [model.check(**arguments_of(asked)).size]}

        return await read(request, sizes)

    @router.post("/Evaluate")
    async def evaluate(request: Request) -> Response:
        return await operate(request, SolveRequest, lambda _, u: u.reshape(1, -1))

    @router.post("/Gradient")
    async def gradient(request: Request) -> Response:
        def pull_back(message: dict[str, Any], jacobian: Array) -> Array:
            matrix = jacobian.reshape(-1, jacobian.shape[-1])
            return _vector(message, "sens", len(matrix)) @ matrix

        return await operate(request, JacobianRequest, pull_back)

    @router.post("/ApplyJacobian")
    async def apply_jacobian(request: Request) -> Response:
        def push(message: dict[str, Any], jacobian: Array) -> Array:
            return (jacobian @ _vector(message, "vec", jacobian.shape[-1])).ravel()

        return await operate(request, JacobianRequest, push)

    @router.post("/ApplyHessian")
    async def apply_hessian(request: Request) -> Response:
        await read(request)
        raise HttpError(400, "unsupported", "ApplyHessian is not supported")

    return router
