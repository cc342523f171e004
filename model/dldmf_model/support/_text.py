"""A file's text, whichever program saved it."""

import csv
import io
import zipfile
from collections.abc import Iterable
from pathlib import Path

from charset_normalizer import from_bytes

from ._errors import InvalidRequestError, TooLargeError

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # Those that Notepad offers.
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # How xlsx and ods begin, and xls.
_UNPACKED = 8  # A workbook's XML may be so many times the limit.


def decode_text(content: bytes) -> str | None:
    """With plain line ends and no byte order mark, or None if it is not text."""
    matches = from_bytes(content, cp_isolation=_ENCODINGS, threshold=1, preemptive_behaviour=False)
    # Any UTF-8 is also Windows-1252, and its statistics can favour that in a short table.
    if (found := min(matches, key=lambda own: own.encoding == "cp1252", default=None)) is None:
        return None
    return str(found).replace("\r\n", "\n").replace("\r", "\n").removeprefix("\ufeff")


def sheets_of(path: str | Path, most_bytes: int) -> list[list[str]]:
    """The lines of a CSV file, or those of each sheet of a workbook as tab-separated text."""
    too_large = TooLargeError(f"it is over the limit of {most_bytes // 2**20} MiB for such a table")
    if Path(path).stat().st_size > most_bytes:
        raise too_large
    if not (content := Path(path).read_bytes()).startswith(_WORKBOOKS):
        if (text := decode_text(content)) is None or "\0" in text:
            raise InvalidRequestError("it is not text; save it as CSV or xlsx")
        return [text.split("\n")]
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as packed:
                if sum(part.file_size for part in packed.filelist) > _UNPACKED * most_bytes:
                    raise too_large
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = (
            book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
        )
        return [_as_lines(sheet.to_python(skip_empty_area=False)) for sheet in sheets]
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InvalidRequestError(f"it is not a workbook that can be read: {error}") from None


def _as_lines(rows: Iterable[Iterable[object]]) -> list[str]:
    cells = ([str(cell).replace("\n", " ") for cell in row] for row in rows)
    csv.writer(text := io.StringIO(), delimiter="\t", lineterminator="\n").writerows(cells)
    return text.getvalue().split("\n")
