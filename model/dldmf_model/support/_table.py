"""The cells and the numbers of a table, as a spreadsheet or a logger saves it."""

import csv
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from ._arrays import Rows
from ._errors import InvalidRequestError, quote
from ._header import Header

_UNIT = re.compile(r"[(\[].*[)\]]|[-–%]|[^\W\d]\D*\d?\D*|°.*|")
_DIGITS = re.compile(r"\"?[+−-]?[\d.,]+([eE][+-]?\d+)?\"?")
_COMMENT = r"#(?![A-Z#]{2}|N/A)"  # But #DIV/0! and #N/A are spoilt readings.
_GROUPED = r"[+-]?\d{1,3}(?:[.,'\s]\d{3})+[.,]\d+"


class Table:
    """The columns that a header places, as pandas Series of text whose index is the row's number.

    Empty rows and comments are left out, and so is a row of units below the header.
    """

    def __init__(self, lines: list[str], header: Header) -> None:
        import pandas as pd

        self.header, width = header, len(header.labels)
        numbers, rows = _rows(lines, header)
        whole = pd.DataFrame(rows, numbers, range(width + 1), dtype=object)
        is_filled, first = (whole != "").to_numpy(), pd.Series("", whole.index, object)
        places = is_filled.argmax(axis=1)
        first[:] = whole.to_numpy()[np.arange(len(whole)), places]
        # In a column of its own, #2 is a sensor's name.
        numeric = [at for name, at in header.places.items() if name != "sensor"]
        is_name = first.str.match(r"#\w") & ~np.isin(places, numeric)
        whole = whole[is_filled.any(axis=1) & (is_name | ~first.str.match(_COMMENT))]

        self.units = {name: header.unit(at, name) for name, at in header.places.items()}
        """What the table states for each column, which may be no unit at all."""
        top = whole.iloc[0] if len(whole) and whole.index[0] == header.line + 2 else None
        if top is not None and all(_UNIT.fullmatch(top[at]) for at in header.places.values()):
            for name, at in header.places.items():
                self.units[name] = self.units[name] or top[at].strip("()[]") or None
            whole = whole.iloc[1:]
        if (is_longer := whole[width] != "").any():
            raise InvalidRequestError(
                f"row {is_longer.idxmax()} has more cells than the header. With decimal commas, "
                "separate the columns by semicolons"
            )
        self.rows: Rows = whole.index.to_numpy()
        self.cells = {name: whole[at] for name, at in header.places.items()}

    def numbers(
        self, names: Iterable[str], may_be_blank: Collection[str] = ()
    ) -> dict[str, Float64[ndarray, " row"]]:
        """Columns that share one decimal mark. A blank cell is NaN where it may be blank."""
        import pandas as pd

        texts = {name: self.cells[name] for name in names}
        decimal, found = _decimal_mark(texts), {}
        for name, text in texts.items():
            plain = text
            if not re.fullmatch(r"[\d\n.eE+-]*", "\n".join(text), re.ASCII) or decimal != ".":
                plain = text.str.replace("−", "-")
                is_grouped = plain.str.fullmatch(_GROUPED)
                plain[is_grouped] = plain[is_grouped].str.replace(
                    rf"[^\d+\-{decimal}]", "", regex=True
                )
                plain = plain.str.replace(decimal, ".")
            is_number = np.isfinite(pd.to_numeric(plain, errors="coerce").astype(float))
            if (is_bad := ~is_number & ((text != "") | (name not in may_be_blank))).any():
                raise self.bad_cell(is_bad.idxmax(), name, "expected a number")
            found[name] = plain.where(is_number, "nan").to_numpy(float)  # This rounds exactly.
        return found

    def bad_cell(self, row: int, name: str, cause: str) -> InvalidRequestError:
        text = self.cells[name][row]
        return InvalidRequestError(
            f"row {row}, column {name} is {quote(text) if text else 'blank'}; {cause}"
        )


def _rows(lines: list[str], header: Header) -> tuple[list[int], list[list[str]]]:
    """Those below the header, each with its number in the file. A quoted cell may span lines.

    What lies beyond the header's columns is joined in one more.
    """
    reader = csv.reader(lines[header.line + 1 :], delimiter=header.separator, skipinitialspace=True)
    numbers, rows, last, width = [], [], header.line + 1, len(header.labels)
    padding = [""] * width
    try:
        for row in reader:
            numbers.append(last + 1)
            cells = [*map(str.strip, row), *padding]
            rows.append([*cells[:width], "".join(cells[width:])])
            last = header.line + 1 + reader.line_num
            for line in lines[numbers[-1] : last]:
                cells = line.split(header.separator)
                own = [cells[at].strip() for at in header.places.values() if at < len(cells)]
                if len(own) == len(header.places) and any(map(_DIGITS.fullmatch, own)):
                    raise InvalidRequestError(
                        f"row {numbers[-1]} opens a quote that takes in later rows"
                    )
    except csv.Error as error:
        raise InvalidRequestError(f"it is not CSV: {error}") from None
    return numbers, rows


def _decimal_mark(columns: Mapping[str, Any]) -> str:
    """The mark that comes last in a cell. 1,234 beside 0.5 could mean two things."""
    first: dict[str, str] = {}
    for name, text in columns.items():
        joined = "\n".join(text)
        for mark in {".", ","} - first.keys():
            if mark in joined and (
                found := re.search(rf"(?m)^[^a-df-zA-DF-Z\n]*[{mark}][\deE+-]+$", joined)
            ):
                row = text.index[joined.count("\n", 0, found.start())]
                first[mark] = f"{quote(found[0])} in row {row}, column {name}"
    if len(first) > 1:
        raise InvalidRequestError(
            f"the decimal mark is unclear: {first['.']} and {first[',']}. Use one mark, and no "
            "thousands separators"
        )
    return next(iter(first), ".")
