"""Callers' numbers as float64 arrays, refusing what numpy would quietly reinterpret."""

import math
from collections.abc import Iterable, Sized
from itertools import chain
from numbers import Real
from typing import Any

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from ._arrays import Doubles
from ._errors import InvalidRequestError, TooLargeError, quote, unknown

_PLAIN = {float, int, np.float64}


def is_number(value: object) -> bool:
    return type(value) is float or (isinstance(value, Real) and not isinstance(value, bool))


def is_sequence(value: object) -> bool:
    return isinstance(value, (list, tuple, range)) or bool(getattr(value, "ndim", 0))


def as_list(name: str, values: Any) -> Float64[ndarray, " value"]:
    """A list of numbers that is not empty."""
    if not is_sequence(values) or getattr(values, "ndim", 1) != 1:
        raise InvalidRequestError(f"{name} must be a flat list of numbers, got {_describe(values)}")
    return _convert(name, values, values)


def as_rows(name: str, rows: Any, columns: tuple[str, ...]) -> Float64[ndarray, "row column"]:
    """A list of rows that is not empty, with one number for each of `columns`.

    A DataFrame's labels decide which is which.
    """

    def expected() -> str:
        return f"{len(columns)} numbers ({', '.join(columns)})"

    if (
        type(rows) is np.ndarray
        and rows.dtype.kind == "f"
        and rows.size
        and rows.shape[1:] == (len(columns),)
    ):
        return np.ascontiguousarray(rows, dtype=np.float64)
    if labels := [label for label in getattr(rows, "columns", ()) if isinstance(label, str)]:
        if sorted(labels) != sorted(columns):
            raise InvalidRequestError(
                f"{name} has the columns {quote(labels)}; name them {', '.join(columns)}, or give "
                "an array in that order"
            )
        rows = rows[list(columns)]
    if hasattr(rows, "ndim"):
        if rows.ndim != 2 or rows.shape[1] != len(columns):
            raise InvalidRequestError(f"{name} needs rows of {expected()}, got {_describe(rows)}")
        return _convert(name, rows, ())
    if not is_sequence(rows):
        raise InvalidRequestError(f"{name} needs rows of {expected()}, got {_describe(rows)}")
    for row in rows:
        if not is_sequence(row) or len(row) != len(columns):
            raise InvalidRequestError(f"{name} needs {expected()} in a row, got {_describe(row)}")
    return _convert(name, rows, list(chain.from_iterable(rows)))


def as_grid(name: str, values: Any, axes: tuple[str, ...], most: int) -> Doubles:
    """At least two numbers along each of the axes, and no more than `most` in all."""
    try:
        shape = np.shape(values)
    except ValueError:
        shape = ()
    if len(shape) != len(axes) or min(shape) < 2:
        raise InvalidRequestError(
            f"{name} needs evenly spaced values as [{', '.join(axes)}], with at least two on each "
            f"axis; got {_describe(values)}"
        )
    if math.prod(shape) > most:
        raise TooLargeError(f"{name} has {math.prod(shape):,} values; the limit is {most:,}")
    is_array = hasattr(values, "ndim")
    return _convert(name, values, () if is_array else np.asarray(values, object).ravel())


def _convert(name: str, values: Sized, leaves: Iterable[object]) -> Doubles:
    if not len(values):
        raise InvalidRequestError(f"{name} is empty; give at least one value")
    if hasattr(values, "ndim"):
        if np.ma.is_masked(values):
            raise InvalidRequestError(f"{name} has masked entries; drop or fill them")
        values = np.asarray(values)
        if values.dtype.kind not in "fiu":
            raise InvalidRequestError(f"{name} must hold real numbers, got {values.dtype} values")
    elif not _PLAIN.issuperset(map(type, leaves)):
        for leaf in leaves:
            if not is_number(leaf[()] if isinstance(leaf, np.ndarray) else leaf):
                raise InvalidRequestError(f"{name} must hold only numbers, got {quote(leaf)}")
    try:
        return np.ascontiguousarray(values, dtype=np.float64)
    except OverflowError:
        raise InvalidRequestError(f"{name} holds a number too large to be finite") from None


def _describe(value: object) -> str:
    shape = getattr(value, "shape", ())
    return f"an array of shape {tuple(shape)}" if shape else quote(value)


def in_order(names: tuple[str, ...], row: Any, label: str) -> Any:
    """A mapping's values in the order of `names`. Anything else is taken to be in order."""
    if not hasattr(row, "keys"):
        return row
    given = row.keys()
    for name in given:
        if name not in names:
            raise InvalidRequestError(f"{label}: {unknown('parameter', name, names)}")
    if len(given) < len(names):
        missing = ", ".join(name for name in names if name not in given)
        raise InvalidRequestError(f"{label} is missing {missing}; give every parameter")
    return [row[name] for name in names]


def out_of_range_error(name: str, value: float, low: float, high: float) -> InvalidRequestError:
    """The error for a value that is not in [low, high]."""
    if not math.isfinite(value):
        return InvalidRequestError(
            f"{name} is {'NaN' if math.isnan(value) else 'infinite'}; it must be a finite number"
        )
    bound = f"at least {low:g}" if value < low else f"at most {high:g}"
    if value < low == 0:
        bound += ", not negative"
    return InvalidRequestError(f"{name} is {value:g}; it must be {bound}")
