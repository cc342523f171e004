"""An answer as JSON, MessagePack, npy or CSV, in pieces, so that a big one is never held twice."""

import io
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson

from dldmf_client import wire
from dldmf_model import Solution, Spec
from dldmf_model.serving import Query
from dldmf_model.support import Array, chunks

JSON = "application/json"
NPY = "application/x-npy"
CSV = "text/csv"

_VALUES_IN_A_PIECE = 2**16
_BYTES_IN_A_PIECE = 2**20

Pieces = Iterator[bytes | memoryview]


@dataclass(frozen=True, slots=True)
class Answer:
    """A solution, with what a table or plot needs to label it."""

    spec: Spec
    query: Query
    solution: Solution


def summary(solution: Solution) -> dict[str, Any]:
    found: dict[str, Any] = {
        "model": solution.model,
        "dims": solution.dims,
        "shape": solution.shape,
        "source": solution.source,
        "error_estimate": solution.error_estimate,
        "error_absolute": solution.error_absolute,
    }
    by_name = {
        "derivative_error": solution.derivative_error,
        "output_error": solution.output_error,
        "state": solution.state,
    }
    return found | {key: errors for key, errors in by_name.items() if errors is not None}


def _dumps(values: Array) -> bytes:
    if not values.ndim:  # A steady problem's reduction is one number.
        return _dumps(values[None])[1:-1]
    return orjson.dumps(np.ascontiguousarray(values), option=orjson.OPT_SERIALIZE_NUMPY)


def _json(answer: Answer) -> Pieces:
    yield orjson.dumps(summary(answer.solution))[:-1]
    for name, array in wire.arrays_of(answer.solution).items():
        yield f',"{name}":'.encode()
        yield from json_array(array)
    yield b"}"


def json_array(u: Array) -> Pieces:
    if u.size <= _VALUES_IN_A_PIECE:
        yield _dumps(u)
        return
    together = _VALUES_IN_A_PIECE // u[0].size
    for rows in chunks(len(u), together):
        yield b"," if rows.start else b"["
        if together:
            yield memoryview(_dumps(u[rows]))[1:-1]
        else:
            yield from json_array(u[rows.start])
    yield b"]"


def raw_array(u: Array) -> Pieces:
    content = np.ascontiguousarray(u).data.cast("B")
    return (content[part] for part in chunks(len(content), _BYTES_IN_A_PIECE))


def _msgpack(answer: Answer) -> Pieces:
    arrays = wire.arrays_of(answer.solution)
    yield wire.pack_head(summary(answer.solution), len(arrays))
    for name, array in arrays.items():
        yield wire.pack_array_head(name, array)
        yield from raw_array(array)


def _npy(answer: Answer) -> Pieces:
    """The Jacobian if there is one, and otherwise u."""
    solution, header = answer.solution, io.BytesIO()
    array = solution.u if solution.jacobian is None else solution.jacobian
    layout = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
    np.lib.format.write_array_header_1_0(header, layout)
    yield header.getvalue()
    yield from raw_array(array)


def _csv(answer: Answer) -> Pieces:
    """One row for each value: the parameters (for a batch), the coordinates and the field."""
    spec, query, arrays = answer.spec, answer.query, wire.arrays_of(answer.solution)
    u, values = arrays.pop("u"), {}
    if "jacobian" in arrays:
        by_parameter = zip(spec.parameters, np.moveaxis(arrays.pop("jacobian"), -1, 0), strict=True)
        arrays = {f"du_d{name}": own for name, own in by_parameter} | arrays
    for index, name in enumerate(query.parts):  # Each named output has columns of its own.
        values[name] = u[..., index]
        values |= {key.replace("du", f"d{name}", 1): own[..., index] for key, own in arrays.items()}
    values = values or {spec.outputs[query.field]: u} | arrays
    parameters = list(spec.parameters) if "mu" in query.dims else []
    given = [] if query.is_reduced else query.where.space
    is_listed = bool(given) and query.where.is_listed
    space = dict(zip(spec.axes, np.moveaxis(given[0], 2, 0) if is_listed else given, strict=False))
    times = [] if spec.is_steady else ["t"]
    yield ",".join([*parameters, *times, *space, *values]).encode() + b"\n"
    size = math.prod(shape := (len(query.mu), *query.where.shape[: 2 + len(given)]))
    for part in chunks(size, _VALUES_IN_A_PIECE):
        row, block, time, *points = np.unravel_index(np.arange(*part.indices(size)), shape)
        columns = [query.mu[row, column] for column in range(len(parameters))]
        columns += [query.where.t[block, time] for _ in times]
        if is_listed:
            points *= len(space)
        columns += [axis[block, point] for axis, point in zip(space.values(), points, strict=True)]
        columns += [array.flat[part] for array in values.values()]
        cells = [_dumps(column)[1:-1].split(b",") for column in columns]
        yield b"\n".join(map(b",".join, zip(*cells, strict=True))) + b"\n"


ENCODERS: dict[str, Callable[[Answer], Pieces]] = {
    JSON: _json,
    wire.MEDIA_TYPE: _msgpack,
    NPY: _npy,
    CSV: _csv,
}
