"""Whether the fused kernel is used. Without it, onnxruntime and numpy give the same answers."""

import logging
import os
from collections.abc import Callable
from functools import cache

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from ..support import Array, Doubles

SETTING = "DLDMF_FUSED"

_log = logging.getLogger("dldmf")


class UnsupportedError(Exception):
    """The fused kernel cannot do this, or has failed its check."""


@cache
def can_fuse() -> bool:
    """Decided once in each process, with one line in the log if it is not."""
    if os.environ.get(SETTING, "").strip().lower() in ("0", "false", "no", "off"):
        _log.info("The fused kernel is turned off by %s; onnxruntime and numpy answer", SETTING)
        return False
    try:
        from .fused import obstacle

        reason = obstacle()
    except (ImportError, OSError) as error:
        reason = f"llvmlite cannot be loaded ({error})"
    if reason:
        _log.warning("The fused kernel is not used, as %s; onnxruntime and numpy answer", reason)
    return not reason


def report_unfused(what: str, substitute: str, error: UnsupportedError) -> None:
    _log.warning("The fused kernel cannot run %s (%s); %s answers", what, error, substitute)


class RowFunction:
    """A function of each row of some arrays [row or 1, column], fused where that can be done.

    Args:
        what: Its name in the log.
        function: Takes an array API namespace and the arrays, and gives float64 [row, column].
        examples: Ordinary arguments, on which the fused function must agree with numpy.
    """

    def __init__(self, what: str, function: Callable[..., Array], *examples: Array) -> None:
        self._what, self._function = what, function
        self._fused: Callable[..., Doubles] | None = None
        if can_fuse():
            from .fused import RowProgram

            try:
                self._fused = RowProgram(function, examples, self._in_numpy(*examples))
            except UnsupportedError as error:
                report_unfused(what, "numpy", error)

    def __call__(self, *arrays: Array) -> Float64[ndarray, "row column"]:
        if self._fused is not None:
            try:
                return self._fused(*arrays)
            except UnsupportedError as error:
                self._fused = None
                report_unfused(self._what, "numpy", error)
        return self._in_numpy(*arrays)

    def _in_numpy(self, *arrays: Array) -> Float64[ndarray, "row column"]:
        with np.errstate(all="ignore"):
            return self._function(np, *arrays)
