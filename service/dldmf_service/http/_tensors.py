"""The Open Inference Protocol's request body: JSON, and then perhaps raw tensors."""

import math
import zlib
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt

from dldmf_model import InvalidRequestError
from dldmf_model.support import Array, as_list, quote

from ._bodies import MAX_BINARY_BYTES, MAX_JSON_BYTES, TENSOR_HEADER, decode, validate

_DTYPES = {"FP16": "<f2", "FP32": "<f4", "FP64": "<f8", "INT32": "<i4", "INT64": "<i8"}
_ANY_ZLIB_HEADER = 32 + zlib.MAX_WBITS


class _Part(BaseModel):
    model_config = ConfigDict(strict=True)

    parameters: dict[str, Any] = {}


class Input(_Part):
    name: Literal["mu", "x", "y", "z", "t", "points", "sensors"]
    shape: list[NonNegativeInt] = Field(max_length=2)
    datatype: Literal["FP16", "FP32", "FP64", "INT32", "INT64"]
    data: list[Any] | None = None


class Output(_Part):
    name: Literal["u"]


class Inference(_Part):
    id: str | None = None
    inputs: list[Input] = Field(max_length=5)
    outputs: list[Output] = Field([], max_length=1)


def read_inference(body: bytes, headers: Mapping[str, str]) -> tuple[Inference, dict[str, Array]]:
    if headers.get("content-encoding", "identity") != "identity":
        body = _inflate(body)
    length = headers.get(TENSOR_HEADER, str(len(body)))
    if not (
        length.isdecimal()
        and len(length) < 12
        and 0 < int(length) <= min(len(body), MAX_JSON_BYTES)
    ):
        raise InvalidRequestError(
            f"the JSON's length is {quote(length)}, in a body of {len(body)} bytes"
        )
    inference, rest = (
        validate(decode(body[: int(length)]), Inference),
        memoryview(body)[int(length) :],
    )

    for part in (*inference.inputs, *inference.outputs):
        if any(key.startswith(("shared_memory", "classification")) for key in part.parameters):
            raise InvalidRequestError("shared memory and classification are not supported")
    tensors: dict[str, Array] = {}
    for tensor in inference.inputs:
        size, count = tensor.parameters.get("binary_data_size"), math.prod(tensor.shape)
        if tensor.name in tensors or (size is None) == (tensor.data is None):
            raise InvalidRequestError(
                f"{tensor.name} must come once, with one of data and binary_data_size"
            )
        if tensor.data is not None:
            rows = (
                tensor.data if all(isinstance(row, list) for row in tensor.data) else [tensor.data]
            )
            values = as_list(tensor.name, [value for row in rows for value in row])
        elif (
            type(size) is int
            and size == count * np.dtype(_DTYPES[tensor.datatype]).itemsize
            and size <= len(rest)
        ):
            values, rest = np.frombuffer(rest[:size], _DTYPES[tensor.datatype]), rest[size:]
        else:
            raise InvalidRequestError(
                f"{tensor.name}'s binary_data_size fits neither its shape nor the body"
            )
        if not 0 < len(values) == count:
            raise InvalidRequestError(
                f"{tensor.name} has {len(values)} values for the shape {tensor.shape}"
            )
        tensors[tensor.name] = values.reshape(tensor.shape)
    if len(rest):
        raise InvalidRequestError(f"{len(rest)} bytes are left over after the tensors")
    return inference, tensors


def _inflate(body: bytes) -> bytes:
    stream = zlib.decompressobj(_ANY_ZLIB_HEADER)
    try:
        whole = stream.decompress(body, MAX_BINARY_BYTES)
    except zlib.error as error:
        raise InvalidRequestError(f"the body is neither gzip nor deflate: {error}") from None
    if not stream.eof:
        raise InvalidRequestError(
            f"the body is cut short, or inflates past {MAX_BINARY_BYTES // 2**20} MiB"
        )
    return whole
