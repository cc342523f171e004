"""Types for arrays. Shapes are written as in jaxtyping, and the tests check them as the code runs.

The axes always come in this order: output, mu, block, time, field, and then mode or point.
"""

from typing import Any, TypeAlias

from jaxtyping import Float32, Float64, Int
from numpy import ndarray

Array: TypeAlias = Any
"""A numpy array or a torch tensor, used through the array API."""

Doubles: TypeAlias = Float64[ndarray, "..."]
Singles: TypeAlias = Float32[ndarray, "..."]
"""For code that works on any shape."""

MuBatch: TypeAlias = Float64[ndarray, "mu parameter"]
Rows: TypeAlias = Int[ndarray, " _rows"]
"""Indices into a batch of μ."""

Coordinates: TypeAlias = Float64[ndarray, " _points"]
"""Values along one axis, in space or in time."""
