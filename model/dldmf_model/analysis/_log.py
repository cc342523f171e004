"""A logger's file: its times and its columns, in a model's units. Readings and signals share it."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal, TypedDict

import numpy as np
from jaxtyping import Bool, Float64
from numpy import ndarray

from ..problem import Spec
from ..support import (
    Doubles,
    Header,
    InvalidRequestError,
    Table,
    converted,
    parse_unit,
    sheets_of,
    unknown,
)
from ._timestamps import Clock, seconds_since_start

MAX_LOG_BYTES = 64 * 2**20
_DURATION = r"(?:\d+ days?,? )?\d+:\d\d(?::\d\d(?:[.,]\d+)?)?"
_STAMP = r".*(?:\d[/:-]\d|\d\.\d+\.\d|\d[ -][A-Za-z]{3}|[A-Za-z]{3} \d|\d{8}T\d)"
_EPOCH = (1e9, 5e9)  # Seconds since 1970 that loggers write.

_SERIAL_OF_1970 = 25569


class LogOptions(TypedDict, total=False):
    units: Mapping[str, str] | None
    """The model's, by name, where its spec has none. What a file states is converted to them."""
    start: Any
    """The time of t = 0, for a file with timestamps."""
    timezone: str | None
    """That of timestamps which state none, such as "Europe/Berlin"."""
    date_order: Literal["dmy", "mdy"] | None
    """For dates such as 05/01/2026."""


def model_units(spec: Spec, given: Mapping[str, str] | None) -> dict[str, str]:
    """The spec's, with those that are given for it. A point's output has its field's."""
    known = ("t", *spec.axes, *spec.outputs, *spec.signals, *spec.named_outputs)
    for name, unit in (given or {}).items():
        if name not in known:
            raise InvalidRequestError(f"units: {unknown('name', name, known)}")
        if name in spec.units and parse_unit(unit) != parse_unit(spec.units[name]):
            raise InvalidRequestError(
                f"units gives the model's own, and its spec has {name} in {spec.units[name]}. To "
                f"say that a file is in {unit}, write [{unit}] in its header"
            )
    units = {**spec.units, **(given or {})}
    for name, (field, _, reduction) in spec.named_outputs.items():
        if field in units and not (reduction and reduction.kind in ("flux", "integral")):
            units.setdefault(name, units[field])
    return units


@contextmanager
def naming(source: Any) -> Iterator[None]:
    """Errors within it name the file."""
    try:
        yield
    except InvalidRequestError as error:
        origin = "the table" if hasattr(source, "to_csv") else source
        raise type(error)(f"{origin}: {error}") from None


class Log:
    """The first sheet of a file, or a DataFrame, in which `find` finds a header."""

    def __init__(
        self, source: Any, find: Callable[[list[str]], Header], options: LogOptions
    ) -> None:
        if stray := options.keys() - LogOptions.__annotations__:
            raise InvalidRequestError(unknown("option", min(stray), LogOptions.__annotations__))
        self._units, self.start = options.get("units") or {}, options.get("start")
        """That of timestamps, once `times` has read them."""
        self._clock = Clock(self.start, options.get("timezone"), options.get("date_order"))
        if self._clock.date_order not in (None, "dmy", "mdy"):
            raise InvalidRequestError(unknown("date_order", self._clock.date_order, ("dmy", "mdy")))
        errors = []
        for lines in _sheets(source):
            try:
                header = find(lines)
                break
            except InvalidRequestError as error:
                errors.append(error)
        else:
            raise errors[0]
        self.table, self.places = Table(lines, header), header.places
        if not len(self.table.rows):
            raise InvalidRequestError("there are no readings below the header")
        self._when = self._time_cells()
        self.has_timestamps = (
            self._when is not None and not self._when.str.fullmatch(_DURATION).all()
        )
        skipped = {"sensor", "date", *(() if self._when is None else ("t",))}
        names = [name for name in self.places if name not in skipped]
        self._numbers = self.table.numbers(names, may_be_blank=names)

    def _time_cells(self) -> Any:
        """Their text, unless they are plain numbers."""
        date, time = map(self.table.cells.get, ("date", "t"))
        if time is None or not time.iloc[:8].str.match(_STAMP).any():
            return date if time is None else None
        is_time_of_day = time.str.fullmatch(
            rf"{_DURATION}(?: ?[A-Za-z]{{1,4}}| ?[+-][\d:]+)*"
        ).all()
        if date is not None and is_time_of_day:
            return date.str.removesuffix(" 00:00:00") + " " + time
        return time

    def start_at(self, start: Any) -> None:
        self._clock = self._clock._replace(start=start)

    def label(self, column: str) -> str:
        return self.table.header.labels[self.places[column]]

    def is_given(self, column: str) -> Bool[ndarray, " row"]:
        return (self.table.cells[column] != "").to_numpy()

    def stated_unit(self, column: str) -> str | None:
        """Brackets may hold something else, as in u(x,t) or T (north wall)."""
        text = self.table.units[column]
        if not text or set(text) <= set("xyzt, ") or text in ("-", "–"):
            return None
        is_word = len(text) > 3 and not re.search(r"[/°^%]", text)
        return None if is_word and parse_unit(text) is None and not text.startswith("deg") else text

    def values(
        self,
        column: str,
        name: str,
        rows: Bool[ndarray, " row"],
        stated: str | None = None,
        *,
        is_difference: bool = False,
    ) -> Float64[ndarray, " _row"]:
        """Some rows of a column, which is in the unit `stated` unless it states its own."""
        if (is_blank := rows & ~self.is_given(column)).any():
            raise self.table.bad_cell(
                self.table.rows[is_blank.argmax()], column, "expected a number"
            )
        unit, label = self.stated_unit(column) or stated, f"the column {self.label(column)}"
        return self.convert(
            self._numbers[column][rows], unit, label, name, is_difference=is_difference
        )

    def convert(
        self,
        values: Doubles,
        unit: str | None,
        label: str,
        name: str,
        *,
        is_difference: bool = False,
    ) -> Doubles:
        return converted(
            values, unit, self._units.get(name), label, name, is_difference=is_difference
        )

    def _as_timestamps(self, t: Doubles) -> Doubles | None:
        """Seconds since 1970, if the numbers are such or are a spreadsheet's dates."""
        if not len(t) or t.min() < 10 * np.ptp(t):
            return None
        if _EPOCH[0] < t.min() < _EPOCH[1]:
            return t
        seconds = (86400 * (t - _SERIAL_OF_1970)).round(1)
        is_meant = self._clock.start is not None or re.search("date|stamp", self.label("t"), re.I)
        is_date = _EPOCH[0] < seconds.min() < _EPOCH[1] and not self.stated_unit("t")
        return seconds if is_meant and is_date else None

    def times(self, rows: Bool[ndarray, " row"]) -> Float64[ndarray, " _row"]:
        """t in some rows. With timestamps and no start, it counts from the first."""
        import pandas as pd

        if self._when is None:
            t = self.values("t", "t", rows)
            if (since_1970 := self._as_timestamps(t)) is None:
                return t
            stamps = pd.to_datetime(
                pd.Series(since_1970, self.table.rows[rows]), unit="s", utc=since_1970 is t
            )
            self.has_timestamps, text = True, stamps.map(str)
        else:
            text = self._when[rows]
        if self.has_timestamps:
            seconds, self.start = seconds_since_start(text, self._clock)
        else:
            text = text.str.replace(",(?=\\d)", ".", regex=True).str.replace(
                r"^(\d+:\d+)$", r"\1:00", regex=True
            )
            seconds = pd.to_timedelta(text).dt.total_seconds().to_numpy()
            if self.start is not None or (
                (np.diff(seconds) < -43200).any() and seconds.max() < 86400
            ):
                raise InvalidRequestError(
                    f"row {text.index[0]} has the time {text.iloc[0]} and no date. Add a column "
                    "`date`, or give the time since t = 0 with no start"
                )
        return self.convert(seconds, "s", "a time", "t")


def _sheets(source: Any) -> list[list[str]]:
    if not hasattr(source, "to_csv"):
        return sheets_of(source, MAX_LOG_BYTES)
    index = source.index
    label = index.name or ("t" if index.dtype.kind in "Mm" else None)
    return [source.to_csv(index=bool(label), index_label=label, lineterminator="\n").split("\n")]


def spellings_for(names: Iterable[str]) -> dict[str, list[str]]:
    """With the columns that any log may have."""
    return {name: [name] for name in (*names, "t", "date", "sensor")}


def has_times(header: Header) -> bool:
    return "t" in header.places or "date" in header.places
