"""What a network's coefficients mean, on a spectral basis and on a reduced one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from jaxtyping import Float, Float32
from numpy import ndarray

from ..problem import Output, Reduction, Spec, learned_outputs
from ..spaces import Basis, DomainReducer, NodeReducer, ReducedBasis, initial_spectrum
from ..support import Array, MuBatch, Singles, chunks
from ._derived import derive

_INITIAL_ROWS_AT_ONCE = 32


class Readout(ABC):
    channels: Mapping[Output, int]
    """The outputs that the network gives itself, each with its index."""
    fixed_initial: Float32[ndarray, "1 channel size"] | None
    """The `initial`, if it is the same for every μ."""
    derive: Callable[..., Singles]
    """Gives any other output, as the function of that name does."""

    @abstractmethod
    def initial(self, mu: MuBatch, dtype: type) -> Float[ndarray, "mu channel size"]:
        """The coefficients that the network gives the change from."""

    @abstractmethod
    def can_reduce(self, output: Output) -> bool:
        """Whether it can give an output that has a reduction."""

    @abstractmethod
    def reducer(self, reduction: Reduction) -> DomainReducer | NodeReducer: ...


class _Spectral(Readout):
    def __init__(self, spec: Spec, basis: Basis) -> None:
        self._spec, self._basis, self.derive = spec, basis, partial(derive, spec, basis)
        self.channels = {Output(field): field for field in range(len(spec.fields))}
        any_mu = np.zeros((1, len(spec.parameters)))
        self.fixed_initial = self.initial(any_mu, np.float32) if spec.has_fixed_start else None

    def initial(self, mu: MuBatch, dtype: type) -> Float[ndarray, "mu channel size"]:
        initial: Array = np.empty((len(mu), len(self.channels), self._basis.size), dtype)
        with np.errstate(all="ignore"):  # The answer is checked for non-finite values.
            for rows in chunks(len(mu), _INITIAL_ROWS_AT_ONCE):
                spectrum = initial_spectrum(self._spec, self._basis, mu[rows])
                initial[rows] = self._basis.to_coefficients(spectrum)
        return initial

    def can_reduce(self, output: Output) -> bool:
        return not (output.is_flux or (output.reduction and output.reduction.over))

    def reducer(self, reduction: Reduction) -> DomainReducer:
        return DomainReducer(self._basis, reduction)


class _Reduced(Readout):
    def __init__(self, spec: Spec, basis: ReducedBasis) -> None:
        self._basis, self.fixed_initial = basis, basis.mean[None].astype(np.float32)
        self.channels = {output: index for index, output in enumerate(learned_outputs(spec))}

    def initial(self, mu: MuBatch, dtype: type) -> Float[ndarray, "mu channel size"]:
        return self._basis.mean[None].repeat(len(mu), axis=0).astype(dtype)

    def can_reduce(self, output: Output) -> bool:
        return output._replace(along=None).as_learned in self.channels

    def reducer(self, reduction: Reduction) -> NodeReducer:
        return self._basis.reducer(reduction)


def readout_for(spec: Spec, basis: Basis | ReducedBasis) -> Readout:
    return _Spectral(spec, basis) if isinstance(basis, Basis) else _Reduced(spec, basis)
