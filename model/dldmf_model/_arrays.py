"""Names for the arrays that the numerics pass around."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = Any
"""A numpy array or a torch tensor, used through the array API."""

Doubles: TypeAlias = NDArray[np.float64]
Singles: TypeAlias = NDArray[np.float32]

CACHE_LINE = 64


def empty_aligned(shape: tuple[int, ...]) -> Singles:
    """numpy's own arrays start anywhere in a cache line, and then every vector straddles two."""
    memory = np.empty(4 * math.prod(shape) + CACHE_LINE, np.uint8)
    return np.ndarray(shape, np.float32, memory, -memory.ctypes.data % CACHE_LINE)
