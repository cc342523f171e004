"""The eigenmodes of M u_t + K u = f, where M and K are symmetric and do not change in time."""

import math
from typing import NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from ...spaces import ElementSystem, WeakTerms
from ...support import Rows

MOST_MODES = 96
"""Beyond it the eigenproblem costs about as much as the steps, and BLAS starts threads for it."""
_EPSILON = float(np.finfo(float).eps)
_MOST_DECADES = 2  # Between matrices that share their vectors. Their rounding scales with them.

Matrices: TypeAlias = Float64[ndarray, "mu mode mode"]
Eigenpairs: TypeAlias = tuple[Float64[ndarray, "mu mode"], Matrices]


class Modes(NamedTuple):
    """u = y @ shapes + f[imposed] @ lift, where y_t + rates · y = f @ forcing.

    The amplitudes y stay continuous where an imposed value jumps.
    """

    rates: Float64[ndarray, "mu mode"]
    entering: Float64[ndarray, "mu unknown mode"]
    """From u to the amplitudes."""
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
            for term, trial, is_rate, *_ in terms.fixed_entries
        )
    )


def _solve_each(mass: Matrices, stiffness: Matrices, until: float) -> Eigenpairs | None:
    """M v = θ (K + M / until) v. The slow modes have the largest θ, so rounding spares them."""
    # LAPACK's own driver for this starts threads even for tiny matrices. On a busy machine it
    # then takes a hundred times as long.
    from scipy.linalg.lapack import dpotrf, dsyev, dtrtri

    shifted = stiffness + mass / until
    times, vectors = np.empty(mass.shape[:2]), np.empty(mass.shape)
    for row in range(len(mass)):
        root, failure = dpotrf(shifted[row])
        if failure:
            return None
        inverse = dtrtri(root)[0]
        times[row], rotation, failure = dsyev(inverse.T.dot(mass[row]).dot(inverse))
        if failure or not times[row, 0] > -1e3 * _EPSILON * times[row, -1]:
            return None
        vectors[row] = inverse.dot(rotation)
    return times, vectors


def _multiples(matrices: Matrices) -> Float64[ndarray, "mu 1"] | None:
    """Of the first matrix, if each is one but for rounding."""
    diagonals = matrices.diagonal(axis1=1, axis2=2)
    factors = diagonals.sum(axis=1, keepdims=True) / diagonals[0].sum()
    if not (abs(np.log10(factors)) < _MOST_DECADES).all():
        return None
    rounding = 32 * _EPSILON * np.sqrt(abs(np.outer(diagonals[0], diagonals[0])))
    return factors if (abs(matrices / factors[..., None] - matrices[0]) <= rounding).all() else None


def _solve_all(mass: Matrices, stiffness: Matrices, until: float) -> Eigenpairs | None:
    """In one material, μ mostly just scales the matrices, and then all share their vectors."""
    if len(mass) == 1 or (b := _multiples(stiffness)) is None or (a := _multiples(mass)) is None:
        return _solve_each(mass, stiffness, until)
    if (first := _solve_each(mass[:1], stiffness[:1], until)) is None:
        return None
    times, vectors = first
    norms = b + (a - b) * times / until
    return (a * times / norms, vectors / np.sqrt(norms)[:, None]) if norms.min() > 0 else None


def modes_of_system(system: ElementSystem, until: float) -> Modes | None:
    """As `find_modes`."""
    assembly = system.assembly
    stiffness, mass = (own.take(assembly.dense_places, axis=1) for own in system.fixed_matrices)
    sign = assembly.terms.weak.signs[0]
    return find_modes(stiffness, mass, assembly.free, assembly.imposed, sign, until)


def find_modes(
    stiffness: Float64[ndarray, "mu unknown unknown"],
    mass: Float64[ndarray, "mu unknown unknown"],
    free: Rows,
    imposed: Rows,
    sign: float,
    until: float,
) -> Modes | None:
    """None if a mass is negative, or if a mode grows more than e-fold by that time.

    The matrices have the `free` unknowns first, and `sign` makes the mass positive.
    """
    count, size, stiffness, mass = len(free), mass.shape[1], sign * stiffness, sign * mass
    if not math.isfinite(stiffness.sum() + mass.sum()):
        return None
    if (found := _solve_all(mass[:, :count, :count], stiffness[:, :count, :count], until)) is None:
        return None
    times, vectors = found
    # A mode that is faster than rounding can tell follows its load at once, whatever its rate.
    inverses = 1 / np.maximum(times, _EPSILON * times[:, -1:])
    rates, weights = inverses - 1 / until, vectors * inverses[:, None]
    shapes, forcing, entering = np.zeros((3, len(mass), count, size))
    shapes[..., free], forcing[..., free] = vectors.mT, sign * weights.mT
    lift = np.zeros((len(mass), len(imposed), size))
    if len(imposed):
        gains = sign / stiffness.diagonal(axis1=1, axis2=2)[:, count:, None]
        by_mass, by_stiffness = (
            gains * (own[:, :count, count:].mT @ weights) for own in (mass, stiffness)
        )
        forcing[..., imposed] = (rates[:, None] * by_mass - by_stiffness).mT
        lift -= by_mass @ shapes
        lift[:, np.arange(len(imposed)), imposed] = gains[..., 0]
    entering[..., np.concatenate([free, imposed])] = weights.mT @ mass[:, :count]
    return Modes(rates, entering.mT, shapes, forcing.mT, lift)
