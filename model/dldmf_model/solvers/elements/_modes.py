"""The eigenmodes of M u_t + K u = f, where M and K are symmetric and do not change in time."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from ...spaces import ElementSystem, WeakTerms

MOST_MODES = 150
"""Beyond it the eigenproblem costs more than the steps."""
_EPSILON = float(np.finfo(float).eps)


class Modes(NamedTuple):
    """From rest, u = y @ shapes + f[imposed] @ lift, where y_t + rates · y = f @ forcing.

    The amplitudes y stay continuous where an imposed value jumps.
    """

    rates: Float64[ndarray, "mu mode"]
    shapes: Float64[ndarray, "mu mode unknown"]
    forcing: Float64[ndarray, "mu unknown mode"]
    lift: Float64[ndarray, "mu imposed unknown"]


def has_modes(terms: WeakTerms) -> bool:
    """Whether it is one linear field on a line, with no flow and no coefficient that varies in t.

    A flow makes the modes so far from orthogonal that their sum is mostly rounding.
    """
    spec = terms.spec
    return (
        not spec.is_steady
        and len(spec.axes) == len(terms.weak.unknowns) == 1
        and terms.is_linear
        and terms.weak.is_parabolic
        and not terms.varying_entries
        and all(
            trial.order == terms.terms[term].test.order and not (is_rate and trial.side)
            for term, trial, is_rate, _ in terms.fixed_entries
        )
    )


def find_modes(system: ElementSystem, until: float) -> Modes | None:
    """None if a mass is negative, or if a mode grows more than e-fold by that time.

    It solves M v = θ (K + M / until) v. The slow modes then have the largest θ, so that rounding
    spares them, however stiff a layer is.
    """
    from scipy.linalg.lapack import dsygvd

    assembly = system.assembly
    free, imposed = assembly.free, assembly.imposed
    count, sign = len(free), assembly.terms.weak.signs[0]
    stiffness, mass = (sign * own[:, assembly.dense_places] for own in system.fixed_matrices)
    shifted = stiffness + mass / until
    if not np.isfinite(shifted.sum()):
        return None
    times, vectors = np.empty((len(mass), count)), np.empty((len(mass), count, count))
    for row in range(len(mass)):
        times[row], vectors[row], failure = dsygvd(
            mass[row, :count, :count], shifted[row, :count, :count]
        )
        if failure or not times[row, 0] > -1e3 * _EPSILON * times[row, -1]:
            return None
    # A mode that is faster than rounding can tell follows its load at once, whatever its rate.
    inverses = 1 / np.maximum(times, _EPSILON * times[:, -1:])
    rates, weights = inverses - 1 / until, vectors * inverses[:, None]
    shapes, forcing = np.zeros((2, len(mass), count, assembly.size))
    shapes[..., free], forcing[..., free] = vectors.mT, sign * weights.mT
    lift = np.zeros((len(mass), len(imposed), assembly.size))
    if len(imposed):
        gains = sign / stiffness.diagonal(axis1=1, axis2=2)[:, count:, None]
        by_mass, by_stiffness = (
            gains * (own[:, :count, count:].mT @ weights) for own in (mass, stiffness)
        )
        forcing[..., imposed] = (rates[:, None] * by_mass - by_stiffness).mT
        lift -= by_mass @ shapes
        lift[:, np.arange(len(imposed)), imposed] = gains[..., 0]
    return Modes(rates, shapes, forcing.mT, lift)
