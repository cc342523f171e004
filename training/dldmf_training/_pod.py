"""A reduced basis from runs, by proper orthogonal decomposition, and the runs in that basis."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Float32, Float64
from numpy import ndarray
from scipy.optimize import nnls

from dldmf_model import Spec
from dldmf_model.spaces import ReducedBasis, basis_on, matmul_rows, norm_weights
from dldmf_model.support import Doubles, MuBatch

from ._solutions import CONVERGED, Solutions
from ._svd import principal_directions

_LEAST_AMPLITUDE, _SMALL_AMPLITUDE = 0.02, 0.25  # Of the mean size.
_MOST_SNAPSHOTS = 12_000
_MOST_VALUES = 6e7  # Of the snapshots that the basis is taken from.
_TRUNCATION = 1e-5
_FEWEST_MODES, _MOST_MODES = 4, 96
_RMS_FOR_A_SPAN = 3.0  # The RMS error is usually so much smaller than the largest.
_DEEPEST_DIP = 0.3
_LEAST_SPAN = 0.03  # Of the typical size.


@dataclass(frozen=True)
class Snapshots:
    """Runs on the nodes, or their coefficients. A flux has one value, or one coefficient."""

    mu: MuBatch
    t: Float64[ndarray, "mu time"]
    values: Float32[ndarray, "mu time channel _point"]
    weights: Float32[ndarray, "mu time channel"]
    """One over the size that an error counts against, or 0 where the solver failed."""

    @classmethod
    def of(cls, solutions: Solutions) -> "Snapshots":
        weights, values = [], []
        for output, result in solutions.results.items():
            magnitude = 0 if output.is_flux else solutions.floors.magnitude[output.field]
            own = loss_weights(
                result.span[:, None], _without_dips(solutions.rms(output)), magnitude
            )
            is_good = (result.rms_error <= CONVERGED) & np.isfinite(result.value).all(axis=2)
            weights.append(np.where(is_good, own, 0))
            values.append(np.where(is_good[..., None], result.value, 0))
        t = np.tile(solutions.t, (len(solutions.mu), 1))
        stacked = np.stack(np.broadcast_arrays(*values), axis=2)
        return cls(solutions.mu, t, stacked, np.stack(weights, axis=2, dtype=np.float32))

    @classmethod
    def join(cls, parts: Sequence["Snapshots"]) -> "Snapshots":
        return cls(
            *(np.concatenate([getattr(p, name) for p in parts]) for name in cls.__annotations__)
        )

    @property
    def has_failed(self) -> Bool[ndarray, " mu"]:
        """Whether the solver failed for more than a tenth of the times."""
        return (self.weights == 0).any(axis=2).mean(axis=1) > 0.1

    def projected(self, basis: ReducedBasis) -> "Snapshots":
        dual = (basis.functions * norm_weights(basis.domain, basis.nodes)).T
        return replace(self, values=matmul_rows(self.values.astype(float), dual).astype(np.float32))

    def truncation(self, basis: ReducedBasis) -> Float64[ndarray, " mu"]:
        """What the basis misses of each run, in the loss's own norm."""
        lost = self.values - matmul_rows(self.projected(basis).values, basis.functions)
        squares = (
            lost**2 @ norm_weights(basis.domain, basis.nodes) * self.weights.astype(float) ** 2
        )
        return np.sqrt(squares.sum(axis=2).mean(axis=1))


def _without_dips(rms: Float64[ndarray, "mu time"]) -> Float64[ndarray, "mu time"]:
    """A wave passes through zero for an instant, which must not outweigh all other times."""
    before, after = np.fmax.accumulate(rms, axis=1), np.fmax.accumulate(rms[:, ::-1], axis=1)
    return np.maximum(rms, _DEEPEST_DIP * np.minimum(before, after[:, ::-1]))


def loss_weights(span: Doubles, rms: Doubles, magnitude: Doubles | float) -> Doubles:
    """One over the size that an error counts against."""
    return 1 / np.minimum(np.maximum(span, _LEAST_SPAN * magnitude), _RMS_FOR_A_SPAN * rms)


def reduced_basis(
    spec: Spec, nodes: Doubles, runs: Sequence[Snapshots], modes: int
) -> ReducedBasis:
    """With so many modes, or with 0 as few as hold the runs. They are orthonormal in the norm."""
    root, fields = np.sqrt(norm_weights(spec.domain, nodes)), len(spec.outputs)
    total, rng = sum(part.weights[..., :fields].size for part in runs), np.random.default_rng(0)
    rows = []
    for part in runs:
        weights = part.weights[..., :fields]
        is_chosen = rng.random(weights.shape) * total < min(
            _MOST_SNAPSHOTS, _MOST_VALUES / len(nodes)
        )
        rows.append(
            part.values[:, :, :fields][is_chosen] * weights[is_chosen][:, None].astype(float) * root
        )
    snapshots = np.concatenate(rows)
    snapshots -= np.outer(snapshots @ root, root)  # The constant is the first function.
    energies, vectors = principal_directions(snapshots, modes or _MOST_MODES)
    left = np.sqrt(energies.clip(min=0).cumsum())
    modes = modes or int(np.clip(1 + (left > _TRUNCATION).sum(), _FEWEST_MODES, _MOST_MODES))
    # Where the runs need fewer modes, QR keeps the spare ones apart from the constant.
    functions = np.linalg.qr(np.c_[root, vectors[:, :-modes:-1]])[0].T / root
    functions[0] = 1
    unscaled = basis_on(
        spec.domain, nodes, functions.astype(np.float32), *np.zeros((2, 1, len(functions)))
    )

    coefficients = Snapshots.join([part.projected(unscaled) for part in runs])
    counts = (coefficients.weights > 0)[..., None]
    # The small solutions count most, so that none is a difference of two large numbers.
    squares = coefficients.weights[..., None].astype(float) ** 2
    mean = (coefficients.values * squares).sum(axis=(0, 1)) / squares.sum(axis=(0, 1)).clip(
        min=1e-300
    )
    deviation = coefficients.values.std(axis=(0, 1), where=counts, dtype=float)
    mean[fields:, 1:] = deviation[fields:, 1:] = 0
    # The root evens out how fast the large and the small modes are learned.
    spread = np.sqrt(deviation * deviation.max(axis=1, keepdims=True))
    return replace(
        unscaled,
        mean=np.nan_to_num(mean).astype(np.float32),
        spread=np.nan_to_num(spread).astype(np.float32),
    )


def fit_amplitude(spec: Spec, runs: Snapshots, basis: ReducedBasis) -> tuple[float, ...]:
    """`Scales.amplitude`, from runs in the basis. It is empty if their sizes hardly differ."""
    is_good, fields = ~runs.has_failed, len(spec.fields)
    changes = (runs.values[is_good] - basis.mean)[:, :, :fields] / (
        basis.spread[:fields].max(axis=1, keepdims=True) + 1e-30
    )
    sizes = np.sqrt((changes.astype(float) ** 2).sum(axis=(2, 3)).mean(axis=1))
    sizes = np.maximum(sizes / sizes.mean(), _LEAST_AMPLITUDE)
    if not np.quantile(sizes, 0.1) < _SMALL_AMPLITUDE:
        return ()
    low, high = np.transpose([parameter.range for parameter in spec.parameters.values()])
    # No factor is negative, so it never passes through zero.
    columns = np.c_[runs.mu[is_good] / np.maximum(-low, high) * (low >= 0), np.ones(len(sizes))]
    factors = nnls(columns / sizes[:, None], np.ones(len(sizes)))[0]
    factors[-1] = max(factors[-1], _LEAST_AMPLITUDE)
    return tuple((factors / (columns @ factors).mean()).tolist())
