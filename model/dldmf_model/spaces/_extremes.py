"""The largest value of a smooth field over the domain, from its values on a fine grid."""

import numpy as np
from jaxtyping import Float, Float64
from numpy import ndarray

from ..support import Array, Doubles, chunks
from ._basis import Basis

_OFFSETS = np.arange(-2, 3)
_PARTS_OF_A_CELL = 16
# From five values in a row to the quartic through them, within one cell of the middle one.
_TO_PARTS = np.vander(np.linspace(-1, 1, 2 * _PARTS_OF_A_CELL + 1), 5) @ np.linalg.inv(
    np.vander(_OFFSETS)
)
_SECOND, _FOURTH = np.array([0, 1, -2, 1, 0]), np.array([1, -4, 6, -4, 1])
_MOST_PEAKS = 8
_NEGLIGIBLE = 0.1  # Of the field's own error.
_VALUES_AT_ONCE = 2**17


def largest(
    basis: Basis, values: Float[ndarray, "output case *point"], error: Float64[ndarray, " case"]
) -> tuple[Float[ndarray, "output case"], Float64[ndarray, "output case"]]:
    """Each output's value [output, case] where the first is largest, and its sampling error.

    `values` is [output, case, *point] on the basis's search axes, and `error` [case] is the first
    output's own. The highest sample's surroundings are interpolated, and then those of any other
    sample that a higher peak could lie beside.
    """
    found, added = np.empty(values.shape[:2], values.dtype), np.empty(values.shape[:2])
    for part in chunks(values.shape[1], _VALUES_AT_ONCE // values[0, 0].size):
        found[:, part], added[:, part] = _search(basis, values[:, part], error[part])
    return found, added


def _search(
    basis: Basis, values: Float[ndarray, "output case *point"], error: Float64[ndarray, " case"]
) -> tuple[Float64[ndarray, "output case"], Float64[ndarray, "output case"]]:
    u, sides = values[0], values.shape[2:]
    # Within half a cell, a parabola rises by at most an eighth of its second difference.
    ceiling = u.copy()
    for axis, count in enumerate(sides, 1):
        padded = u.take(basis.neighbours(np.arange(-1, count + 1), count), axis)
        ceiling += abs(np.diff(padded, 2, axis)) / 6

    found, added = np.full(values.shape[:2], -np.inf), np.zeros(values.shape[:2])
    cases, unsearched = np.arange(len(u)), np.zeros(len(u))
    flat = ceiling.reshape(len(u), -1)
    best = flat.argmax(axis=1)
    for _ in range(_MOST_PEAKS):
        centre = np.unravel_index(best, sides)
        around = [
            basis.neighbours(i[:, None] + _OFFSETS, n) for i, n in zip(centre, sides, strict=True)
        ]
        peak, sampling = _interpolate(values[:, *_mesh(cases, around)])
        is_higher = ~(peak[0] <= found[0, cases])
        found[:, cases[is_higher]] = peak[:, is_higher]
        added[:, cases] = np.maximum(added[:, cases], sampling)
        ceiling[_mesh(cases, [index[:, 1:4] for index in around])] = -np.inf
        best = (flat if len(cases) == len(flat) else flat[cases]).argmax(axis=1)
        unsearched[cases] = flat[cases, best] - found[0, cases]
        is_open = unsearched[cases] > _NEGLIGIBLE * error[cases]
        if not len(cases := cases[is_open]):
            break
        best = best[is_open]
    added[0] = np.maximum(added[0], unsearched)
    return found, added


def _mesh(cases: Array, around: list[Array]) -> tuple[Array, ...]:
    if len(around) == 1:
        return cases[:, None], around[0]
    return cases[:, None, None], around[0][:, :, None], around[1][:, None]


def _interpolate(patch: Array) -> tuple[Doubles, Doubles]:
    """As `largest`, within one cell of the middle of each patch [output, case, 5(, 5)]."""
    fine, error = patch, np.zeros(patch.shape[:2])
    for axis in range(2, patch.ndim):
        fine = np.moveaxis(fine, 2, -1) @ _TO_PARTS.T
        line = patch if patch.ndim == 3 else patch.take(2, 5 - axis)
        error += abs(line @ _SECOND) / (8 * _PARTS_OF_A_CELL**2) + abs(line @ _FOURTH) / 32
        error[1:] += abs(line[1:, :, 3] - line[1:, :, 1]) / (4 * _PARTS_OF_A_CELL)
    fine = fine.reshape(*fine.shape[:2], -1)
    return fine[:, np.arange(fine.shape[1]), fine[0].argmax(axis=1)], error


def spread_among_candidates(
    values: Float[ndarray, "output case *point"],
    found: Float[ndarray, "output case"],
    error: Float64[ndarray, " case"],
) -> Float[ndarray, "derivative case"]:
    """[output − 1, case]: how far the others differ wherever the first could be the largest."""
    flat = values.reshape(*values.shape[:2], -1)
    if len(flat) == 1:
        return np.zeros((0, flat.shape[1]))
    could_win = flat[0] >= (found[0] - 2 * error)[:, None]
    return (abs(flat[1:] - found[1:, :, None]) * could_win).max(axis=-1)
