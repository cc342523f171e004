"""Memory for answers."""

import ctypes
import math
import threading
import weakref

import numpy as np

from ._arrays import Array, Singles

CACHE_LINE = 64

# The C library reuses smaller blocks by itself. Larger ones are not worth holding on to.
_REUSED_BYTES = range(2**25, 2**28)
_SECONDS_KEPT = 1.0

_spare: dict[int, Array] = {}
_timing = threading.Lock()


def empty_aligned(shape: tuple[int, ...]) -> Singles:
    """numpy's own arrays start anywhere in a cache line, and then every vector straddles two.

    Fresh pages cost a quarter of a large solve, and on some virtual machines many times more. So
    in a loop, an answer gets the memory of an earlier one of its size that nobody holds any more.
    """
    size = 4 * math.prod(shape) + CACHE_LINE
    if (memory := _spare.pop(size, None)) is None:
        _spare.clear()
        memory = np.empty(size, np.uint8)
    offset = -memory.ctypes.data % CACHE_LINE
    if size not in _REUSED_BYTES:
        return np.ndarray(shape, np.float32, memory, offset)
    # Every view of the answer keeps this alive.
    lease: Array = (ctypes.c_char * size).from_buffer(memory)
    weakref.finalize(lease, _keep_briefly, memory).atexit = False
    return np.ndarray(shape, np.float32, lease, offset)


def _keep_briefly(memory: Array) -> None:
    _spare[memory.size] = memory
    if _timing.acquire(blocking=False):
        timer = threading.Timer(_SECONDS_KEPT, _let_go)
        timer.daemon = True
        try:
            timer.start()
        except RuntimeError:  # No thread can be started, as at exit.
            _let_go()


def _let_go() -> None:
    _timing.release()
    _spare.clear()
