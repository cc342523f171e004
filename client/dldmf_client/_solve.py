"""Solving, with a big batch cut into several requests."""

from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import wire
from ._errors import InvalidRequestError, ServiceError
from ._exchange import Call, Operation, Policy, encode, exchange

Mu: TypeAlias = Mapping[str, float] | Sequence[Mapping[str, float] | ArrayLike] | ArrayLike

_Values: TypeAlias = NDArray[np.floating[Any]]

_HEADERS = {"content-type": wire.MEDIA_TYPE, "accept": wire.MEDIA_TYPE}
# Few enough for the solver to answer them all within the default time-out.
_ROWS_IN_A_CHUNK = 4096


@dataclass(frozen=True)
class Solution:
    """`u` has the axes `dims`. `source` and the errors have one entry for each μ.

    `error_estimate` is the smallest `tolerance` that u is estimated to keep, and `error_absolute`
    the largest error of any of its values, in its own units. `derivative_error` is the latter for
    each derivative, by the name of its variable, and `output_error` for each named output. An error
    is None where it is unknown. `state` is what a later request carries on from.
    """

    model: str
    dims: tuple[str, ...]
    u: _Values
    source: list[Literal["surrogate", "solver"]]
    error_estimate: list[float | None]
    error_absolute: list[float | None]
    derivative_error: dict[str, list[float | None]] | None = None
    output_error: dict[str, list[float | None]] | None = None
    jacobian: _Values | None = None
    du_dx: _Values | None = None
    du_dy: _Values | None = None
    du_dt: _Values | None = None
    state: str | list[str] | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.u.shape


def solve(policy: Policy, /, model: str, mu: Mu, **options: Any) -> Operation[Solution]:
    """u on the grid t × x [× y], at `points`, or reduced over space.

    Args:
        model: NAME or NAME@VERSION. Every chunk of a batch is answered by the same version.
        mu: The parameters, by name or in the model's order. A list of either is a batch.
        options: The other keys of `schemas.SolveRequest`, such as `x`, `t`, `tolerance` and
            `reduce`. Arrays may stand for lists.
    """
    return _in_chunks(policy, "/v1/solve", mu, options | {"model": model})


def jacobian(policy: Policy, /, model: str, mu: Mu, **request: Any) -> Operation[Solution]:
    """As `solve`, with ∂u/∂μ in `jacobian`. `derivatives=["x", "t"]` adds `du_dx` and `du_dt`.

    `derivative_tolerance` is for each derivative what `tolerance` is for u: 0.05 by default.
    """
    return _in_chunks(policy, "/v1/jacobian", mu, request | {"model": model})


def _in_chunks(policy: Policy, path: str, mu: Mu, given: dict[str, Any]) -> Operation[Solution]:
    request = {key: value for key, value in given.items() if value is not None}
    for key, last in (("points", ["t"]), ("sensors", [])):
        if hasattr(request.get(key), "columns"):
            request[key] = _by_coordinate(key, request[key], last)

    if hasattr(request.get("signals"), "items"):
        signals = request["signals"].items()
        request["signals"] = {name: _as_series(name, own, request) for name, own in signals}

    def ask(rows: Any, part: slice = slice(None)) -> Operation[Solution]:
        body = request | {"mu": rows}
        if isinstance(state := request.get("state"), (list, tuple)) and len(state) == count:
            body["state"] = state[part]
        return exchange(policy, Call("POST", path, encode(body), _HEADERS), _read)

    rows = _with_labels(mu)
    count = len(rows) if _is_batch(rows) else 1
    size = max(1, min(_ROWS_IN_A_CHUNK, policy.chunk_values // _values_for_one_mu(request)))
    if count <= size:
        whole = yield from ask(rows)
        return replace(
            whole, **{name: array.copy() for name, array in wire.arrays_of(whole).items()}
        )

    for start in range(0, count, size):
        try:
            part = yield from ask(rows[start : start + size], slice(start, start + size))
        except ServiceError as error:
            if start:
                error.rows = [start + row for row in error.rows]
                error.detail += f" (rows are counted here from row {start} of the batch)"
            raise
        if not start:
            request["model"] = part.model
            room: Any = {
                n: np.empty((count, *a.shape[1:]), a.dtype) for n, a in wire.arrays_of(part).items()
            }
            whole = replace(part, **room)
        else:
            for gathered, own in zip(_lists_of(whole), _lists_of(part), strict=True):
                gathered.extend(own)
        for name, array in wire.arrays_of(part).items():
            room[name][start : start + size] = array
    return whole


def _lists_of(solution: Solution) -> list[list[Any]]:
    """Those with an entry for each μ."""
    by_name = [*(solution.derivative_error or {}).values(), *(solution.output_error or {}).values()]
    states = [solution.state] if isinstance(solution.state, list) else []
    return [solution.source, solution.error_estimate, solution.error_absolute, *by_name, *states]


def _read(content: bytes) -> Solution:
    answer = wire.unpack(content)
    # A service of release 0.1 sends no absolute errors.
    entries: dict[str, Any] = {"error_absolute": [None] * len(answer["source"])}
    entries |= {
        field.name: answer[field.name] for field in fields(Solution) if field.name in answer
    }
    entries["dims"] = tuple(answer["dims"])
    return Solution(**entries)


def _with_labels(mu: Any) -> Any:
    """A pandas Series or DataFrame goes by its labels, whatever their order."""
    if not hasattr(mu, "to_dict"):
        return mu
    return mu.to_dict("records") if mu.ndim == 2 else mu.to_dict()


def _as_series(name: str, signal: Any, request: Mapping[str, Any]) -> Any:
    """A pandas Series goes by its index. Timestamps count from the first."""
    if not hasattr(signal, "to_numpy"):
        return signal.item() if isinstance(signal, np.generic) else signal
    index, value = signal.index, signal.to_numpy(na_value=np.nan)
    if index.dtype.kind == "M" and len(index):
        if "state" in request:
            detail = f"signals.{name} has timestamps; subtract the time of t = 0 from its index"
            raise InvalidRequestError(detail, 422, "invalid_request")
        index = index - index[0]
    if index.dtype.kind == "m":
        return {"t": index.total_seconds().to_numpy(), "value": value, "t_unit": "s"}
    return {"t": index.to_numpy(), "value": value}


def _by_coordinate(key: str, table: Any, last: list[str]) -> Any:
    """A DataFrame of points or sensors goes by its labels, whatever their order."""
    labels = sorted(label for label in table.columns if isinstance(label, str))
    if labels not in ([], [*last, "x"], [*last, "x", "y"], [*last, "x", "y", "z"]):
        wanted = ", ".join(["x", "[y]", *last])
        detail = f"{key} has the columns {labels[:8]}; name them {wanted}, or give an array"
        raise InvalidRequestError(detail, 422, "invalid_request")
    return table[[*labels[len(last) :], *last]] if labels else table


def _is_batch(mu: Any) -> bool:
    if isinstance(mu, (list, tuple)):
        return bool(mu) and (isinstance(mu[0], Mapping) or np.iterable(mu[0]))
    return getattr(mu, "ndim", 0) > 1


def _values_for_one_mu(request: dict[str, Any]) -> int:
    """Anything malformed counts as 1: naming the fault is the service's job."""
    values = 1
    for axis in map(request.get, ("x", "y", "z", "t", "points", "sensors", "outputs")):
        if isinstance(axis, Mapping):
            length = axis.get("num")
        else:
            length = len(axis) if isinstance(axis, Sized) and np.iterable(axis) else 1
        values *= max(1, int(length)) if isinstance(length, (int, np.integer)) else 1
    return values
