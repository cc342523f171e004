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
_LARGEST = sys.float_info.max


@dataclass(slots=True)
class Query:
    """A checked request. `dims` and `shape` are those of its answer."""

    mu: Doubles
    where: Blocks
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
        self._low, self._high = valid.clip(-_LARGEST, _LARGEST).T.copy()
        left, right = spec.domain.x
        self._reach = (left - _MAX_PERIODS * (right - left), right + _MAX_PERIODS * (right - left))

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
        if y is not None:
            raise InvalidRequestError(f"y was given, but {self._spec.name} has only x; drop y")
        if points is None:
            where, axes = _grid(len(rows), x, t)
        elif x is None and t is None:
            where, axes = _scattered(len(rows), points)
        else:
            raise InvalidRequestError("give either points, or x and t, but not both")
        _largest_within("x", where.x, *self._reach)
        latest = _largest_within("t", where.t, 0.0, _LARGEST)

        fields = self._spec.fields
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
            rows, where, latest, index, tolerance, fallback, tuple(axes), (*axes.values(),)
        )

    def _rows(self, mu: Any) -> tuple[Doubles, bool]:
        """μ as [mu, parameter], and whether it came as a batch."""
        if hasattr(mu, "keys") and hasattr(mu, "ndim"):
            # A pandas Series or DataFrame: its labels decide, as a mapping's keys do.
            mu = np.transpose(self._in_order(mu, "mu"))
        if hasattr(mu, "ndim"):
            is_batch = mu.ndim > 1
        elif is_sequence(mu):
            is_batch = not len(mu) or is_sequence(mu[0]) or isinstance(mu[0], Mapping)
        else:
            is_batch = False
        if not is_batch:
            mu = [self._in_order(mu, "mu")]
        elif len(mu) > MAX_BATCH:
            raise TooLargeError(f"mu has {len(mu):,} rows; the limit is {MAX_BATCH:,}. Split it")
        elif not hasattr(mu, "ndim"):
            mu = [self._in_order(row, f"mu[{i}]") for i, row in enumerate(mu)]
        rows = as_rows("mu", mu, self._names)

        valid = (self._low <= rows) & (rows <= self._high)
        if not valid.all():
            row, column = np.argwhere(~valid)[0]
            name = f"mu[{row}].{self._names[column]}" if is_batch else f"mu.{self._names[column]}"
            raise _outside(name, rows[row, column], self._low[column], self._high[column])
        return rows, is_batch

    def _in_order(self, row: Any, label: str) -> Any:
        if not hasattr(row, "keys"):
            return row
        given = row.keys()
        for name in given:
            if name not in self._names:
                raise InvalidRequestError(f"{label}: {unknown('parameter', name, self._names)}")
        if len(given) < len(self._names):
            missing = ", ".join(name for name in self._names if name not in given)
            raise InvalidRequestError(f"{label} is missing {missing}; give every parameter")
        return [row[name] for name in self._names]


def _grid(rows: int, x: Axis | None, t: Axis | None) -> tuple[Blocks, dict[str, int]]:
    if x is None or t is None:
        missing = "x" if x is None else "t"
        raise InvalidRequestError(f"{missing} is missing; give both x and t, or give points")
    axes = {"t": _length("t", t), "x": _length("x", x)}
    _check_size(rows, axes)
    return Blocks(_axis("t", t)[None], _axis("x", x)[None]), axes


def _scattered(rows: int, points: ArrayLike) -> tuple[Blocks, dict[str, int]]:
    pairs = as_rows("points", points, ("x", "t"))
    axes = {"point": len(pairs)}
    _check_size(rows, axes)
    return Blocks(pairs[:, 1:].copy(), pairs[:, :1].copy()), axes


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
    _largest_within(name, ends, -_LARGEST / 2, _LARGEST / 2)
    endpoint = axis.get("endpoint", True)
    if not isinstance(endpoint, bool):
        raise InvalidRequestError(f"{name}.endpoint is {quote(endpoint)}; it must be a boolean")
    return np.linspace(ends[0], ends[1], axis["num"], endpoint=endpoint)


def _largest_within(name: str, values: Doubles, low: float, high: float) -> float:
    largest = float(values.max())
    if not (low <= values.min() and largest <= high):
        culprit = values[~((low <= values) & (values <= high))][0]
        raise _outside(f"a value of {name}", culprit, low, high)
    return largest


def _outside(name: str, value: float, low: float, high: float) -> InvalidRequestError:
    if not math.isfinite(value):
        return InvalidRequestError(
            f"{name} is {'NaN' if math.isnan(value) else 'infinite'}; it must be a finite number"
        )
    bound = f"at least {low:g}" if value < low else f"at most {high:g}"
    if value < low == 0:
        bound += ", not negative"
    return InvalidRequestError(f"{name} is {value:g}; it must be {bound}")
