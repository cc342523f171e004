"""Finding a table's header, and which of its columns is which."""

import csv
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from ._errors import InvalidRequestError, quote

_SEPARATORS = ",;\t| "
_BRACKETS = re.compile(r"\s*[(\[]([^()\[\]]*)[)\]]")
_TAKEN_OUT = re.compile(r"\x1a(\d+)\x1a")
# A unit after a slash, or a common one after the name, as in x_mm.
_UNIT = re.compile(
    r"\s*/\s*(.*)$|\s*(%|°\w?)$|(?<=\S)[_ ](?:in )?"
    r"(m?s|sec|seconds|min|minutes|h|hr|hours|d|days|[mcku]?m|(?:deg)?[CFK]|k?W|k?Pa|bar)$"
)
_OF_TIME = re.compile(r"m?s|sec|min|h|hr|d", re.IGNORECASE)
_MOST_ROWS_ABOVE = 200
_SYNONYMS = {
    "x": ("position", "distance", "points:0", "points_0"),
    "y": ("points:1", "points_1"),
    "z": ("points:2", "points_2"),
    "file": ("filename", "file name", "file_name", "path"),
    "t": ("time", "timestamp", "time stamp", "datetime", "date time", "date_time", "elapsed time"),
    "sigma": ("σ", "std", "sd", "stdev", "stddev", "uncertainty"),
    "sensor": ("channel", "tag", "signal", "name"),
}


@dataclass(frozen=True)
class Header:
    """`line` counts from 0. `places` has the index among `labels` of each column that matters."""

    line: int
    separator: str
    labels: list[str]
    """Without what they have in brackets."""
    brackets: list[str | None]
    places: dict[str, int]

    @property
    def names(self) -> list[str]:
        """The labels without a unit after a slash."""
        return [re.sub(r"\s*(/.*|%)$", "", label) for label in self.labels]

    def unit(self, place: int, name: str) -> str | None:
        """What the label of the column `name` states, which may be no unit at all."""
        if self.brackets[place] or self.labels[place].lower() == name.lower():
            return self.brackets[place]
        found = _UNIT.search(self.labels[place])
        return found and found[found.lastindex or 0]


def find_header(
    lines: list[str],
    spellings: Mapping[str, Sequence[str]],
    needed: Collection[str],
    item: str,
    will_do: Callable[[Header], bool] = lambda _: False,
) -> Header:
    """`spellings` has the labels of each column that matters, and a row holds one `item`.

    A header needs the columns that are `needed`, unless it `will_do` without some.
    """
    nearest = None
    for number, line in enumerate(lines[:_MOST_ROWS_ABOVE]):
        # Brackets may hold a separator, as in u(x,t), so they are taken out first.
        pieces = _BRACKETS.split(line)
        held, pieces[1::2] = pieces[1::2], [f"\x1a{i}\x1a" for i in range(len(pieces) // 2)]
        bare = "".join(pieces).lstrip("# ")
        for separator in _SEPARATORS:
            cells = next(csv.reader([bare], delimiter=separator, skipinitialspace=True), [])
            labels = [_TAKEN_OUT.sub("", cell).strip() for cell in cells]
            last = (_TAKEN_OUT.findall(cell)[-1:] for cell in cells)
            brackets = [held[int(own[0])].strip() if own else None for own in last]
            labels = _with_times_told_apart(labels, brackets)
            found = _candidates(labels, spellings)
            # A sentence can hold the names too; a header split by spaces holds little else.
            if separator == " " and sum(map(len, found.values())) < sum(map(bool, labels)):
                continue
            header = Header(
                number, separator, labels, brackets, {n: p[0] for n, p in found.items()}
            )
            if (missing := [name for name in needed if name not in found]) and not will_do(header):
                if found and (nearest is None or len(missing) < len(nearest[2])):
                    nearest = (number, labels, missing)
                continue
            for name in (name for name, places in found.items() if places[1:]):
                raise InvalidRequestError(f"row {number + 1} names the column {name} twice")
            return header
    cause = "It must be CSV or xlsx"
    if nearest:
        cause = f"Row {nearest[0] + 1}, {quote(nearest[1])}, lacks {' and '.join(nearest[2])}"
    raise InvalidRequestError(
        f"no row names the columns {', '.join(needed)}, with one {item} to a row below. {cause}"
    )


def _with_times_told_apart(labels: list[str], brackets: Sequence[str | None]) -> list[str]:
    """Of t and T, the time is the one in seconds or hours, whatever their case."""
    both = [place for place, label in enumerate(labels) if label in ("t", "T")]
    times = [place for place in both if _OF_TIME.fullmatch(brackets[place] or "")]
    if len(both) != 2 or len(times) != 1:
        return labels
    return ["tT"[place not in times] if place in both else own for place, own in enumerate(labels)]


def _candidates(labels: list[str], spellings: Mapping[str, Sequence[str]]) -> dict[str, list[int]]:
    """The exact name wins, then a synonym, then another case: T may well be a temperature."""
    found: dict[str, list[int]] = {}
    whole = {spelling.lower() for own in spellings.values() for spelling in own}
    names = [label if label.lower() in whole else _UNIT.sub("", label) for label in labels]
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
