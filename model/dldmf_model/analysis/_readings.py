"""Sensor readings, from a table as a spreadsheet saves it."""

import csv
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from .._errors import InvalidRequestError, TooLargeError, quote

MAX_READINGS_BYTES = 64 * 2**20

_SEPARATORS = ",;\t| "
_UNIT = re.compile(r"\s*[(\[].*[)\]]$")
_COMMENT = re.compile(r"#(?![A-Z#]{2}|N/A)")  # But #DIV/0! and #N/A are spoilt readings.
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_MOST_ROWS_ABOVE_THE_HEADER = 200


@dataclass(frozen=True)
class Readings:
    """`points` are rows of [x, t] or [x, y, t]. `sigma` is each reading's standard deviation."""

    points: ArrayLike
    u: ArrayLike
    sigma: ArrayLike | None = None


def read_readings(path: str | Path, axes: tuple[str, ...] = ("x",), field: str = "u") -> Readings:
    """Read the columns x, [y,] t, u and, if it is there, sigma. u may bear the field's name."""
    if Path(path).stat().st_size > MAX_READINGS_BYTES:
        raise TooLargeError(f"{path} is over the limit of {MAX_READINGS_BYTES // 2**20} MiB")
    # Only numbers and column names matter, so a title in another encoding does no harm.
    lines = Path(path).read_text(encoding="utf-8-sig", errors="replace").split("\n")
    try:
        cells = list(_cells(lines, (*axes, "t", "u"), field.lower()))
        if not cells:
            raise InvalidRequestError("there are no readings below the header")
        decimal = _decimal_mark(cells)
        columns: dict[str, list[float]] = {}
        for row, name, text in cells:
            columns.setdefault(name, []).append(_number(text, decimal, f"row {row}, column {name}"))
    except (InvalidRequestError, csv.Error) as error:
        raise InvalidRequestError(f"{path}: {error}") from None
    return Readings(
        np.transpose([columns[name] for name in (*axes, "t")]), columns["u"], columns.get("sigma")
    )


def _cells(lines: list[str], needed: tuple[str, ...], field: str) -> Iterator[tuple[int, str, str]]:
    """The row number, column name and text of each cell that matters."""
    start, separator, header = _header(lines, needed, field)
    wanted = [name for name in (*needed, "sigma") if name in header]
    if twice := [name for name in wanted if header.count(name) > 1]:
        raise InvalidRequestError(f"row {start + 1} names the column {twice[0]} twice")
    rows = csv.reader(lines[start + 1 :], delimiter=separator, skipinitialspace=True)
    for row in rows:
        number, filled = start + 1 + rows.line_num, [cell for cell in row if cell.strip()]
        if not filled or _COMMENT.match(filled[0]):
            continue
        if any(cell.strip() for cell in row[len(header) :]):
            raise InvalidRequestError(
                f"row {number} has more cells than the header. With decimal commas, separate "
                "the columns by semicolons"
            )
        for name in wanted:
            place = header.index(name)
            yield number, name, row[place].strip() if place < len(row) else ""


def _header(lines: list[str], needed: tuple[str, ...], field: str) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:_MOST_ROWS_ABOVE_THE_HEADER]):
        for separator in _SEPARATORS:
            cells = next(
                csv.reader([line.lstrip("# ")], delimiter=separator, skipinitialspace=True), []
            )
            names = [_UNIT.sub("", cell.strip()).lower() for cell in cells]
            names = names if "u" in names else ["u" if name == field else name for name in names]
            # A sentence can hold the names too; a header split by spaces holds little else.
            if set(needed) <= set(names) and (
                separator != " " or set(names) <= {*needed, "sigma", ""}
            ):
                return number, separator, names
    raise InvalidRequestError(
        f"no row names the columns {', '.join(needed)}. It must be CSV, saved as UTF-8"
    )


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
