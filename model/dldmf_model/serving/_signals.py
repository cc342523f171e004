"""A request's signals, in any of their spellings, as checked series."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..problem import Series, Spec
from ..solvers import ON_A_STOP
from ..support import (
    InvalidRequestError,
    TooLargeError,
    as_list,
    converted,
    is_number,
    out_of_range_error,
    quote,
    unknown,
)

MAX_SAMPLES = 4_000_000
_KEYS = ("t", "value", "between", "t_unit")
_BETWEEN = ("linear", "hold")


def checked_signals(
    spec: Spec, given: Any, start: float, end: float, *, is_fresh: bool
) -> dict[str, Series]:
    """Those that are given, each cut down to the times from `start` to `end`.

    Timestamps count from the first, which is known to be t = 0 only if the request `is_fresh`.
    """
    if not hasattr(given, "keys"):
        raise InvalidRequestError(f"signals must be an object by name, got {quote(given)}")
    found = {}
    for name in list(given.keys()):
        if name not in spec.signals:
            cause = unknown("signal", name, spec.signals)
            raise InvalidRequestError(cause if spec.signals else f"{spec.name} has no [signals]")
        own, label = given[name], f"signals.{name}"
        if is_number(own):
            if not math.isfinite(value := float(as_list(label, [own])[0])):
                raise out_of_range_error(label, value, 0, 0)
            found[name] = Series.constant(value)
            continue
        if spec.is_steady:
            raise InvalidRequestError(f"{spec.name} is steady, so {label} must be one number")
        if hasattr(own, "to_numpy"):
            own = _of_pandas(own, label, is_fresh=is_fresh)
        found[name] = _covering(_series(spec, own, label), label, start, end)
    return found


def _of_pandas(series: Any, label: str, *, is_fresh: bool) -> dict[str, Any]:
    index, value = series.index, series.to_numpy(na_value=np.nan)
    if index.dtype.kind == "M":
        if not is_fresh:
            raise InvalidRequestError(
                f"{label} has timestamps, and a state does not know when t = 0 was. Subtract that "
                "time from the index"
            )
        index = index - index[0] if len(index) else index
    if index.dtype.kind == "m":
        return {"t": index.total_seconds().to_numpy(), "value": value, "t_unit": "s"}
    return {"t": index.to_numpy(), "value": value}


def _series(spec: Spec, given: Any, label: str) -> Series:
    if not isinstance(given, Mapping):
        raise InvalidRequestError(
            f"{label} must be a number, or have t and value; got {quote(given)}"
        )
    for key in given:
        if key not in _KEYS:
            raise InvalidRequestError(f"{label}: {unknown('key', key, _KEYS)}")
    if (between := given.get("between", "linear")) not in _BETWEEN:
        raise InvalidRequestError(f"{label}: {unknown('between', between, _BETWEEN)}")
    t, value = (as_list(f"{label}.{key}", given.get(key)) for key in _KEYS[:2])
    if len(t) != len(value):
        raise InvalidRequestError(f"{label} has {len(t):,} times, but {len(value):,} values")
    if len(t) > MAX_SAMPLES:
        raise TooLargeError(
            f"{label} has {len(t):,} samples; the limit is {MAX_SAMPLES:,}. Split it, and carry "
            "the `state` on"
        )
    for key, own in (("t", t), ("value", value)):
        if not (is_finite := np.isfinite(own)).all():
            row = is_finite.argmin()
            raise out_of_range_error(f"{label}.{key} in row {row} (counted from 0)", own[row], 0, 0)
    if not (is_rising := t[1:] > t[:-1]).all():
        row = is_rising.argmin() + 1
        raise InvalidRequestError(
            f"{label} has its times out of order: row {row} (counted from 0) is at "
            f"t={t[row]:.12g}, after t={t[row - 1]:.12g}. Each must be later than the one before"
        )
    if (unit := given.get("t_unit")) is not None:
        t = converted(t, unit, spec.units.get("t"), f"{label}.t", "t")
    return Series(t, value, between == "hold")


def _covering(series: Series, label: str, start: float, end: float) -> Series:
    first, last = series.t.item(0), series.t.item(-1)
    if first > start * ON_A_STOP:
        raise InvalidRequestError(
            f"{label} begins at t={first:.12g}, in row 0, but is needed from t={start:.12g}. Give "
            "it a value there"
        )
    if last * ON_A_STOP < end:
        raise InvalidRequestError(
            f"{label} ends at t={last:.12g}, in row {len(series.t) - 1} (counted from 0), but is "
            f"needed until t={end:.12g}. Extend it, or ask for earlier times"
        )
    return series.during(start * ON_A_STOP, end / ON_A_STOP)
