"""Fields that are coupled through their second or higher derivatives, as in Schrödinger's equation.

Such terms are as stiff as diffusion. In the eigenvectors of each mode's matrix they are diagonal
too, and so an exponential step takes them exactly.
"""

from functools import lru_cache

import numpy as np
from jaxtyping import Float64, Inexact
from numpy import ndarray

from ..problem import Equation, Expression, Order, Spec, evaluate
from ._spectral_system import Spectra, SpectralSystem

_WORST_CONDITION = 1e6


@lru_cache(32)
def cross_terms(spec: Spec) -> list[tuple[int, int, Order, Expression]]:
    """Each linear term in another field: the equation, that field, the order and the factor.

    There are none unless one is of second order or more.
    """
    known = [
        (name, *spec.derivatives[name])
        for name in spec.derivatives
        if spec.derivatives[name][0] in spec.fields
    ]
    keys = {name: (spec.fields.index(field), *order) for name, field, order in known}
    found = [
        (index, field, tuple(order), factor)
        for index, equation in enumerate(spec.equations)
        for (field, *order), factor in Equation.split(
            equation.rest, keys, spec.parameters
        ).linear.items()
        if field != index
    ]
    return found if any(sum(order) >= 2 for _, _, order, _ in found) else []


class Eigenmodes:
    """A system as ds/dt = `linear` · s + `nonlinear`(s, t), with its `cross_terms` in `linear`."""

    def __init__(self, system: SpectralSystem) -> None:
        self._system, count = system, len(system.spec.fields)
        own = system.linear[:, 0].mT
        cross = np.zeros((*own.shape, count), complex)
        for index, field, order, factor in cross_terms(system.spec):
            term = evaluate(factor, system.parameters) * system.basis.derivative(order, system.mu)
            cross[:, :, index, field] += np.reshape(term, (-1, own.shape[1]))
        values, vectors = np.linalg.eig(np.nan_to_num(cross + own[..., None] * np.eye(count)))
        # A mode without enough eigenvectors, such as a wave's mean, keeps its terms explicit.
        sizes = abs(vectors).max(axis=-1, keepdims=True)
        is_kept = np.linalg.cond(vectors / sizes) < _WORST_CONDITION
        self._vectors = np.where(is_kept[..., None, None], vectors, np.eye(count))
        self._inverse, self._cross = np.linalg.inv(self._vectors), cross * is_kept[..., None, None]
        self.linear = np.where(is_kept[..., None], values, own).mT[:, None]

    def to_modes(self, state: Spectra) -> Spectra:
        return _times(self._inverse, state)

    def from_modes(self, modes: Spectra) -> Spectra:
        return _times(self._vectors, modes)

    def nonlinear(self, modes: Spectra, t: Float64[ndarray, "mu time"]) -> Spectra:
        state = self.from_modes(modes)
        return self.to_modes(self._system.nonlinear(state, t) - _times(self._cross, state))


def _times(matrices: Inexact[ndarray, "mu mode field field"], spectra: Spectra) -> Spectra:
    return np.einsum("mkij,mtjk->mtik", matrices, spectra)
