"""The shapes that a program was traced for. The machine checks no bounds, so these are checked."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._accelerator import UnsupportedError

ROW, TIME, POINT, ANY = "row", "time", "point", "any"

Signature: TypeAlias = tuple[tuple[int, ...], tuple[int, ...], np.dtype[Any]]
"""An array's shape, strides and type."""


class Layout(NamedTuple):
    """Each axis has a fixed length, or runs with the program's rows, times or points."""

    dtype: np.dtype[Any]
    axes: tuple[int | str, ...]

    def check(self, array: Signature, counts: Mapping[str, int], *, is_output: bool) -> None:
        """An argument must be C-contiguous, and may have one row or time that stands for all.

        An output must have every row and time, but only its last axis need be contiguous.
        """
        shape, strides, dtype = array
        fits, stride = dtype == self.dtype and len(shape) == len(self.axes), dtype.itemsize
        for depth, (axis, length, step) in enumerate(
            zip(self.axes[::-1], shape[::-1], strides[::-1], strict=False)
        ):
            may_repeat = length == 1 and not is_output and axis in (ROW, TIME)
            wanted = axis if isinstance(axis, int) else counts.get(axis, max(length, 1))
            fits &= length == wanted > 0 or may_repeat
            fits &= step == stride or length == 1 or (is_output and depth > 0)
            stride *= length
        if not fits:
            raise UnsupportedError(f"it needs {self.dtype} {self.axes}, and got {dtype} {shape}")
