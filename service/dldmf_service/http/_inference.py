"""The Open Inference Protocol v2 over HTTP, with binary tensors."""

from importlib.metadata import version
from itertools import chain
from typing import Any

import orjson
from fastapi import APIRouter, Request, Response

from dldmf_client.schemas import SolveRequest
from dldmf_model import Model
from dldmf_model.problem import NodeCloud

from .._formats import JSON, json_array, raw_array
from ._bodies import TENSOR_HEADER, read_body, validate
from ._pools import CONTEXT
from ._solve_service import INLINE_BODY_BYTES, INLINE_VALUES, SolveService, headers_for, respond
from ._tensors import Inference, read_inference

_OPTIONS = SolveRequest.scalar_options()


def _reference(request: Request) -> str:
    return "@".join(request.path_params.values())


def inference_routes(service: SolveService) -> APIRouter:
    router, catalog = APIRouter(prefix="/v2", include_in_schema=False), service.catalog

    @router.get("")
    @router.get("/")
    async def server() -> Any:
        return {"name": "dldmf", "version": version("dldmf"), "extensions": ["binary_tensor_data"]}

    @router.get("/health/live")
    async def live() -> Any:
        return {"live": True}

    @router.get("/health/ready")
    def ready() -> Any:
        catalog.store.probe()
        return {"live": True, "ready": True}

    def model_ready(request: Request) -> Any:
        return {"name": catalog.load(_reference(request)).card.name, "ready": True}

    def metadata(request: Request) -> Any:
        model = catalog.load(_reference(request))
        versions = [
            e.version for e in catalog.store.entries() if e.card and e.name == model.card.name
        ]
        return {"name": model.card.name, "versions": versions, "platform": "dldmf"} | _tensors_of(
            model
        )

    async def infer(request: Request) -> Response:
        context, read = request.scope[CONTEXT], list[Inference]()
        body = await read_body(request, context)

        def parse() -> SolveRequest:
            inference, tensors = read_inference(body, request.headers)
            read.append(inference)
            options = {key: value for key, value in inference.parameters.items() if key in _OPTIONS}
            return validate(tensors | options | {"model": _reference(request)}, SolveRequest)

        is_short = len(body) <= INLINE_BODY_BYTES and "content-encoding" not in request.headers
        solution = (await service.answer(context, parse, is_short)).solution
        (inference,), u, headers = read, solution.u, headers_for(solution)
        name, _, model_version = solution.model.partition("@")
        head: dict[str, Any] = {"model_name": name, "model_version": model_version}
        head |= {} if inference.id is None else {"id": inference.id}
        head["parameters"] = {
            "source": headers["X-DLDMF-Source"],
            "error_estimate": headers["X-DLDMF-Error-Estimate"],
            "error_absolute": headers["X-DLDMF-Error-Absolute"],
        }
        output = {"name": "u", "datatype": f"FP{8 * u.itemsize}", "shape": u.shape}
        is_binary = inference.parameters.get("binary_data_output")
        if inference.outputs:
            is_binary = inference.outputs[0].parameters.get("binary_data", is_binary)
        if is_binary:
            text = orjson.dumps(
                head | {"outputs": [output | {"parameters": {"binary_data_size": u.nbytes}}]}
            )
            headers[TENSOR_HEADER] = str(len(text))
            pieces, media_type = chain([text], raw_array(u)), "application/octet-stream"
        else:
            text = orjson.dumps(head | {"outputs": [output]}).removesuffix(b"}]}") + b',"data":'
            pieces, media_type = chain([text], json_array(u.ravel()), [b"}]}"]), JSON
        return respond(pieces, media_type, headers, is_small=u.size <= INLINE_VALUES)

    for path in ("/models/{name}", "/models/{name}/versions/{version}"):
        router.get(path)(metadata)
        router.get(f"{path}/ready")(model_ready)
        router.post(f"{path}/infer")(infer)
    return router


def _tensors_of(model: Model) -> dict[str, Any]:
    spec = model.spec
    inputs, rank = spec.coordinates, 1 + len(spec.coordinates)
    if isinstance(spec.domain, NodeCloud):  # It answers on its nodes.
        inputs = inputs[len(spec.axes) :]
        rank = 2 + len(inputs)
    shapes = {"mu": [-1, len(spec.parameters)]} | {name: [-1] for name in inputs}
    datatype = "FP64" if any(model.card.scales.offset[:1]) else "FP32"
    return {
        "inputs": [{"name": name, "datatype": "FP64", "shape": s} for name, s in shapes.items()],
        "outputs": [{"name": "u", "datatype": datatype, "shape": [-1] * rank}],
    }
