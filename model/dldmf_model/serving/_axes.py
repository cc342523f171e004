"""A request's axes and points: their spellings, their sizes and their ranges."""

import math
import sys
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..problem import EvaluationPoints, Spec
from ..support import (
    Doubles,
    InvalidRequestError,
    TooLargeError,
    as_list,
    as_rows,
    is_number,
    is_sequence,
    out_of_range_error,
    quote,
    unknown,
)

MAX_VALUES = 100_000_000
MAX_AXIS = 10_000_000
LARGEST = sys.float_info.max

_MAX_REDUCED_VALUES = 10_000_000_000
_LONGEST_KEPT_AXIS = 4096
_DOUBLE = np.dtype(float)
_RANGE_KEYS = ("start", "stop", "num", "endpoint")


def grid(given: dict[str, Any], check_size: Callable[[dict[str, int]], None]) -> EvaluationPoints:
    """`check_size` gets each axis's length, before any is built."""
    check_size(lengths := {name: _length(name, axis) for name, axis in given.items()})
    t, *space = (_axis(name, axis) for name, axis in given.items())
    if max(lengths.values()) > _LONGEST_KEPT_AXIS:
        return EvaluationPoints.grid(t, *space)
    return EvaluationPoints.of_key((t.tobytes(), *map(np.ndarray.tobytes, space)))


def key_of(axes: Iterable[Any]) -> tuple[bytes, ...] | None:
    """The grid's `key` straight from a request's axes, if they are already short float64 arrays."""
    key = []
    for axis in axes:
        is_plain = type(axis) is np.ndarray and axis.dtype is _DOUBLE and axis.ndim == 1
        if not (is_plain and 0 < len(axis) <= _LONGEST_KEPT_AXIS):
            return None
        key.append(axis.tobytes())
    return tuple(key)


def check_grid_size(rows: int, arrays: int, is_reduced: bool, axes: dict[str, int]) -> None:
    if is_reduced:  # One μ's whole grid is held at a time, and every μ's is computed.
        _check_size(1, arrays, axes)
        _check_size(rows, arrays, axes, _MAX_REDUCED_VALUES)
        axes = {"t": axes["t"]}
    _check_size(rows, arrays, axes)


def scattered(
    rows: int, arrays: int, points: ArrayLike, spec: Spec
) -> tuple[EvaluationPoints, dict[str, int]]:
    """Each of the `points` as a block of its own, with the answer's axis."""
    columns = list(as_rows("points", points, spec.coordinates).T[..., None].copy())
    t = np.zeros_like(columns[0]) if spec.is_steady else columns.pop()
    axes = {"point": len(t)}
    _check_size(rows, arrays, axes)
    return EvaluationPoints(t, columns), axes


def at_sensors(
    rows: int, arrays: int, t: Any, sensors: Any, axes: tuple[str, ...]
) -> tuple[EvaluationPoints, dict[str, int]]:
    """Every sensor at every time, with the answer's axes.

    A flat list is each sensor's x on a line, and else one sensor.
    """
    if is_sequence(sensors) and len(sensors) and is_number(next(iter(sensors))):
        flat = as_list("sensors", sensors)
        sensors = flat[None] if len(flat) == len(axes) else flat[:, None]
    places = as_rows("sensors", sensors, axes)
    _check_size(rows, arrays, lengths := {"t": _length("t", t), "sensor": len(places)})
    return EvaluationPoints.at_sensors(_axis("t", t), places), lengths


def _check_size(rows: int, arrays: int, axes: dict[str, int], limit: int = MAX_VALUES) -> None:
    if (size := rows * arrays * math.prod(axes.values())) > limit:
        factors = " × ".join(
            f"{count:,} {name}"
            for name, count in (
                {"mu": rows} | axes | ({"arrays": arrays} if arrays > 1 else {})
            ).items()
        )
        raise TooLargeError(
            f"the output would be too large: {factors} is {size:,} values, and the limit is "
            f"{limit:,}. Split the request"
        )


def _length(name: str, axis: Any) -> int:
    """The size of an axis, found without building it."""
    count: Any
    if is_sequence(axis):
        count = len(axis)
    elif isinstance(axis, Mapping):
        count = axis.get("num")
        if not (is_number(count) and isinstance(count, Integral) and int(count) > 0):
            raise InvalidRequestError(f"{name}.num is {quote(count)}; it must be 1 or more")
    elif axis is None:
        raise InvalidRequestError(f"{name} is missing; give every axis of the grid, or give points")
    else:
        raise InvalidRequestError(
            f"{name} must be a list of numbers, or have start, stop and num; got {quote(axis)}"
        )
    if count > MAX_AXIS:
        raise TooLargeError(f"{name} has too many values; the limit is {MAX_AXIS:,}. Split it")
    return int(count)


def _axis(name: str, axis: Any) -> Doubles:
    if is_sequence(axis):
        return as_list(name, axis)
    for key in axis:
        if key not in _RANGE_KEYS:
            raise InvalidRequestError(f"{name}: {unknown('key', key, _RANGE_KEYS)}")
    ends = as_list(f"{name}'s start and stop", [axis.get("start"), axis.get("stop")])
    extremes(name, ends, -LARGEST / 2, LARGEST / 2)
    endpoint = axis.get("endpoint", True)
    if not isinstance(endpoint, bool):
        raise InvalidRequestError(f"{name}.endpoint is {quote(endpoint)}; it must be a boolean")
    return np.linspace(ends[0], ends[1], axis["num"], endpoint=endpoint)


def extremes(name: str, values: Doubles, low: float, high: float) -> tuple[float, float]:
    # On short arrays these take a fifth of the time of min and max, and they find a NaN too.
    least, largest = values.item(values.argmin()), values.item(values.argmax())
    if not (low <= least and largest <= high):
        raise out_of_range_error(
            f"a value of {name}", largest if low <= least else least, low, high
        )
    return least, largest
