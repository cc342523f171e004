"""A data set's runs in their reduced basis, and the errors of a prediction against them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from jaxtyping import Float, Float32, Float64
from numpy import ndarray
from scipy.interpolate import make_interp_spline

from dldmf_model.network import Blueprint
from dldmf_model.problem import ERROR_FLOOR, DataSpec
from dldmf_model.runtime import Backend
from dldmf_model.spaces import ReducedBasis
from dldmf_model.support import Array, Coordinates, Doubles, MuBatch, Rows, chunks

from ._pod import Snapshots, loss_weights, reduced_basis

Predictor: TypeAlias = Callable[[MuBatch, Coordinates], Float64[ndarray, "mu time field size"]]
"""Gives the coefficients for some μ, all at the same times."""

MOST_TIMES = 400
_PROBES = 512
_VALUES_AT_ONCE = 2**22


def predictor_of(backend: Backend, basis: ReducedBasis) -> Predictor:
    """A network gives its coefficients if each point has one feature."""
    features = [backend.to_device(np.eye(basis.size, dtype=np.float32)[None])]

    def predict(mu: MuBatch, t: Coordinates) -> Doubles:
        found = np.empty((len(mu), len(t), *basis.mean.shape))
        for rows in chunks(len(mu), backend.largest_tile // len(t)):
            own = np.ascontiguousarray(mu[rows])
            mean = basis.mean[None].repeat(len(own), axis=0)
            for field in range(len(basis.mean)):
                found[rows, :, field] = backend.run(own, t[None].copy(), features, mean, field)[
                    :, 0
                ]
        return found

    return predict


@dataclass(frozen=True)
class DataRuns:
    """A run with fewer times than the longest repeats some, so that all have the same shape."""

    spec: DataSpec
    basis: ReducedBasis
    magnitude: Float64[ndarray, " field"]
    snapshots: Snapshots
    lost: Float32[ndarray, "mu time field 2"]
    """What the basis misses of each snapshot: the largest value, and the RMS."""

    @classmethod
    def reduce(cls, spec: DataSpec, blueprint: Blueprint) -> "DataRuns":
        assert spec.dataset is not None
        scales, runs = blueprint.scales, spec.dataset.runs
        magnitude = np.array(scales.magnitude)
        shift = (spec.dataset.shift - (scales.offset or 0)).astype(np.float32)[:, None]
        count = min(max(len(run.t) for run in runs), MOST_TIMES)
        parts, places = [], []
        for mu, run in zip(spec.outline.mu, runs, strict=True):
            picks = np.linspace(0, len(run.t) - 1, count).round().astype(int)
            kept, place = np.unique(picks, return_inverse=True)
            values = run.values if len(kept) == len(run.t) else run.values[kept]
            values = values + shift if shift.any() else values
            rms = np.sqrt(np.square(values).mean(axis=2, dtype=float))
            weights = _weights(np.ptp(run.values, axis=(0, 2)), rms, magnitude)
            # Each snapshot is a row of its own, since the runs have different numbers of them.
            rows = (np.tile(mu, (len(kept), 1)), run.t[kept, None])
            parts.append(Snapshots(*rows, values[:, None], weights[:, None]))
            places.append(place)
        basis = reduced_basis(spec, spec.domain.nodes, parts, blueprint.settings.modes)
        columns = []
        for part, place in zip(parts, places, strict=True):
            coefficients = part.projected(basis).values[:, 0]
            rest = coefficients.reshape(-1, basis.size) @ basis.functions
            rest = part.values[:, 0] - rest.reshape(part.values[:, 0].shape)
            lost = np.stack([abs(rest).max(axis=2), np.sqrt(np.square(rest).mean(axis=2))], axis=2)
            columns.append(
                [own[place] for own in (part.t[:, 0], coefficients, part.weights[:, 0], lost)]
            )
        t, values, weights, lost = map(np.array, zip(*columns, strict=True))
        return cls(spec, basis, magnitude, Snapshots(spec.outline.mu, t, values, weights), lost)

    def arrays(self) -> dict[str, Array]:
        return vars(self.snapshots) | {"lost": self.lost}

    @classmethod
    def of_arrays(
        cls, spec: DataSpec, blueprint: Blueprint, arrays: Mapping[str, Array]
    ) -> "DataRuns":
        assert blueprint.reduced_basis is not None
        snapshots = Snapshots(*(arrays[name] for name in Snapshots.__annotations__))
        magnitude = np.array(blueprint.scales.magnitude)
        return cls(spec, blueprint.reduced_basis, magnitude, snapshots, arrays["lost"])

    def own(self, row: int) -> tuple[Coordinates, Float64[ndarray, "time field size"]]:
        """A run's times without repeats, and its coefficients."""
        t, first = np.unique(self.snapshots.t[row], return_index=True)
        return t, self.snapshots.values[row, first].astype(float)

    def at(self, row: int, t: Coordinates, degree: int = 3) -> Float64[ndarray, "time field size"]:
        """A run between its own times."""
        return interpolated(*self.own(row), t, degree)

    @cached_property
    def shared_times(self) -> Coordinates | None:
        """The runs' times, if they have much the same. Then no run tests the times between."""
        t = np.unique(self.snapshots.t)
        t = t[np.diff(t, prepend=-np.inf) > 1e-6 * t]
        return t if len(t) <= 3 * self.snapshots.t.shape[1] else None

    def times_like_theirs(self, count: int) -> Coordinates:
        """From the start to the end, and dense where the runs' own times are."""
        coverage = self.spec.coverage
        t = np.quantile(
            self.snapshots.t.clip(coverage.start, coverage.end), np.linspace(0, 1, count)
        )
        return t[np.diff(t, prepend=-np.inf) > 1e-9 * t]

    @cached_property
    def _probes(self) -> Float32[ndarray, "size probe"]:
        """The functions at the nodes where mixtures of them peak, which stand for all nodes."""
        functions, rng = self.basis.functions, np.random.default_rng(0)
        if functions.shape[1] <= _PROBES:
            return functions
        spread = self.basis.spread.max(axis=0)
        sizes = (spread / spread.max()) ** rng.uniform(0, 2, (_PROBES, 1))
        mixtures = (rng.normal(size=sizes.shape) * sizes).astype(np.float32)
        parts = chunks(_PROBES, _VALUES_AT_ONCE // functions.shape[1])
        peaks = [(mixtures[part] @ functions).argmax(axis=1) for part in parts]
        chosen = dict.fromkeys(
            [*np.concatenate(peaks), *rng.permutation(functions.shape[1])[:_PROBES]]
        )
        return functions[:, list(chosen)[:_PROBES]].copy()

    def extremes(self, coefficients: Float[ndarray, "*batch size"]) -> tuple[Doubles, Doubles]:
        """The least and the largest value of each function."""
        flat = coefficients.reshape(-1, self.basis.size).astype(np.float32)
        found = np.empty((2, len(flat)))
        for part in chunks(len(flat), 256):
            values = flat[part] @ self._probes
            found[:, part] = values.min(axis=1), values.max(axis=1)
        least, largest = found.reshape(2, *coefficients.shape[:-1])
        return least, largest

    def sizes(self, coefficients: Float[ndarray, "*batch size"]) -> Float64[ndarray, "*batch 2"]:
        """The largest absolute value of each function, and its RMS."""
        least, largest = self.extremes(coefficients)
        return np.stack([np.maximum(-least, largest), np.linalg.norm(coefficients, axis=-1)], -1)

    def yardsticks(
        self, coefficients: Float[ndarray, "mu time field size"]
    ) -> Float64[ndarray, "mu time field 2"]:
        """What `sizes` of errors are relative to: the span, and the RMS at that time."""
        least, largest = self.extremes(coefficients)
        span = largest.max(axis=1, keepdims=True) - least.min(axis=1, keepdims=True)
        return np.stack(np.broadcast_arrays(span, np.linalg.norm(coefficients, axis=-1)), axis=-1)

    def floored(self, yardsticks: Doubles) -> Doubles:
        return np.maximum(yardsticks, ERROR_FLOOR * self.magnitude[:, None])

    @cached_property
    def own_yardsticks(self) -> Float64[ndarray, "mu time field 2"]:
        return self.floored(self.yardsticks(self.snapshots.values))

    def predicted(self, predict: Predictor, rows: Rows) -> Float64[ndarray, "mu time field size"]:
        """For these runs, at their own times."""
        runs = self.snapshots
        return np.concatenate([predict(runs.mu[row, None], runs.t[row]) for row in rows])

    def errors(
        self, predicted: Float[ndarray, "mu time field size"], rows: Rows
    ) -> Float64[ndarray, "mu time field 2"]:
        """Against the runs on their nodes, each relative to its yardstick."""
        inside, lost = self.sizes(predicted - self.snapshots.values[rows]), self.lost[rows]
        whole = [inside[..., 0] + lost[..., 0], np.hypot(inside[..., 1], lost[..., 1])]
        return np.stack(whole, axis=-1) / self.own_yardsticks[rows]

    def with_weights(self, mu: MuBatch, t: Coordinates, coefficients: Doubles) -> Snapshots:
        """Predictions, as runs to be trained on."""
        span, rms = np.moveaxis(self.yardsticks(coefficients), -1, 0)
        weights = _weights(span, rms, self.magnitude)
        return Snapshots(mu, np.tile(t, (len(mu), 1)), coefficients.astype(np.float32), weights)


def mean_errors(errors: Doubles, yardsticks: Doubles) -> Float64[ndarray, " mu"]:
    """Relative L2 over the nodes and the times, of the worst field."""
    rms = yardsticks[..., 1]
    return np.sqrt(np.square(errors[..., 1] * rms).sum(axis=1) / np.square(rms).sum(axis=1)).max(1)


def interpolated(t: Coordinates, values: Doubles, at: Coordinates, degree: int = 3) -> Doubles:
    """By a spline along the first axis, which for one time is a constant."""
    if len(t) == 1:
        return values.repeat(len(at), axis=0)
    return make_interp_spline(t, values, min(degree, len(t) - 1))(at)


def _weights(span: Doubles, rms: Doubles, magnitude: Doubles) -> Float32[ndarray, "*batch field"]:
    return loss_weights(span, np.maximum(rms, ERROR_FLOOR * magnitude), magnitude).astype(
        np.float32
    )
