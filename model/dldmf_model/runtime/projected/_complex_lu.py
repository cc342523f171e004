"""Small complex systems, with real and imaginary parts apart so that the loops use vectors.

numba offers no LAPACK call that keeps a factorization.
"""

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from ...support import Doubles, Rows
from ._compiled import compiled


@compiled
def factor_complex(matrix: Float64[ndarray, "2 size size"], order: Rows) -> None:
    """LU with row exchanges, in place. The diagonal gets the pivots' reciprocals."""
    real, imaginary, size = matrix[0], matrix[1], len(order)
    for k in range(size):
        best, largest = k, 0.0
        for i in range(k, size):
            own = abs(real[i, k]) + abs(imaginary[i, k])
            if own > largest:
                best, largest = i, own
        order[k] = best
        for j in range(size if best > k else 0):
            real[k, j], real[best, j] = real[best, j], real[k, j]
            imaginary[k, j], imaginary[best, j] = imaginary[best, j], imaginary[k, j]
        square = real[k, k] ** 2 + imaginary[k, k] ** 2
        real[k, k], imaginary[k, k] = real[k, k] / square, -imaginary[k, k] / square
        for i in range(k + 1, size):
            a = real[i, k] * real[k, k] - imaginary[i, k] * imaginary[k, k]
            b = real[i, k] * imaginary[k, k] + imaginary[i, k] * real[k, k]
            real[i, k], imaginary[i, k] = a, b
            for j in range(np.uintp(k + 1), np.uintp(size)):
                c, d = real[k, j], imaginary[k, j]
                real[i, j] -= a * c - b * d
                imaginary[i, j] -= a * d + b * c


@compiled
def solve_complex(
    factors: Float64[ndarray, "2 size size"], order: Rows, right: Float64[ndarray, "2 size"]
) -> None:
    """In place."""
    size = len(order)
    for i in range(size):
        for part in range(2):
            right[part, i], right[part, order[i]] = right[part, order[i]], right[part, i]
        right[0, i], right[1, i] = _less_the_others(factors, right, i, 0, i)
    for i in range(size - 1, -1, -1):
        a, b = _less_the_others(factors, right, i, i + 1, size)
        right[0, i] = a * factors[0, i, i] - b * factors[1, i, i]
        right[1, i] = a * factors[1, i, i] + b * factors[0, i, i]


@compiled
def _less_the_others(
    factors: Doubles, right: Doubles, row: int, first: int, stop: int
) -> tuple[float, float]:
    a, b = right[0, row], right[1, row]
    for j in range(np.uintp(first), np.uintp(stop)):
        a -= factors[0, row, j] * right[0, j] - factors[1, row, j] * right[1, j]
        b -= factors[0, row, j] * right[1, j] + factors[1, row, j] * right[0, j]
    return a, b
