"""What a request's `signals`, `state` and `initial` mean together."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from ..problem import Drive, EvaluationPoints, Snapshot, Spec
from ..support import (
    Doubles,
    InvalidRequestError,
    as_grid,
    as_list,
    is_number,
    is_sequence,
    out_of_range_error,
    quote,
    unknown,
)
from ._query import Query
from ._signals import checked_signals
from ._state import StateCodec

MAX_INITIAL_SAMPLES = 2**18
_SAME_TIME = 1e-12  # Of a state's time: a sum of steps is known no better.


class DriveChecker:
    def __init__(self, spec: Spec, codec: StateCodec) -> None:
        self._spec, self._codec = spec, codec

    def check(self, query: Query, signals: Any, state: Any, initial: Any) -> Query:
        """The query with its `drive`."""
        spec = self._spec
        if (state is not None or initial is not None) and (spec.is_steady or not spec.balances):
            kind = "steady" if spec.is_steady else "a model from data"
            raise InvalidRequestError(f"{spec.name} is {kind}, so it takes no state and no initial")
        if state is not None and initial is not None:
            raise InvalidRequestError("give either state or initial, but not both")
        start, snapshots = (0.0, []) if state is None else self._snapshots(state, len(query.mu))
        if query.earliest < start * (1 - _SAME_TIME):
            raise InvalidRequestError(
                f"t is {query.earliest:.12g}, but the state is from t={start:.12g}. t stays "
                "absolute, so ask for that time or later ones"
            )
        series = {}
        if signals is not None:
            series = checked_signals(spec, signals, start, query.latest, is_fresh=state is None)
        drive = Drive(series, start, snapshots, {} if initial is None else self._initial(initial))
        if query.earliest < start:
            query = with_times(query, np.maximum(query.where.t, start))
        return query._replace(drive=drive)

    def _snapshots(self, state: Any, rows: int) -> tuple[float, list[Snapshot]]:
        if not is_sequence(state):
            t, snapshot = self._codec.read(state)
            return t, [snapshot]
        if len(state) != rows:
            raise InvalidRequestError(
                f"there are {len(state):,} states for {rows:,} μ; give one for all, or one for each"
            )
        each = (self._codec.read(own, f"state[{row}]") for row, own in enumerate(state))
        times, snapshots = zip(*each, strict=True)
        if min(times) < max(times):
            raise InvalidRequestError(
                f"the states are from t={min(times):.12g} to t={max(times):.12g}; a batch must be "
                "from one time"
            )
        return times[0], list(snapshots)

    def _initial(self, given: Any) -> dict[str, Doubles]:
        spec, found = self._spec, {}
        if not isinstance(given, Mapping):
            raise InvalidRequestError(f"initial must be an object by field, got {quote(given)}")
        for field, values in given.items():
            if field not in spec.fields:
                raise InvalidRequestError(f"initial: {unknown('field', field, spec.fields)}")
            label = f"initial.{field}"
            if is_number(values):
                values = np.full([2] * len(spec.axes), as_list(label, [values])[0])
            samples = found[field] = as_grid(label, values, spec.axes, MAX_INITIAL_SAMPLES)
            if not (is_finite := np.isfinite(samples)).all():
                place = np.argwhere(~is_finite)[0].tolist()
                raise out_of_range_error(f"{label}{place}", samples[*place], 0, 0)
        return found


def with_times(query: Query, t: Float64[ndarray, "block time"], blocks: Any = slice(None)) -> Query:
    """The same query and its parts, at other times and for some of its blocks."""
    where = EvaluationPoints(t, [axis[blocks] for axis in query.where.space])
    parts = {name: with_times(part, t, blocks) for name, part in query.parts.items()}
    return query._replace(where=where, earliest=float(t.min()), latest=float(t.max()), parts=parts)
