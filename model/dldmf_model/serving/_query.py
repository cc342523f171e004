"""What a solve request means. Every interface's names, ranges and limits are checked here."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias, Unpack, get_args

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from ..problem import Drive, EvaluationPoints, Output, Reduce, Reduction, Spec, flux_obstacle
from ..spaces import DomainReducer, NodeReducer
from ..support import InvalidRequestError, MuBatch, is_number, is_sequence, quote, unknown
from ._axes import LARGEST, at_sensors, check_grid_size, extremes, grid, key_of, scattered
from ._mu import MuChecker
from ._options import DEFAULT_OPTIONS, Fallback, JacobianOptions, Mu
from ._reduction import PointReduction

_REDUCTIONS = get_args(Reduce)
_STEADY_TIME = np.zeros(1)
_FALLBACKS = get_args(Fallback)
_LARGEST_DOUBLE = np.float64(LARGEST)  # A plain float would be cast to a float32's precision.

Grid: TypeAlias = tuple[EvaluationPoints, dict[str, int], tuple[float, float]]
"""The points, the length of each axis, and the earliest and the latest time."""


class Query(NamedTuple):
    """A checked request."""

    mu: MuBatch
    where: EvaluationPoints
    earliest: float
    latest: float
    outputs: tuple[Output, ...]
    """u, and then its derivatives."""
    along: tuple[str, ...]
    """The variables of those derivatives."""
    tolerance: float
    derivative_tolerance: float
    atol: float
    fallback: Fallback
    point_reduction: PointReduction | None
    gain: float
    """What any reduction makes of a constant 1, and so of an absolute error."""
    relative_gain: float
    """What it makes of a relative error: points may cover a periodic domain several times."""
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    """The names and the lengths of u's axes."""
    parts: Mapping[str, "Query"] = {}
    """For named outputs, a query for each. The answer has them side by side on its last axis."""
    drive: Drive | None = None
    """Its signals and its start, if it has any of its own, or if it is to have a state."""

    @property
    def singles(self) -> list["Query"]:
        """Its parts, or else itself."""
        return list(self.parts.values()) or [self]

    @property
    def field(self) -> int:
        return self.outputs[0].field

    @property
    def domain_reduction(self) -> Reduction | None:
        return self.outputs[0].reduction

    @property
    def is_reduced(self) -> bool:
        return self.point_reduction is not None or self.outputs[0].reduction is not None

    @property
    def size(self) -> int:
        """The number of values in the answer."""
        return math.prod(self.shape) * (1 + len(self.along))

    def limits(self) -> Float64[ndarray, " error"]:
        """The largest errors allowed before any reduction, as [output × relative or absolute]."""
        relative = [self.tolerance, *[self.derivative_tolerance] * len(self.along)]
        return np.ravel([(share / self.relative_gain, self.atol / self.gain) for share in relative])


class QueryChecker:
    """Turns one model's requests into queries, or says what is wrong with them."""

    check_drive: Callable[[Query, Any, Any, Any], Query] | None = None
    """Takes the signals, the state and the initial fields. A checker that only labels has none."""
    is_always_driven = False

    def __init__(
        self, spec: Spec, reducer: Callable[[Reduction], DomainReducer | NodeReducer]
    ) -> None:
        """`reducer` has the points that a reduction over the domain takes."""
        self._spec, self._mu = spec, MuChecker(spec.parameters)
        self._reducer = reducer
        # Callers mostly ask on the same few grids.
        self._known_grid = lru_cache(8)(lambda key: self._checked(EvaluationPoints.of_key(key)))

    def check(self, mu: Mu, **options: Unpack[JacobianOptions]) -> Query:
        """With `derivatives`, even an empty list of them, the query is for the Jacobian.

        Raises:
            InvalidRequestError: It names the option at fault.
        """
        given: dict[str, Any] = DEFAULT_OPTIONS | options
        if len(given) > len(DEFAULT_OPTIONS):
            stray = next(key for key in options if key not in DEFAULT_OPTIONS)
            raise InvalidRequestError(unknown("option", stray, DEFAULT_OPTIONS))
        if self._spec.is_steady:
            if given["t"] is not None:
                raise InvalidRequestError(f"t was given, but {self._spec.name} is steady; drop t")
            given["t"] = _STEADY_TIME if given["points"] is None else None
        query = self._single(mu, given) if given["outputs"] is None else self._named(mu, given)
        signals, state, initial = given["signals"], given["state"], given["initial"]
        if type(signals) is dict and not signals:
            signals = None
        if self.check_drive and (
            self.is_always_driven or not (signals is state is initial is None)
        ):
            return self.check_drive(query, signals, state, initial)
        return query

    def _named(self, mu: Mu, given: dict[str, Any]) -> Query:
        known, names = self._spec.named_outputs, given["outputs"]
        if not known:
            raise InvalidRequestError(f"{self._spec.name} has no [outputs] in its spec")
        if not (is_sequence(names) and 0 < len(names) == len(set(map(str, names)))):
            raise InvalidRequestError(
                f"outputs must be a list of names without repeats, got {quote(names)}"
            )
        for key in (*self._spec.axes, "points", "sensors", "field", "reduce", "over"):
            if given[key] is not None:
                raise InvalidRequestError(
                    f"outputs already say what is wanted, and where; drop {key}"
                )
        parts = {}
        for name in map(str, names):
            if name not in known:
                raise InvalidRequestError(unknown("output", name, known))
            field, at, reduction = known[name]
            own = (
                {"reduce": reduction.kind, "over": reduction.over}
                if reduction
                else {"sensors": [at]}
            )
            parts[name] = self._single(mu, given | own | {"field": field})
        first = next(iter(parts.values()))
        axes = {dim: n for dim, n in zip(first.dims, first.shape, strict=True) if dim != "sensor"}
        check_grid_size(1, 1 + len(first.along), False, axes := axes | {"output": len(parts)})
        where = EvaluationPoints.grid(first.where.t.ravel())
        return first._replace(
            where=where, dims=tuple(axes), shape=tuple(axes.values()), parts=parts
        )

    def _single(self, mu: Mu, given: dict[str, Any]) -> Query:
        if given["over"] is not None and given["reduce"] is None:
            raise InvalidRequestError("over says where to reduce; give reduce too")
        spec, (rows, is_batch), kind = self._spec, self._mu.check(mu), given["reduce"]
        along = () if given["derivatives"] is None else self._along(given["derivatives"])
        reduction = None if kind is None else self._domain_reduction(given, along)
        where, axes, times = self._where(given, len(rows), 1 + len(along), reduction)
        field, fallback, atol = given["field"], given["fallback"], given["atol"]
        if field is not None and field not in spec.outputs:
            raise InvalidRequestError(unknown("field", field, spec.outputs))
        if fallback not in _FALLBACKS:
            raise InvalidRequestError(unknown("fallback", fallback, _FALLBACKS))
        if kind == "flux" and (obstacle := flux_obstacle(spec, field or spec.fields[0])):
            raise InvalidRequestError(obstacle)
        if spec.is_steady:
            axes = {name: length for name, length in axes.items() if name != "t"}
        of_points, gain, relative_gain = None, 1.0, 1.0
        if reduction is not None:
            gain = reduction.gain(spec.domain)
        elif kind is not None:
            of_points = PointReduction.of(kind, [axis[0] for axis in where.space], spec.domain)
            if kind == "integral":
                gain = max(of_points.gain, 1e-100)
                relative_gain = max(1.0, gain / spec.domain.measure())
        if is_batch:
            axes = {"mu": len(rows)} | axes
        return Query(
            rows,
            where,
            *times,
            _outputs(0 if field is None else spec.outputs.index(field), along, reduction),
            along,
            _positive("tolerance", given["tolerance"]),
            _positive("derivative_tolerance", given["derivative_tolerance"]),
            math.inf if atol is None else _positive("atol", atol),
            fallback,
            of_points,
            gain,
            relative_gain,
            tuple(axes),
            (*axes.values(),),
        )

    def _domain_reduction(self, given: dict[str, Any], along: tuple[str, ...]) -> Reduction | None:
        """The request's reduction, unless it is over the request's own points."""
        if given["reduce"] not in _REDUCTIONS:
            raise InvalidRequestError(unknown("reduce", given["reduce"], _REDUCTIONS))
        if given["points"] is not None or given["sensors"] is not None:
            raise InvalidRequestError(
                "reduce works on a grid; give x and t, and not points or sensors"
            )
        if not set(along).isdisjoint(self._spec.axes):
            raise InvalidRequestError("reduce leaves no x or y to differentiate by")
        reduction = Reduction(given["reduce"], given["over"])
        if any(given[axis] is not None for axis in self._spec.axes):
            if reduction.over is not None or reduction.kind == "flux":
                raise InvalidRequestError("a flux or `over` is for a part of the domain; drop x")
            return None
        try:
            reduction.check(self._spec.domain)
        except ValueError as error:
            raise InvalidRequestError(f"over: {error}") from None
        return reduction

    def _where(
        self, given: dict[str, Any], rows: int, arrays: int, reduction: Reduction | None
    ) -> Grid:
        """Where the answer is wanted. Its size is checked before any axis is built."""
        spec, is_reduced = self._spec, given["reduce"] is not None
        for name in ("y", "z"):
            if given[name] is not None and name not in spec.axes:
                axes_had = " and ".join(spec.axes)
                raise InvalidRequestError(
                    f"{name} was given, but {spec.name} has only {axes_had}; drop {name}"
                )
        if given["points"] is not None:
            if any(given[name] is not None for name in (*spec.axes, "t", "sensors")):
                raise InvalidRequestError("give either points or a grid's axes, but not both")
            where, axes = scattered(rows, arrays, given["points"], spec)
            return where, axes, self._checked(where)[2]
        if given["sensors"] is not None:
            if any(given[name] is not None for name in spec.axes):
                raise InvalidRequestError("give either sensors or a grid's axes, but not both")
            where, axes = at_sensors(rows, arrays, given["t"], given["sensors"], spec.axes)
            return where, axes, self._checked(where)[2]
        wanted, sampled = {"t": given["t"]}, {}
        if reduction is None:
            for name in spec.axes:
                wanted[name] = given[name]
        else:
            sampled = dict(zip(spec.axes, map(len, self._reducer(reduction).axes), strict=True))
        if key := key_of(wanted.values()):
            where, axes, times = self._known_grid(key)
            check_grid_size(rows, arrays, is_reduced, axes | sampled)
        else:
            where = grid(
                wanted, lambda own: check_grid_size(rows, arrays, is_reduced, own | sampled)
            )
            where, axes, times = self._known_grid(where.key) if where.key else self._checked(where)
        return where, {"t": axes["t"]} if is_reduced else axes, times

    def _checked(self, where: EvaluationPoints) -> Grid:
        domain = self._spec.domain
        for axis, values in enumerate(where.space):
            extremes(domain.axes[axis], values, *domain.limits(axis))
        lengths = dict(zip(("t", *domain.axes), where.shape[1:], strict=False))
        return where, lengths, extremes("t", where.t, 0.0, LARGEST)

    def _along(self, derivatives: Sequence[str]) -> tuple[str, ...]:
        known = self._spec.derivative_coordinates
        for name in derivatives:
            if name not in known and name in self._spec.axes:
                raise InvalidRequestError(f"{self._spec.name} has no derivatives in space")
            if name not in known:
                raise InvalidRequestError(unknown("derivative", name, known))
        return (*self._spec.parameters, *(name for name in known if name in derivatives))


def _positive(name: str, value: Any) -> float:
    if type(value) is float and 0 < value < math.inf:  # The usual case, in a tenth of the time.
        return value
    if not (is_number(value) and 0 < value <= _LARGEST_DOUBLE):
        raise InvalidRequestError(
            f"{name} is {quote(value)}; it must be finite and positive, such as 0.01"
        )
    return float(value)


@lru_cache(256)
def _outputs(field: int, along: tuple[str, ...], reduction: Reduction | None) -> tuple[Output, ...]:
    return tuple(Output(field, name, reduction) for name in (None, *along))
