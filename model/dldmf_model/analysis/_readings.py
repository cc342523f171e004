"""Sensor readings, from a table as a logger or a spreadsheet saves it."""

import dataclasses
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, Unpack

import numpy as np
from jaxtyping import Bool
from numpy import ndarray
from numpy.typing import ArrayLike

from ..support import Doubles, Header, InvalidRequestError, as_list, find_header, quote, unknown
from ._log import Log, LogOptions, has_times, naming, spellings_for
from ._signal_files import signals_of

_AT_A_LENGTH = r"[ _@-]*(?:x ?= ?)?(\d+(?:[.,]\d+)?)[ _]?([mcu]?m|in|ft)"

Sensors: TypeAlias = Mapping[str, float | Sequence[float]]


@dataclasses.dataclass(frozen=True)
class Readings:
    """`points` are rows of [x, t] or [x, y, t]. `sigma` is each reading's standard deviation."""

    points: ArrayLike
    u: ArrayLike
    sigma: ArrayLike | None = None
    columns: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """For a table: the label under which each was found."""
    outputs: Sequence[str] | None = None
    """For each reading, the named output that it is of, or "". Only its t then counts."""
    signals: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """Those that the same table has."""
    skipped: int = 0
    """How many blank cells were passed over."""


class _Source(NamedTuple):
    """Some rows of one column, and the place or the named output that they are of."""

    column: str
    rows: Bool[ndarray, " row"]
    place: Sequence[float] | None = None
    output: str = ""


def read_readings(
    path: Any,
    axes: tuple[str, ...] = ("x",),
    field: str = "u",
    *,
    is_steady: bool = False,
    sensors: Sensors | None = None,
    outputs: Collection[str] = (),
    signals: Collection[str] = (),
    between: Literal["linear", "hold"] = "linear",
    **options: Unpack[LogOptions],
) -> Readings:
    """Read a CSV or xlsx file, or a DataFrame.

    A long table has the columns x, [y,] t, u and perhaps sigma; u may bear the field's name. A wide
    one has t, and a column for each sensor. Readings of a problem that `is_steady` need no t.

    Args:
        sensors: The place of each, by its column, or by its name in a column `sensor`.
        outputs: The names that a column or a sensor may have to be read as that output.
        signals: The same, to be read as a signal, which is `between` its samples.
    """
    sensors, coordinates = dict(sensors or {}), axes if is_steady else (*axes, "t")
    spellings = spellings_for([*axes, "sigma", *outputs, *signals])
    spellings |= {name: [re.sub(r"\s*[(\[].*", "", name)] for name in sensors}
    spellings["u"] = [field, "u", "value", *(("temperature", "temp") if field == "T" else ())]

    def is_complete(header: Header) -> bool:
        places = header.places.keys()
        is_long = "u" in places and ("sensor" in places or places >= set(axes))
        is_wide = not places.isdisjoint([*sensors, *outputs]) or any(
            _length_in(own, field) for own in header.labels
        )
        return (is_steady or has_times(header)) and (is_long or is_wide)

    def find(lines: list[str]) -> Header:
        try:
            header = find_header(lines, spellings, (*coordinates, "u"), "reading", is_complete)
        except InvalidRequestError as error:
            hint = ". For a column for each sensor, give their places, as in --sensor T1=0.05"
            raise InvalidRequestError(f"{error}{hint * (' lacks x' in str(error))}") from None
        for place, label in enumerate(header.labels):
            if place not in header.places.values() and _length_in(label, field) and not sensors:
                header.places[label] = place
        return header

    with naming(path):
        log = Log(path, find, options)
        given = signals_of(log, signals, between, 0.0)
        if given.start is not None:  # The signals have to begin at t = 0.
            log.start_at(given.start)
        sources = _sources(log, axes, field, sensors, outputs, signals)
        found = _readings(log, sources, axes, field, is_steady=is_steady)
        if log.has_timestamps and options.get("start") is None and not given:
            raise InvalidRequestError(
                "it has timestamps, so say when t = 0 was. If that is at its first reading, give "
                f"--start '{log.start}'"
            )
        if given:
            given = signals_of(log, signals, between, float(np.max(found.points, axis=0)[-1]))
        return dataclasses.replace(found, signals=given, skipped=found.skipped + given.skipped)


def _length_in(label: str, field: str) -> re.Match[str] | None:
    """A label such as T_50mm gives its sensor's place."""
    return re.fullmatch(re.escape(field) + _AT_A_LENGTH, label, re.IGNORECASE)


def _sources(
    log: Log,
    axes: tuple[str, ...],
    field: str,
    sensors: Sensors,
    outputs: Collection[str],
    signals: Collection[str],
) -> list[_Source]:
    everywhere = np.full(len(log.table.rows), True)
    columns = {name: (name, everywhere) for name in log.places}
    found, is_long = [], log.places.keys() >= {*axes, "u"}
    if is_long:
        found.append(_Source("u", everywhere))
    elif log.places.keys() >= {"sensor", "u"}:
        names = log.table.cells["sensor"]
        known = {name.lower(): name for name in (*sensors, *outputs, *signals)}
        for name in names.unique():
            if name.lower() not in known and not (sensors or _length_in(name, field)):
                raise InvalidRequestError(
                    f"the sensor {quote(name)} has no place; give one, as in --sensor {name}=0.05"
                )
            columns[known.get(name.lower(), name)] = ("u", (names == name).to_numpy())
    for name in sensors.keys() - columns.keys():
        raise InvalidRequestError(unknown("sensor", name, log.table.header.labels))
    for name, own in columns.items():
        if name in sensors:
            place = as_list(f"the place of {name}", np.ravel(sensors[name]))
        elif name in outputs:
            place = np.zeros(len(axes))
        elif not sensors and (length := _length_in(name, field)):
            x = np.array([float(length[1].replace(",", "."))])
            place = log.convert(x, length[2].lower(), f"the place of {name}", "x")
        else:
            continue
        if len(place) != len(axes):
            raise InvalidRequestError(f"the place of {name} needs {', '.join(axes)}")
        found.append(
            _Source(*own, place.tolist(), "" if name in sensors or name not in outputs else name)
        )
    return found


def _readings(
    log: Log, sources: Sequence[_Source], axes: tuple[str, ...], field: str, *, is_steady: bool
) -> Readings:
    filled = [own.rows & log.is_given(own.column) for own in sources]
    if not (is_used := np.any(filled, axis=0)).any():
        raise InvalidRequestError("there are no readings below the header")
    t = np.zeros(len(is_used))
    if not is_steady:
        t[is_used] = log.times(is_used)
        if (t < 0).any():
            row = log.table.rows[(t < 0).argmax()]
            raise InvalidRequestError(
                f"row {row} is from before t = 0; drop it, or give an earlier start"
            )
    has_sigma = "sigma" in log.places and log.is_given("sigma")[is_used].any()
    points, u, sigma, outputs = [], [], [], list[str]()
    for (column, _, place, output), rows in zip(sources, filled, strict=True):
        count, name = int(rows.sum()), output or field
        space = np.tile(place, (count, 1)).T if place else [log.values(a, a, rows) for a in axes]
        points.append(np.column_stack([*space, *([] if is_steady else [t[rows]])]))
        u.append(log.values(column, name, rows))
        outputs += [output] * count
        if has_sigma:
            sigma.append(_sigma(log, column, name, rows))
    labels = {name: log.label(name) for name in log.places if name not in ("sensor", "sigma")}
    labels |= {"sigma": log.label("sigma")} if has_sigma else {}
    for column, _, place, output in sources:
        if place and not output and column != "u":
            labels[f"{field} at {', '.join(f'{x:g}' for x in place)}"] = labels.pop(column)
    return Readings(
        np.concatenate(points),
        np.concatenate(u),
        np.concatenate(sigma) if has_sigma else None,
        labels,
        outputs if any(outputs) else None,
        skipped=sum(int(own.rows.sum()) for own in sources) - len(outputs),
    )


def _sigma(log: Log, column: str, name: str, rows: Bool[ndarray, " row"]) -> Doubles:
    if log.stated_unit("sigma") == "%" != log.stated_unit(column):
        raise InvalidRequestError("sigma is in percent; give it in the units of the readings")
    found = log.values("sigma", name, rows, log.stated_unit(column), is_difference=True)
    if (found <= 0).any():
        raise log.table.bad_cell(
            log.table.rows[rows][(found <= 0).argmax()], "sigma", "it must be positive"
        )
    return found
