"""What a solve request means. Every interface's names, ranges and limits are checked here."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import Doubles
from ._axes import LARGEST, check_grid_size, extremes, grid, key_of, outside, scattered
from ._blocks import Blocks
from ._discretise import make_basis
from ._errors import InvalidRequestError, TooLargeError, quote, unknown
from ._numbers import as_rows, is_number, is_sequence
from ._output import Output
from ._reduction import Reduce, Reduction
from ._spec import Spec

MAX_BATCH = 1_000_000
DEFAULT_TOLERANCE = 0.01
DEFAULT_DERIVATIVE_TOLERANCE = 0.05

Mu: TypeAlias = Mapping[str, float] | Sequence[Mapping[str, float] | ArrayLike] | ArrayLike
Axis: TypeAlias = Mapping[str, float] | ArrayLike
Fallback: TypeAlias = Literal["solver", "reject", "none", "always"]

_REDUCTIONS = get_args(Reduce)
_FALLBACKS = get_args(Fallback)
# Farther out, float64 no longer places a point within its period.
_MAX_PERIODS = 1e9
_LARGEST_DOUBLE = np.float64(LARGEST)  # A plain float would be cast to a float32's precision.
_ROUNDING = 2e-7  # Lets an end that was rounded to float32 count as inside.


@dataclass(slots=True)
class Query:
    """A checked request. `dims` and `shape` are those of its u; `along` names its derivatives."""

    mu: Doubles
    where: Blocks
    earliest: float
    latest: float
    outputs: tuple[Output, ...]
    """u, and then its derivatives."""
    tolerance: float
    derivative_tolerance: float
    atol: float
    fallback: Fallback
    reduction: Reduction | None
    along: tuple[str, ...]
    error_gains: tuple[float, float]
    """What the reduction makes of a relative error, and of an absolute one."""
    dims: tuple[str, ...]
    shape: tuple[int, ...]

    @property
    def field(self) -> int:
        return self.outputs[0].field

    @property
    def domain_reduction(self) -> Reduction | None:
        """The reduction, if it is over the whole domain and not over given points."""
        return self.reduction if self.reduction and self.reduction.basis else None

    def limits(self) -> Doubles:
        """The largest errors allowed before any reduction, as [output × relative or absolute]."""
        relative = [self.tolerance, *[self.derivative_tolerance] * len(self.along)]
        of_relative, of_absolute = self.error_gains
        return np.ravel(
            [(tolerance / of_relative, self.atol / of_absolute) for tolerance in relative]
        )

    @property
    def size(self) -> int:
        return math.prod(self.shape) * (1 + len(self.along))


class QueryChecker:
    """Turns one model's requests into queries, or says what is wrong with them."""

    def __init__(self, spec: Spec, modes: int) -> None:
        self._spec, self._basis = spec, make_basis(spec, max(modes, 16))
        self._names = tuple(spec.parameters)
        valid = np.array([parameter.valid for parameter in spec.parameters.values()])
        self._low, self._high = valid.clip(-LARGEST, LARGEST).T[:, None].copy()
        beyond = _MAX_PERIODS if spec.is_periodic else _ROUNDING
        self._reach = [
            (name, left - beyond * (right - left), right + beyond * (right - left))
            for name, (left, right) in zip(spec.axes, spec.domain.intervals, strict=True)
        ]
        # Callers mostly ask on the same few grids.
        self._known_grid = lru_cache(8)(lambda key: self._checked(Blocks.of_key(key)))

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
        atol: float | None = None,
        fallback: Fallback = "solver",
        reduce: Reduce | None = None,
        derivatives: Sequence[str] | None = None,
        derivative_tolerance: float = DEFAULT_DERIVATIVE_TOLERANCE,
    ) -> Query:
        """With `derivatives`, even none, the query is for the Jacobian."""
        rows, is_batch = self._rows(mu)
        spec, reduction = self._spec, None
        along = () if derivatives is None else self._along(derivatives)
        if y is not None and len(spec.axes) == 1:
            raise InvalidRequestError(f"y was given, but {spec.name} has only x; drop y")
        if reduce is not None:
            if reduce not in _REDUCTIONS:
                raise InvalidRequestError(unknown("reduce", reduce, _REDUCTIONS))
            if points is not None:
                raise InvalidRequestError("reduce works on a grid; give x and t, and not points")
            if not set(along).isdisjoint(spec.axes):
                raise InvalidRequestError("reduce leaves no x or y to differentiate by")
            if x is None and y is None:
                reduction, (x, *more) = Reduction.over_domain(reduce, self._basis)
                y = more[0] if more else None
        if points is None:
            given = {"t": t, "x": x} if len(spec.axes) == 1 else {"t": t, "x": x, "y": y}
            sizes = (len(rows), 1 + len(along), reduce is not None)
            if key := key_of(given.values()):
                where, axes, times = self._known_grid(key)
                check_grid_size(*sizes, axes)
            else:
                where = grid(given, partial(check_grid_size, *sizes))
                where, axes, times = (
                    self._known_grid(where.key) if where.key else self._checked(where)
                )
            if reduce is not None:
                axes = {"t": axes["t"]}
        elif x is None and y is None and t is None:
            where, axes = scattered(len(rows), 1 + len(along), points, spec.axes)
            times = self._checked(where)[2]
        else:
            raise InvalidRequestError("give either points or a grid's axes, but not both")

        fields = spec.outputs
        if field is not None and field not in fields:
            raise InvalidRequestError(unknown("field", field, fields))
        if tolerance is not DEFAULT_TOLERANCE:
            tolerance = _positive("tolerance", tolerance)
        if derivative_tolerance is not DEFAULT_DERIVATIVE_TOLERANCE:
            derivative_tolerance = _positive("derivative_tolerance", derivative_tolerance)
        if fallback not in _FALLBACKS:
            raise InvalidRequestError(unknown("fallback", fallback, _FALLBACKS))
        if reduce is not None and reduction is None:
            reduction = Reduction.over_points(reduce, [axis[0] for axis in where.space])
        if is_batch:
            axes = {"mu": len(rows)} | axes
        gains = (1.0, 1.0)
        if reduction is not None and reduce == "integral":
            # Points may cover a periodic domain several times.
            gain = max(reduction.gain, 1e-100)
            gains = (max(1.0, gain / math.prod(self._basis.lengths)), gain)
        return Query(
            rows,
            where,
            *times,
            _outputs(0 if field is None else fields.index(field), along),
            tolerance,
            derivative_tolerance,
            math.inf if atol is None else _positive("atol", atol),
            fallback,
            reduction,
            along,
            gains,
            tuple(axes),
            (*axes.values(),),
        )

    def _checked(self, where: Blocks) -> tuple[Blocks, dict[str, int], tuple[float, float]]:
        """With the length of each axis, and the earliest and the latest time."""
        for (name, low, high), values in zip(self._reach, where.space, strict=True):
            extremes(name, values, low, high)
        lengths = dict(zip(("t", *self._spec.axes), where.shape[1:], strict=True))
        return where, lengths, extremes("t", where.t, 0.0, LARGEST)

    def _along(self, derivatives: Sequence[str]) -> tuple[str, ...]:
        known = (*self._spec.axes, "t")
        for name in derivatives:
            if name not in known:
                raise InvalidRequestError(unknown("derivative", name, known))
        return (*self._names, *(name for name in known if name in derivatives))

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
            if (
                len(self._names) == 1
                and is_sequence(mu)
                and not hasattr(mu, "keys")
                and len(mu) > 1
            ):
                raise InvalidRequestError(
                    f"mu needs 1 number ({self._names[0]}), got {len(mu)}. A batch is a list of "
                    "rows, as in [[1], [2]]"
                )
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


def _positive(name: str, value: Any) -> float:
    if not (is_number(value) and 0 < value <= _LARGEST_DOUBLE):
        raise InvalidRequestError(
            f"{name} is {quote(value)}; it must be finite and positive, such as 0.01"
        )
    return float(value)


@lru_cache(256)
def _outputs(field: int, along: tuple[str, ...]) -> tuple[Output, ...]:
    return tuple(Output(field, name) for name in (None, *along))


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
