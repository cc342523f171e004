"""Finding a table's header, and which of its columns is which."""

import csv
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from ._errors import InvalidRequestError, quote

_SEPARATORS = ",;\t| "
_BRACKETS = re.compile(r"\s*[(\[][^()\[\]]*[)\]]")
_PERCENT = re.compile(r"\s*[(\[]\s*%\s*[)\]]")
_UNIT = re.compile(r"\s*(/.*|%)$")
_MOST_ROWS_ABOVE = 200
_SYNONYMS = {
    "x": ("position", "distance", "points:0", "points_0"),
    "y": ("points:1", "points_1"),
    "z": ("points:2", "points_2"),
    "file": ("filename", "file name", "file_name", "path"),
    "t": ("time",),
    "sigma": ("σ", "std", "sd", "stdev", "stddev", "uncertainty"),
}


@dataclass(frozen=True)
class Header:
    """`line` counts from 0. `places` has the index among `labels` of each column that matters."""

    line: int
    separator: str
    labels: list[str]
    places: dict[str, int]

    @property
    def names(self) -> list[str]:
        """The labels without their units."""
        return [_UNIT.sub("", label) for label in self.labels]


def find_header(
    lines: list[str], spellings: Mapping[str, Sequence[str]], needed: Collection[str], item: str
) -> Header:
    """`spellings` has the labels of each column that matters, and a row holds one `item`."""
    nearest = None
    for number, line in enumerate(lines[:_MOST_ROWS_ABOVE]):
        bare = _BRACKETS.sub("", _PERCENT.sub("%", line)).lstrip("# ")
        for separator in _SEPARATORS:
            cells = next(csv.reader([bare], delimiter=separator, skipinitialspace=True), [])
            labels = [cell.strip() for cell in cells]
            found = _candidates([_UNIT.sub("", label) for label in labels], spellings)
            # A sentence can hold the names too; a header split by spaces holds little else.
            if separator == " " and sum(map(len, found.values())) < sum(map(bool, labels)):
                continue
            if missing := [name for name in needed if name not in found]:
                if found and (nearest is None or len(missing) < len(nearest[2])):
                    nearest = (number, labels, missing)
                continue
            return _checked(Header(number, separator, labels, {}), found)
    cause = "It must be CSV, saved as UTF-8"
    if nearest:
        cause = f"Row {nearest[0] + 1}, {quote(nearest[1])}, lacks {' and '.join(nearest[2])}"
    raise InvalidRequestError(
        f"no row names the columns {', '.join(needed)}, with one {item} to a row below. {cause}"
    )


def _candidates(names: list[str], spellings: Mapping[str, Sequence[str]]) -> dict[str, list[int]]:
    """The exact name wins, then a synonym, then another case: T may well be a temperature."""
    found: dict[str, list[int]] = {}
    for kind in ("exact", "synonym", "other case"):
        for column, own in spellings.items():
            wanted = _SYNONYMS.get(column, ()) if kind == "synonym" else own
            fold = str if kind == "exact" else str.lower
            taken = [place for places in found.values() for place in places]
            for spelling in wanted:
                places = [
                    place
                    for place, name in enumerate(names)
                    if fold(name) == fold(spelling) and place not in taken
                ]
                if places:
                    found.setdefault(column, places)
    return found


def _checked(header: Header, found: dict[str, list[int]]) -> Header:
    for name, (place, *others) in found.items():
        if others:
            raise InvalidRequestError(f"row {header.line + 1} names the column {name} twice")
        header.places[name] = place
    return header
