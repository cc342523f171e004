"""Sensor readings, from a table as a spreadsheet saves it."""

import csv
import dataclasses
import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ..support import InvalidRequestError, TooLargeError, quote
from ._header import Header, find_header

MAX_READINGS_BYTES = 64 * 2**20

_UNIT = re.compile(r"[(\[].*[)\]]|[-–%]|[^\W\d].*|°.*")
_DIGITS = re.compile(r"\"?[+−-]?[\d.,]+([eE][+-]?\d+)?\"?")
_NAME = re.compile(r"#\w")
_COMMENT = re.compile(r"#(?![A-Z#]{2}|N/A)")  # But #DIV/0! and #N/A are spoilt readings.
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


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
        header = find_header(lines, coordinates, field)
        cells = list(_cells(lines, header))
        if not cells:
            raise InvalidRequestError("there are no readings below the header")
        decimal = _decimal_mark(cells)
        columns: dict[str, list[float]] = {}
        for row, name, cell in cells:
            number = _number(cell, decimal, place := f"row {row}, column {name}")
            if name == "sigma" and number <= 0:
                raise InvalidRequestError(f"{place} is {quote(cell)}; it must be positive")
            columns.setdefault(name, []).append(number)
    except (InvalidRequestError, csv.Error) as error:
        raise InvalidRequestError(f"{origin}: {error}") from None
    points = np.transpose([columns[name] for name in coordinates])
    labels = {name: header.labels[place] for name, place in header.places.items()}
    return Readings(points, columns["u"], columns.get("sigma"), labels)


def _cells(lines: list[str], header: Header) -> Iterator[tuple[int, str, str]]:
    """The row number, column name and text of each cell that matters."""

    def wanted(row: list[str]) -> dict[str, str]:
        return {name: "".join(row[at : at + 1]).strip() for name, at in header.places.items()}

    rows = csv.reader(lines[header.line + 1 :], delimiter=header.separator, skipinitialspace=True)
    last = header.line + 1
    for row in rows:
        number, last = last + 1, header.line + 1 + rows.line_num
        for line in lines[number:last]:
            if all(map(_DIGITS.fullmatch, wanted(line.split(header.separator)).values())):
                raise InvalidRequestError(f"row {number} opens a quote that takes in later rows")
        cells = wanted(row)
        is_units = number == header.line + 2 and all(map(_UNIT.fullmatch, cells.values()))
        if is_units or _holds_no_reading(row, header):
            continue
        if any(cell.strip() for cell in row[len(header.labels) :]):
            raise InvalidRequestError(
                f"row {number} has more cells than the header. With decimal commas, separate "
                "the columns by semicolons"
            )
        yield from ((number, name, cell) for name, cell in cells.items())


def _holds_no_reading(row: list[str], header: Header) -> bool:
    """It is empty, or a comment. In a column of its own, #2 is a sensor's name."""
    for place, cell in enumerate(map(str.strip, row)):
        if cell:
            is_name = place not in header.places.values() and _NAME.match(cell)
            return bool(_COMMENT.match(cell)) and not is_name
    return True


def _decimal_mark(cells: list[tuple[int, str, str]]) -> str:
    """The mark that comes last in a cell. 1,234 beside 0.5 could mean two things."""
    first: dict[str, str] = {}
    for row, name, text in cells:
        if last := re.fullmatch(r"[^a-df-zA-DF-Z]*([.,])[\deE+-]+", text):
            first.setdefault(last[1], f"{quote(text)} in row {row}, column {name}")
    if len(first) > 1:
        raise InvalidRequestError(
            f"the decimal mark is unclear: {' and '.join(first.values())}. Use one mark, and no "
            "thousands separators"
        )
    return next(iter(first), ".")


def _number(text: str, decimal: str, place: str) -> float:
    plain = text.replace("−", "-")
    if re.fullmatch(r"[+-]?\d{1,3}([.,'\s]\d{3})+[.,]\d+", plain):
        plain = re.sub(rf"[^\d+\-{decimal}]", "", plain)
    plain = plain.replace(decimal, ".")
    if not (_NUMBER.fullmatch(plain) and math.isfinite(number := float(plain))):
        raise InvalidRequestError(
            f"{place} is {quote(text) if text else 'blank'}; expected a number"
        )
    return number
