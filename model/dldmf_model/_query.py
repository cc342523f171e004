"""What a solve request means. Every interface's names, ranges and limits are checked here."""

import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import Doubles
from ._blocks import Blocks
from ._errors import InvalidRequestError, TooLargeError, quote, unknown
from ._numbers import as_list, as_rows, is_number, is_sequence
from ._spec import Spec

MAX_VALUES = 100_000_000
MAX_AXIS = 10_000_000
MAX_BATCH = 1_000_000
DEFAULT_TOLERANCE = 0.01

Mu: TypeAlias = Mapping[str, float] | Sequence[Mapping[str, float] | ArrayLike] | ArrayLike
Axis: TypeAlias = Mapping[str, float] | ArrayLike
Fallback: TypeAlias = Literal["solver", "reject", "none"]

_FALLBACKS = get_args(Fallback)
_RANGE_KEYS = ("start", "stop", "num", "endpoint")
# Farther out, float64 no longer places a point within its period.
_MAX_PERIODS = 1e9
_ROUNDING = 2e-7  # Lets an end that was rounded to float32 count as inside.
_LARGEST = sys.float_info.max


@dataclass(slots=True)
class Query:
    """A checked request. `dims` and `shape` are those of its answer."""

    mu: Doubles
    where: Blocks
    earliest: float
    latest: float
    field: int
    tolerance: float
    fallback: Fallback
    dims: tuple[str, ...]
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class QueryChecker:
    """Turns one spec's requests into queries, or says what is wrong with them."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._names = tuple(spec.parameters)
        valid = np.array([parameter.valid for parameter in spec.parameters.values()])
        self._low, self._high = valid.clip(-_LARGEST, _LARGEST).T[:, None].copy()
        beyond = _MAX_PERIODS if spec.is_periodic else _ROUNDING
        self._reach = [
            (name, left - beyond * (right - left), right + beyond * (right - left))
            for name, (left, right) in zip(spec.axes, spec.domain.intervals, strict=True)
        ]

    def check(
        self,
        mu: Mu,
        *,
        x: Axis | None = None,
        y: Axis | None = None,
        t: Axis | None = None,
        points: ArrayLike | None = None,
        field: str | None = None,
        tolerance: float = DEFAULT_TOLERANCE,
        fallback: Fallback = "solver",
    ) -> Query:
        rows, is_batch = self._rows(mu)
        spec = self._spec
        if y is not None and len(spec.axes) == 1:
            raise InvalidRequestError(f"y was given, but {spec.name} has only x; drop y")
        if points is None:
            given = {"t": t, "x": x} if len(spec.axes) == 1 else {"t": t, "x": x, "y": y}
            where, axes = _grid(len(rows), given)
        elif x is None and y is None and t is None:
            where, axes = _scattered(len(rows), points, spec.axes)
        else:
            raise InvalidRequestError("give either points or a grid's axes, but not both")
        for (name, low, high), values in zip(self._reach, where.space, strict=True):
            _extremes(name, values, low, high)
        times = _extremes("t", where.t, 0.0, _LARGEST)

        fields = spec.outputs
        if field is not None and field not in fields:
            raise InvalidRequestError(unknown("field", field, fields))
        if not (is_number(tolerance) and 0 < tolerance <= _LARGEST):
            raise InvalidRequestError(
                f"tolerance is {quote(tolerance)}; it must be finite and positive, such as 0.01"
            )
        if fallback not in _FALLBACKS:
            raise InvalidRequestError(unknown("fallback", fallback, _FALLBACKS))
        if is_batch:
            axes = {"mu": len(rows)} | axes
        index = 0 if field is None else fields.index(field)
        return Query(
            rows, where, *times, index, tolerance, fallback, tuple(axes), (*axes.values(),)
        )

    def _rows(self, mu: Any) -> tuple[Doubles, bool]:
        """μ as [mu, parameter], and whether it came as a batch."""
        if hasattr(mu, "keys") and hasattr(mu, "ndim"):
            # A pandas Series or DataFrame: its labels decide, as a mapping's keys do.
            mu = np.transpose(in_order(self._names, mu, "mu"))
        if hasattr(mu, "ndim"):
            is_batch = mu.ndim > 1
        elif is_sequence(mu):
            is_batch = not len(mu) or is_sequence(mu[0]) or isinstance(mu[0], Mapping)
        else:
            is_batch = False
        if not is_batch:
            mu = [in_order(self._names, mu, "mu")]
        elif len(mu) > MAX_BATCH:
            raise TooLargeError(f"mu has {len(mu):,} rows; the limit is {MAX_BATCH:,}. Split it")
        elif not hasattr(mu, "ndim"):
            mu = [in_order(self._names, row, f"mu[{i}]") for i, row in enumerate(mu)]
        rows = as_rows("mu", mu, self._names)

        valid = (self._low <= rows) & (rows <= self._high)
        if np.count_nonzero(valid) < valid.size:
            row, column = np.argwhere(~valid)[0]
            name = f"mu[{row}].{self._names[column]}" if is_batch else f"mu.{self._names[column]}"
            raise outside(name, rows[row, column], self._low[0, column], self._high[0, column])
        return rows, is_batch


def in_order(names: tuple[str, ...], row: Any, label: str) -> Any:
    """A mapping's values in the order of `names`. Anything else is taken to be in order."""
    if not hasattr(row, "keys"):
        return row
    given = row.keys()
    for name in given:
        if name not in names:
            raise InvalidRequestError(f"{label}: {unknown('parameter', name, names)}")
    if len(given) < len(names):
        missing = ", ".join(name for name in names if name not in given)
        raise InvalidRequestError(f"{label} is missing {missing}; give every parameter")
    return [row[name] for name in names]


def _grid(rows: int, given: dict[str, Any]) -> tuple[Blocks, dict[str, int]]:
    axes = {name: _length(name, axis) for name, axis in given.items()}
    _check_size(rows, axes)
    t, *space = [_axis(name, axis)[None] for name, axis in given.items()]
    return Blocks(t, space), axes


def _scattered(
    rows: int, points: ArrayLike, space: tuple[str, ...]
) -> tuple[Blocks, dict[str, int]]:
    *columns, t = as_rows("points", points, (*space, "t")).T[..., None].copy()
    axes = {"point": len(t)}
    _check_size(rows, axes)
    return Blocks(t, columns), axes


def _check_size(rows: int, axes: dict[str, int]) -> None:
    if (size := rows * math.prod(axes.values())) > MAX_VALUES:
        factors = " × ".join(f"{count:,} {name}" for name, count in ({"mu": rows} | axes).items())
        raise TooLargeError(
            f"the output would be too large: {factors} is {size:,} values, and the limit is "
            f"{MAX_VALUES:,}. Split the request"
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
    _extremes(name, ends, -_LARGEST / 2, _LARGEST / 2)
    endpoint = axis.get("endpoint", True)
    if not isinstance(endpoint, bool):
        raise InvalidRequestError(f"{name}.endpoint is {quote(endpoint)}; it must be a boolean")
    return np.linspace(ends[0], ends[1], axis["num"], endpoint=endpoint)


def _extremes(name: str, values: Doubles, low: float, high: float) -> tuple[float, float]:
    # On short arrays these take a fifth of the time of min and max, and they find a NaN too.
    least, largest = values.item(values.argmin()), values.item(values.argmax())
    if not (low <= least and largest <= high):
        raise outside(f"a value of {name}", largest if low <= least else least, low, high)
    return least, largest


def outside(name: str, value: float, low: float, high: float) -> InvalidRequestError:
    if not math.isfinite(value):
        return InvalidRequestError(
            f"{name} is {'NaN' if math.isnan(value) else 'infinite'}; it must be a finite number"
        )
    bound = f"at least {low:g}" if value < low else f"at most {high:g}"
    if value < low == 0:
        bound += ", not negative"
    return InvalidRequestError(f"{name} is {value:g}; it must be {bound}")
