"""An answer as JSON, MessagePack, npy or CSV, in pieces, so that a big one is never held twice."""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson

from dldmf_client import wire
from dldmf_model import Solution, Spec
from dldmf_model.core import Array, Query, spans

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
    return {
        "model": solution.model,
        "dims": solution.dims,
        "shape": solution.shape,
        "source": solution.source,
        "error_estimate": solution.error_estimate,
    }


def _dumps(values: Array) -> bytes:
    return orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)


def _json(answer: Answer) -> Pieces:
    yield orjson.dumps(summary(answer.solution))[:-1] + b',"u":'
    yield from _json_array(answer.solution.u)
    yield b"}"


def _json_array(u: Array) -> Pieces:
    if u.size <= _VALUES_IN_A_PIECE:
        yield _dumps(u)
        return
    together = _VALUES_IN_A_PIECE // u[0].size
    for rows in spans(len(u), together):
        yield b"," if rows.start else b"["
        if together:
            yield memoryview(_dumps(u[rows]))[1:-1]
        else:
            yield from _json_array(u[rows.start])
    yield b"]"


def _raw(u: Array) -> Pieces:
    content = memoryview(u).cast("B")
    return (content[part] for part in spans(len(content), _BYTES_IN_A_PIECE))


def _msgpack(answer: Answer) -> Pieces:
    yield wire.pack_head(summary(answer.solution), "u", answer.solution.u)
    yield from _raw(answer.solution.u)


def _npy(answer: Answer) -> Pieces:
    u, header = answer.solution.u, io.BytesIO()
    np.lib.format.write_array_header_1_0(header, np.lib.format.header_data_from_array_1_0(u))
    yield header.getvalue()
    yield from _raw(u)


def _csv(answer: Answer) -> Pieces:
    """One row for each value: the parameters (for a batch), the coordinates and the field."""
    spec, query, values = answer.spec, answer.query, answer.solution.u.ravel()
    parameters = list(spec.parameters) if "mu" in query.dims else []
    yield ",".join([*parameters, "t", *spec.axes, spec.outputs[query.field]]).encode() + b"\n"
    for part in spans(len(values), _VALUES_IN_A_PIECE):
        places = np.arange(*part.indices(len(values)))
        row, block, time, *points = np.unravel_index(places, (len(query.mu), *query.where.shape))
        columns = [query.mu[row, column] for column in range(len(parameters))]
        space = [axis[block, point] for axis, point in zip(query.where.space, points, strict=True)]
        columns += [query.where.t[block, time], *space, values[part]]
        cells = [_dumps(column)[1:-1].split(b",") for column in columns]
        yield b"\n".join(map(b",".join, zip(*cells, strict=True))) + b"\n"


ENCODERS: dict[str, Callable[[Answer], Pieces]] = {
    JSON: _json,
    wire.MEDIA_TYPE: _msgpack,
    NPY: _npy,
    CSV: _csv,
}
