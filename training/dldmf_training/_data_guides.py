"""Two ways to predict a run from the others, each with its errors on runs that it did not see."""

from abc import ABC, abstractmethod
from functools import cached_property, partial
from typing import ClassVar

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from dldmf_model.network import Network
from dldmf_model.problem import ERROR_FLOOR
from dldmf_model.runtime.cuda import TorchBackend
from dldmf_model.support import Coordinates, Doubles, MuBatch, Rows

from ._data_runs import DataRuns, Predictor, interpolated, mean_errors, predictor_of
from ._kriging import Kriging

_FEWEST_RUNS, _MOST_RUNS = 8, 400  # With more, a network has enough to go on.
_LEAST_COMPLETE = 0.8
_MOST_TIMES = 128
_FOLDS = 4


class Guide(ABC):
    """What the errors of the final network, which sees every run, are inferred from."""

    runs: DataRuns
    predict: Predictor
    rows: Rows
    """The runs that were held out."""
    errors: Float64[ndarray, "mu time field 2"]
    """For those, as `DataRuns.errors` gives them."""
    own_exposure: Float64[ndarray, " mu"]
    """Their `exposure`, without the runs that were held out."""

    quantile: ClassVar[float]
    margin: ClassVar[float]
    """Any μ may have this multiple of that quantile of the held-out errors, at equal exposure."""

    @abstractmethod
    def exposure(self, mu: MuBatch) -> Float64[ndarray, " mu"]:
        """Errors are taken to be in proportion to it. It grows with the distance from the runs."""

    @property
    def rivals(self) -> list[Predictor]:
        """Predictors that saw fewer runs. Their slopes show how well the runs fix a slope."""
        return [self.predict]

    @cached_property
    def mean_errors(self) -> Float64[ndarray, " mu"]:
        return mean_errors(self.errors, self.runs.own_yardsticks[self.rows])


class KrigingGuide(Guide):
    """Splines in time and kriging in μ. Every run that spans all times is left out in turn.

    With `splits_size`, each snapshot's shape and the log of its size are kriged, not their product.
    That suits fields that grow or decay by large factors.
    """

    # The kernels were tuned on the runs that are left out. On families with closed forms, that hid
    # errors of up to three times the largest seen, and the error model's fit adds the rest.
    quantile, margin = 1.0, 2.4

    @staticmethod
    def usable_rows(runs: DataRuns) -> Rows:
        """None, if kriging does not suit these runs."""
        coverage = runs.spec.coverage
        is_complete = coverage.reaching(coverage.start, coverage.end)
        suits = _FEWEST_RUNS <= is_complete.sum() <= _MOST_RUNS
        return np.flatnonzero(is_complete & suits & (is_complete.mean() >= _LEAST_COMPLETE))

    def __init__(self, runs: DataRuns, *, splits_size: bool) -> None:
        self.runs, self.rows, own = runs, self.usable_rows(runs), runs.snapshots
        self._unit, shared = runs.spec.coverage.box.unit, runs.shared_times
        self._t = runs.times_like_theirs(min(2 * own.t.shape[1], _MOST_TIMES))
        if shared is not None:
            self._t = shared[shared <= runs.spec.horizon * (1 + 1e-6)]
        values = np.array([runs.at(row, self._t) for row in self.rows])
        # Each time and field counts as it does in the loss, for the typical run.
        weights = runs.with_weights(own.mu[self.rows], self._t, values).weights
        sizes = np.ones((*weights.shape, 1))
        if splits_size:
            sizes = np.hypot(np.linalg.norm(values, axis=3), ERROR_FLOOR * runs.magnitude)[
                ..., None
            ]
        self._scale = np.exp(np.log(weights[..., None] * sizes).mean(axis=0))
        flat = np.concatenate([values / sizes, np.log(sizes)], axis=3) * self._scale
        flat = flat.reshape(len(values), -1)
        self._kriging = Kriging.fit(self._unit(own.mu[self.rows]), flat)
        self.predict = partial(self._predict, self._kriging)
        left_out, deviation = self._kriging.left_out()
        pairs = zip(left_out, own.t[self.rows], strict=True)
        predicted = np.concatenate([self._at(flat[None], t) for flat, t in pairs])
        self.errors = runs.errors(predicted, self.rows)
        # Right beside a run there is still the error of the basis and of the splines.
        self._least = np.median(deviation) / 2 + 1e-30
        self.own_exposure = np.hypot(deviation, self._least)

    def _at(self, flat: Doubles, t: Coordinates) -> Doubles:
        values = flat.reshape(len(flat), *self._scale.shape[:2], -1) / self._scale
        values = values[..., :-1] * np.exp(values[..., -1:])
        return np.tensordot(
            interpolated(self._t, np.eye(len(self._t)), t), values, (1, 1)
        ).swapaxes(0, 1)

    def _predict(self, kriging: Kriging, mu: MuBatch, t: Coordinates) -> Doubles:
        return self._at(kriging(self._unit(mu)), t)

    def exposure(self, mu: MuBatch) -> Float64[ndarray, " mu"]:
        return np.hypot(self._kriging.deviation(self._unit(mu)), self._least)

    @cached_property
    def rivals(self) -> list[Predictor]:
        """Each lacks an eighth of the runs."""
        order = np.random.default_rng(0).permutation(len(self.rows))
        folds = np.array_split(order, 2 * _FOLDS)[:_FOLDS]
        return [partial(self._predict, self._kriging.without(fold)) for fold in folds]


def best_kriging(runs: DataRuns) -> KrigingGuide:
    both = (KrigingGuide(runs, splits_size=splits) for splits in (False, True))
    return min(both, key=lambda guide: guide.mean_errors.mean())


class HoldOutGuide(Guide):
    """A network like the final one, which was trained without some `rows`.

    The final one starts from other weights, so the two disagree wherever the runs leave room.
    """

    quantile, margin = 0.5, 1.25  # The worst μ show in that disagreement.

    def __init__(self, runs: DataRuns, network: Network, rows: Rows) -> None:
        self.runs, self.network, self.rows = runs, network, rows
        self.predict = predictor_of(TorchBackend(network, "cpu"), runs.basis)
        self.errors = runs.errors(runs.predicted(self.predict, rows), rows)
        distances = runs.spec.coverage.distances(runs.snapshots.mu[rows])
        gaps = self._gaps(np.delete(distances, rows, axis=1))
        self._least = np.median(gaps)
        self.own_exposure = np.hypot(gaps, self._least)

    def _gaps(self, distances: Float64[ndarray, "mu run"]) -> Float64[ndarray, " mu"]:
        """The mean square distance to as many runs as it takes to surround a point."""
        nearest = np.sort(distances, axis=1)[:, : len(self.runs.spec.parameters) + 1]
        return np.square(nearest).mean(axis=1)

    def exposure(self, mu: MuBatch) -> Float64[ndarray, " mu"]:
        return np.hypot(self._gaps(self.runs.spec.coverage.distances(mu)), self._least)
