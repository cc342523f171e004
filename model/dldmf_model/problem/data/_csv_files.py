"""The table of runs, and a run as a table with a row for each node and time."""

import csv
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...support import (
    Array,
    Doubles,
    Header,
    InvalidRequestError,
    SpecError,
    Table,
    find_header,
    listing,
    sheets_of,
)
from ._run import AXES, Run, find_name, place

_MOST_TABLE_BYTES = 2**22
_MOST_RUN_BYTES = 2**28
_COUNTER = re.compile(r"|#|unnamed: \d+|(run|case|sample)?[ _]?(id|no\.?|number|index)?", re.I)
# A column with `5 m/s` in it must be refused, and not taken for a comment.
_NUMERIC = re.compile(r"[+−-]?[.,]?\d.*")


@dataclass(frozen=True)
class RunTable:
    rows: list[int]
    """Each run's row in the file, counted from 1."""
    files: list[str]
    columns: dict[str, Doubles]
    """By parameter."""
    ignored: list[str]


def _table(lines: list[str], header: Header) -> Table:
    if not len((table := Table(lines, header)).rows):
        raise SpecError("there are no rows below the header")
    return table


def read_table(path: Path, chosen: Sequence[str] | None, spellings: Sequence[str]) -> RunTable:
    """The parameters are the `chosen` columns, or else all with numbers that vary, but a counter.

    A column takes one of the `spellings` if it differs from that only in case.
    """
    lines = sheets_of(path, _MOST_TABLE_BYTES)[0]
    try:
        header = find_header(lines, {"file": ["file"]}, ["file"], "run")
    except (csv.Error, InvalidRequestError):
        raise SpecError(
            "no row names a column `file`. It must be CSV with commas, semicolons or tabs, and "
            "have a column for each parameter, and `file`"
        ) from None
    places, wanted = dict(header.places), [*(chosen or ()), *spellings]
    for at, label in enumerate(header.names):
        name = find_name(label, wanted, header.names) or label
        counts = at != places["file"] and (name in wanted or not _COUNTER.fullmatch(name))
        if counts and places.setdefault(name, at) != at:
            raise SpecError(f"row {header.line + 1} names the column {name} twice")
    for name in wanted:
        if name not in places:
            raise SpecError(f"it has no column {name}; it has {listing(header.labels)}")
    table = _table(lines, replace(header, places=places))
    numeric = (name for name, own in table.cells.items() if own.str.fullmatch(_NUMERIC).any())
    try:
        columns = table.numbers(chosen or [name for name in numeric if name != "file"])
    except InvalidRequestError as error:
        hint = "" if chosen else ". To leave a column out, list the `parameters` in [data]"
        raise SpecError(f"{error}{hint}") from None
    columns = {name: columns[name] for name in chosen or columns if np.ptp(columns[name])}
    used = {places[name] for name in (*columns, "file")}
    ignored = [name for at, name in enumerate(header.names) if name and at not in used]
    return RunTable(table.rows.tolist(), table.cells["file"].tolist(), columns, ignored)


def read_csv(path: Path, fields: Sequence[str]) -> Run:
    lines = sheets_of(path, _MOST_RUN_BYTES)[0]
    spellings = {name: [name] for name in (*fields, *AXES, "t")}
    try:
        header = find_header(lines, spellings, ("x", *fields), "node and time")
    except csv.Error as error:
        raise SpecError(f"it is not CSV: {error}") from None
    columns = _plain_numbers(lines, header) or _table(lines, header).numbers(header.places)
    if "z" in columns:
        columns.setdefault("y", np.zeros(len(columns["z"])))
    points = np.transpose([columns[axis] for axis in AXES if axis in columns])
    nodes, node = _in_first_order(points)
    t, time = np.unique(columns.get("t", np.zeros(len(points))), return_inverse=True)

    def at(time: int, node: int) -> str:
        return place(nodes[node]) + (f", t={t[time]:g}" if "t" in columns else "")

    if len(short := np.flatnonzero(_distinct_counts(time, node, len(t)) < len(nodes))):
        absent = np.setdiff1d(np.arange(len(nodes)), node[time == short[0]])[0]
        raise SpecError(f"it has no row for {at(short[0], absent)}; every time needs every node")
    given = np.transpose([columns[field] for field in fields])
    values = np.empty((len(t), len(fields), len(nodes)))
    values[time, :, node] = given
    if (differs := (values[time, :, node] != given).any(axis=1)).any():
        row = differs.argmax()
        raise SpecError(
            f"it has two rows for {at(time[row], node[row])}, with different values. Are its "
            f"coordinates and times all named x, y, z and t? It has {listing(header.labels)}"
        )
    return Run.checked(nodes, t, values, fields)


def _plain_numbers(lines: list[str], header: Header) -> dict[str, Doubles] | None:
    """The columns of a clean table, which numpy reads several times as fast as `Table` does."""
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):
        separator = None if header.separator == " " else header.separator
        table = np.loadtxt(lines[header.line + 1 :], delimiter=separator, comments=None, ndmin=2)
        if len(table) and table.shape[1] == len(header.labels) and np.isfinite(table).all():
            return {name: table[:, at] for name, at in header.places.items()}
    return None


def _in_first_order(points: Doubles) -> tuple[Doubles, Array]:
    """The distinct points in the order in which they first appear, and each row's among them."""
    order = np.lexsort(points.T)
    is_first = np.r_[True, np.diff(points[order], axis=0).any(axis=1)]
    first, index = order[is_first], np.empty(len(points), np.intp)
    index[order] = first.argsort().argsort()[is_first.cumsum() - 1]
    return points[np.sort(first)], index


def _distinct_counts(time: Array, node: Array, times: int) -> Array:
    """How many nodes each time has."""
    return np.bincount(np.unique(node * times + time) % times, minlength=times)
