"""Small helpers that know nothing of PDEs: errors, arrays, files and threads."""

from ._arrays import Array, Coordinates, Doubles, MuBatch, Rows, Singles
from ._cancellation import CancelCheck, never_cancelled
from ._chunks import chunks
from ._differences import finite_difference
from ._errors import (
    CheckpointError,
    ConflictError,
    DeviceError,
    DldmfError,
    InvalidRequestError,
    ModelNotFoundError,
    NonFiniteError,
    NotConvergedError,
    OutOfToleranceError,
    SpecError,
    TooLargeError,
    UnansweredError,
    first_problem,
    listing,
    most_relevant_error,
    quote,
    unknown,
)
from ._files import move_durably, write_durably
from ._header import Header, find_header
from ._memory import CACHE_LINE, empty_aligned
from ._numbers import (
    as_grid,
    as_list,
    as_rows,
    in_order,
    is_number,
    is_sequence,
    out_of_range_error,
)
from ._table import Table
from ._text import decode_text, sheets_of
from ._threads import parallel_for, usable_cores
from ._units import converted, parse_unit

__all__ = [
    "CACHE_LINE",
    "Array",
    "CancelCheck",
    "CheckpointError",
    "ConflictError",
    "Coordinates",
    "DeviceError",
    "DldmfError",
    "Doubles",
    "Header",
    "InvalidRequestError",
    "ModelNotFoundError",
    "MuBatch",
    "NonFiniteError",
    "NotConvergedError",
    "OutOfToleranceError",
    "Rows",
    "Singles",
    "SpecError",
    "Table",
    "TooLargeError",
    "UnansweredError",
    "as_grid",
    "as_list",
    "as_rows",
    "chunks",
    "converted",
    "decode_text",
    "empty_aligned",
    "find_header",
    "finite_difference",
    "first_problem",
    "in_order",
    "is_number",
    "is_sequence",
    "listing",
    "most_relevant_error",
    "move_durably",
    "never_cancelled",
    "out_of_range_error",
    "parallel_for",
    "parse_unit",
    "quote",
    "sheets_of",
    "unknown",
    "usable_cores",
    "write_durably",
]
