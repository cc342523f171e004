"""The cells and the numbers of a table, as a spreadsheet saves it."""

import csv
import math
import re
from collections.abc import Iterator

from charset_normalizer import from_bytes

from ._errors import InvalidRequestError, quote
from ._header import Header

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # Those that Notepad offers.
_UNIT = re.compile(r"[(\[].*[)\]]|[-–%]|[^\W\d].*|°.*")
_DIGITS = re.compile(r"\"?[+−-]?[\d.,]+([eE][+-]?\d+)?\"?")
_NAME = re.compile(r"#\w")
_COMMENT = re.compile(r"#(?![A-Z#]{2}|N/A)")  # But #DIV/0! and #N/A are spoilt readings.
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


def decode_text(content: bytes) -> str | None:
    """With plain line ends and no byte order mark, or None if it is not text."""
    if content.isascii() and b"\0" not in content:  # Detection is slow on a large file.
        text = content.decode()
    elif (found := from_bytes(content, cp_isolation=_ENCODINGS, threshold=1).best()) is None:
        return None
    else:
        text = str(found)
    return text.replace("\r\n", "\n").replace("\r", "\n").removeprefix("\ufeff")


def table_cells(lines: list[str], header: Header) -> Iterator[tuple[int, str, str]]:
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


def decimal_mark(cells: list[tuple[int, str, str]]) -> str:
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


def cell_number(text: str, decimal: str, place: str) -> float:
    plain = text.replace("−", "-")
    if re.fullmatch(r"[+-]?\d{1,3}([.,'\s]\d{3})+[.,]\d+", plain):
        plain = re.sub(rf"[^\d+\-{decimal}]", "", plain)
    plain = plain.replace(decimal, ".")
    if not (_NUMBER.fullmatch(plain) and math.isfinite(number := float(plain))):
        raise InvalidRequestError(
            f"{place} is {quote(text) if text else 'blank'}; expected a number"
        )
    return number
