"""Signals from a logger's file."""

from collections.abc import Collection
from functools import reduce
from typing import Any, Literal, Unpack

import numpy as np

from ..problem import Spec
from ..serving import NumericalModel
from ..solvers import ON_A_STOP
from ..support import Doubles, Header, InvalidRequestError, Rows, find_header, listing
from ._log import Log, LogOptions, has_times, model_units, naming, spellings_for


class Signals(dict[str, Any]):
    """As a request takes them."""

    skipped: int = 0
    """How many blank cells were passed over."""
    start: Any = None
    """The time of t = 0, if the file has timestamps."""


def read_signals(
    source: Any,
    model: NumericalModel | Spec,
    *,
    between: Literal["linear", "hold"] = "linear",
    until: float = 0.0,
    **options: Unpack[LogOptions],
) -> Signals:
    """From a CSV or xlsx file, or a DataFrame, with a column of times and one for each signal.

    A long table has the columns `signal` and `value` instead. Each signal must reach `until`.
    """
    spec = model if isinstance(model, Spec) else model.spec
    if not spec.signals:
        raise InvalidRequestError(f"{spec.name} has no [signals]")
    options["units"] = model_units(spec, options.get("units"))
    spellings = spellings_for(spec.signals) | {"u": ["value"]}

    def will_do(header: Header) -> bool:
        places = header.places
        has_value = "u" in places and ("sensor" in places or len(spec.signals) == 1)
        return has_times(header) and (has_value or not places.keys().isdisjoint(spec.signals))

    with naming(source):
        log = Log(
            source,
            lambda own: find_header(own, spellings, ("t", *spec.signals), "time", will_do),
            options,
        )
        return signals_of(log, spec.signals, between, until, is_only_signals=True)


def signals_of(
    log: Log, names: Collection[str], between: str, until: float, *, is_only_signals: bool = False
) -> Signals:
    """Those of `names` that a log has."""
    everywhere, columns = np.full(len(log.table.rows), True), {}
    for name in names:
        if name in log.places:
            columns[name] = (name, everywhere)
        elif {"sensor", "u"} <= log.places.keys():
            if (rows := (log.table.cells["sensor"].str.lower() == name.lower()).to_numpy()).any():
                columns[name] = ("u", rows)
        elif is_only_signals and len(names) == 1:
            columns[name] = ("u", everywhere)
    found = Signals()
    if is_only_signals and not columns:
        raise InvalidRequestError(f"no row is for one of the signals {listing(names)}")
    is_used = reduce(
        np.logical_or, (own & log.is_given(c) for c, own in columns.values()), ~everywhere
    )
    t = np.full(len(everywhere), np.nan)
    if is_used.any():
        t[is_used] = log.times(is_used)
        found.start = log.start if log.has_timestamps else None
    for name, (column, own) in columns.items():
        rows = own & log.is_given(column)
        if not rows.any():
            raise InvalidRequestError(f"the column {name} has no values")
        series = _in_order(
            name, log.table.rows[rows], t[rows], log.values(column, name, rows), until
        )
        found[name] = series | {"between": between}
        found.skipped += int(own.sum() - rows.sum())
    return found


def _in_order(name: str, rows: Rows, t: Doubles, value: Doubles, until: float) -> dict[str, Any]:
    """A long table repeats a sample for each sensor, and some loggers put the newest first."""
    _, first = np.unique(np.c_[t, value], axis=0, return_index=True)
    kept = np.sort(first)[:: -1 if (np.diff(t[np.sort(first)]) < 0).all() else 1]
    rows, t, value = rows[kept], t[kept], value[kept]
    if not (is_rising := t[1:] > t[:-1]).all():
        at = is_rising.argmin()
        raise InvalidRequestError(
            f"the times of {name} are out of order: row {rows[at + 1]} is no later than row "
            f"{rows[at]}. Sort them, or if the clocks went back give --timezone"
        )
    if t[-1] * ON_A_STOP < until:
        raise InvalidRequestError(
            f"{name} has its last value in row {rows[-1]}, at t={t[-1]:.12g}, but is needed until "
            f"t={until:.12g}. Fill the gap, or ask for earlier times"
        )
    return {"t": t, "value": value}
