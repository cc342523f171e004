"""The sparse linear algebra of finite elements: values at points, and matrices to solve with."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, Protocol, TypeAlias

import numpy as np
from jaxtyping import Float, Float64, Inexact, Int
from numpy import ndarray

from ...support import Array

_MOST_DENSE_ENTRIES = 2**13  # Below this a dense product is quicker than a sparse one's overhead.


class PointOperator:
    """The matrix B [point, size] whose row for each point has `weights` at the `columns`."""

    def __init__(
        self,
        columns: Int[ndarray, "point entry"],
        weights: Float64[ndarray, "point entry"],
        size: int,
    ) -> None:
        (count, width), self._size = columns.shape, size
        self._is_dense = count * size <= _MOST_DENSE_ENTRIES
        if self._is_dense:
            places = columns + size * np.arange(count)[:, None]
            flat = np.bincount(places.ravel(), weights.ravel(), count * size)
            self._matrix: Any = flat.reshape(count, size)
        else:
            from scipy.sparse import csr_array

            starts = np.arange(0, count * width + 1, width)
            self._matrix = csr_array((weights.ravel(), columns.ravel(), starts), (count, size))
        self._transposed = self._matrix.T

    def gather(self, x: Float[ndarray, "*batch size"]) -> Float64[ndarray, "*batch point"]:
        """B x"""
        return self._times(x, self._matrix, self._transposed)

    def scatter(self, y: Float[ndarray, "*batch point"]) -> Float64[ndarray, "*batch size"]:
        """Bᵀ y"""
        return self._times(y, self._transposed, self._matrix)

    def _times(self, x: Array, matrix: Any, transposed: Any) -> Array:
        flat = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
        found = (
            flat.dot(transposed) if self._is_dense else np.ascontiguousarray((matrix @ flat.T).T)
        )
        return found.reshape(*x.shape[:-1], matrix.shape[0])


Solve: TypeAlias = Callable[[Array], Array]
"""From right-hand sides [..., unknown], one for each matrix, to the solutions."""


class Pattern(Protocol):
    """Where a matrix's entries are kept in a flat array of `size` numbers."""

    size: int

    def places(self, rows: Array, columns: Array) -> Array: ...

    def factor(self, matrices: Inexact[ndarray, "*batch entry"]) -> Solve:
        """It may overwrite the matrices. One that is singular gives huge numbers, or NaN."""


class BandPattern:
    """LAPACK's band storage. A batch is factored in one call, as one block-diagonal matrix."""

    def __init__(self, unknowns: int, width: int) -> None:
        self._width, self._rows = width, 3 * width + 1
        self.size = unknowns * self._rows

    def places(self, rows: Array, columns: Array) -> Array:
        return columns * self._rows + (2 * self._width + rows - columns)

    def places_or_zero(self, rows: Array, columns: Array) -> Array:
        """An entry outside the band gets the first place, which only a factorization fills."""
        return self.places(rows, columns) * (abs(rows - columns) <= self._width)

    def factor(self, matrices: Inexact[ndarray, "*batch entry"]) -> Solve:
        width, (factor, substitute) = self._width, _band_routines(matrices.dtype.char)
        # One matrix's NaN would reach the others, as 0 × NaN.
        is_broken = None
        if not math.isfinite(abs(matrices.sum())):
            is_broken = ~np.isfinite(matrices).all(axis=-1)
            matrices[is_broken] = 0
        lu, pivots, singular = factor(
            matrices.reshape(-1, self._rows).T, width, width, overwrite_ab=True
        )
        if singular:
            is_zero = lu[2 * width] == 0
            lu[2 * width, is_zero] = 1
            is_broken = is_zero.reshape(*matrices.shape[:-1], -1).any(axis=-1)

        def solve(right: Array) -> Array:
            is_lost = is_broken
            if is_lost is not None or not abs(right.sum()) < 1e200:
                is_lost = ~(abs(right) < 1e200).all(axis=-1) | (
                    False if is_lost is None else is_lost
                )
                right = np.where(is_lost[..., None], 0, right)
            found = substitute(lu, width, width, right.reshape(-1, 1), pivots)[0].reshape(
                right.shape
            )
            if is_lost is not None:
                found[is_lost] = np.nan
            return found

        return solve


@cache
def _band_routines(precision: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    from scipy.linalg import get_lapack_funcs

    factor, substitute = get_lapack_funcs(("gbtrf", "gbtrs"), dtype=np.dtype(precision))
    return factor, substitute


class SparsePattern:
    """Compressed columns, for SuperLU. `cells` has the unknowns that each cell couples."""

    def __init__(self, unknowns: int, cells: Int[ndarray, "cell unknown"]) -> None:
        self._unknowns = unknowns
        self._keys = np.unique(cells[:, :, None] * unknowns + cells[:, None])
        self.size = len(self._keys)

    def places(self, rows: Array, columns: Array) -> Array:
        return self._keys.searchsorted(columns * self._unknowns + rows)

    def factor(self, matrices: Inexact[ndarray, "*batch entry"]) -> Solve:
        from scipy.sparse import csc_array
        from scipy.sparse.linalg import splu

        count, solves = self._unknowns, list[Solve]()
        layout = (self._keys % count, self._keys.searchsorted(count * np.arange(count + 1)))
        for entries in matrices.reshape(-1, self.size):
            try:
                solves.append(splu(csc_array((entries, *layout)), "MMD_AT_PLUS_A").solve)
            except RuntimeError:  # It is singular.
                solves.append(lambda right: np.nan * right)
        return lambda right: np.reshape(
            [solve(own) for solve, own in zip(solves, right.reshape(-1, count), strict=True)],
            right.shape,
        )


def pattern_for(unknowns: int, cells: Int[ndarray, "cell unknown"]) -> Pattern:
    """A band, if it holds little more than the cells' own entries, as on a line."""
    width = int((cells.max(axis=1) - cells.min(axis=1)).max())
    return (
        BandPattern(unknowns, width)
        if width <= 2 * cells.shape[1]
        else SparsePattern(unknowns, cells)
    )
