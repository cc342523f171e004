"""Sensor readings, from a table as a spreadsheet saves it."""

import csv
import dataclasses
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ..support import (
    InvalidRequestError,
    TooLargeError,
    cell_number,
    decimal_mark,
    find_header,
    quote,
    table_cells,
)

MAX_READINGS_BYTES = 64 * 2**20


@dataclasses.dataclass(frozen=True)
class Readings:
    """`points` are rows of [x, t] or [x, y, t]. `sigma` is each reading's standard deviation."""

    points: ArrayLike
    u: ArrayLike
    sigma: ArrayLike | None = None
    columns: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """For a table: the label under which each was found."""


def read_readings(
    path: str | Path, axes: tuple[str, ...] = ("x",), field: str = "u", *, is_steady: bool = False
) -> Readings:
    """Read the columns x, [y,] t, u and, if it is there, sigma. u may bear the field's name.

    Readings of a problem that `is_steady` need no t.
    """
    if Path(path).stat().st_size > MAX_READINGS_BYTES:
        raise TooLargeError(f"{path} is over the limit of {MAX_READINGS_BYTES // 2**20} MiB")
    # Only numbers and column names matter, so a title in another encoding does no harm.
    text = Path(path).read_text(encoding="utf-8-sig", errors="replace")
    return parse_readings(text, str(path), axes if is_steady else (*axes, "t"), field)


def parse_readings(text: str, origin: str, coordinates: tuple[str, ...], field: str) -> Readings:
    lines = text.split("\n")
    try:
        spellings = {name: [name] for name in (*coordinates, "sigma")} | {"u": [field, "u"]}
        header = find_header(lines, spellings, (*coordinates, "u"), "reading")
        is_share = {name: header.labels[at].endswith("%") for name, at in header.places.items()}
        if is_share.get("sigma") and not is_share["u"]:
            raise InvalidRequestError("sigma is in percent; give it in the units of the readings")
        cells = list(table_cells(lines, header))
        if not cells:
            raise InvalidRequestError("there are no readings below the header")
        decimal = decimal_mark(cells)
        columns: dict[str, list[float]] = {}
        for row, name, cell in cells:
            number = cell_number(cell, decimal, place := f"row {row}, column {name}")
            if name == "sigma" and number <= 0:
                raise InvalidRequestError(f"{place} is {quote(cell)}; it must be positive")
            columns.setdefault(name, []).append(number)
    except (InvalidRequestError, csv.Error) as error:
        raise InvalidRequestError(f"{origin}: {error}") from None
    points = np.transpose([columns[name] for name in coordinates])
    labels = {name: header.labels[place] for name, place in header.places.items()}
    return Readings(points, columns["u"], columns.get("sigma"), labels)
