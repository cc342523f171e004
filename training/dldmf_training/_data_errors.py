"""Bounds on the errors of a network that was fitted to data, with no solver to compare it with.

A few runs that were held out cannot show how the error varies with μ. They only set its size, for a
given exposure. With what can be measured anywhere, that gives a bound at any μ.
"""

import math
from collections.abc import Iterable

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from dldmf_model.problem import Floors, Output, Region
from dldmf_model.support import Coordinates, Doubles, MuBatch

from ._data_bins import TimeBins, between_snapshots
from ._data_guides import Guide, KrigingGuide
from ._data_runs import Predictor

_FEWEST_HELD_OUT = 3
# The largest of n errors is exceeded once in n + 1, so it is multiplied by 1 + this / n.
_SMALL_SAMPLE_MARGIN = 8
_DISAGREEMENT = 1.5  # The error of a network, over its distance from its guide.
_LEAST_SLOPE_MARGIN = 1.5
_STEP, _TIME_STEP = 3e-3, 0.02  # Of a range, and of the gap between two snapshots.


def rests_on_splines(guide: Guide) -> bool:
    """Kriging is built on them. No run tests a network between frames that all runs share."""
    runs = guide.runs
    return not runs.spec.is_steady and (
        isinstance(guide, KrigingGuide) or runs.shared_times is not None
    )


class DataErrors:
    """Bounds on the errors of `predict`. Arrays end with [field, of the span or the RMS, bin]."""

    def __init__(self, guide: Guide, predict: Predictor, region: Region) -> None:
        self._guide, self._predict, self._region = guide, predict, region
        self._runs = runs = guide.runs
        self.bins = bins = TimeBins(runs, region.t_max)
        self._is_kriged, every = isinstance(guide, KrigingGuide), np.arange(len(runs.lost))

        ratios = bins.of_runs(guide.errors, guide.rows) / guide.own_exposure[:, None, None, None]
        counts = np.isfinite(ratios).sum(axis=0)
        margin = np.where(
            counts < _FEWEST_HELD_OUT, np.inf, 1 + _SMALL_SAMPLE_MARGIN / counts.clip(1)
        )
        usual = np.nanquantile(np.where(counts, ratios, 1), guide.quantile, axis=0)
        self._for_an_exposure = guide.margin * margin * (usual + 1e-30)

        self._in_time = np.zeros((len(every), *ratios.shape[1:]))
        if rests_on_splines(guide):
            self._in_time = between_snapshots(runs, bins, None if self._is_kriged else predict)
        # Kriging passes through the runs, so all that it misses of them is what the basis does.
        fitted = runs.snapshots.values if self._is_kriged else runs.predicted(predict, every)
        self.at_runs = bins.of_runs(runs.errors(fitted, every), every)

    def _near(self, mu: MuBatch, by_run: Doubles) -> Doubles:
        """The largest among the runs around each μ."""
        nearest = self._runs.spec.coverage.distances(mu).argsort(axis=1)[:, : mu.shape[1] + 1]
        return np.fmax.reduce(by_run[nearest], axis=1, initial=0)

    def _bound(self, mu: MuBatch, values: Doubles, yardsticks: Doubles) -> Doubles:
        bins, guide = self.bins, self._guide
        gap = self._for_an_exposure * guide.exposure(mu)[:, None, None, None]
        apart = bins.of_grid(self._runs.sizes(values - guide.predict(mu, bins.t)) / yardsticks)
        local = _DISAGREEMENT * apart + self._near(mu, self.at_runs)
        # The final network imitates the kriging, whereas it improves on the hold-out one.
        bound = np.hypot(gap, local) if self._is_kriged else np.maximum(gap, local)
        return bound + self._near(mu, self._in_time) * bins.is_between

    def values(self, mu: MuBatch) -> tuple[Doubles, Doubles]:
        """The errors and the spans, as `Samples` has them."""
        values = self._predict(mu, self.bins.t)
        yardsticks = self._runs.floored(self._runs.yardsticks(values))
        return _as_samples(self._bound(mu, values, yardsticks), yardsticks[:, 0, :, 0])

    def derivatives(self, mu: MuBatch, floors: Floors) -> tuple[Doubles, Doubles]:
        """The same. A slope's error is to its rivals' as a value's bound is to theirs."""
        runs, bins, spec, t = self._runs, self.bins, self._runs.spec, self.bins.t
        values = self._predict(mu, t)
        yardsticks = runs.floored(runs.yardsticks(values))

        def apart(mu: MuBatch, t: Coordinates, own: Doubles) -> list[Doubles]:
            return [own - rival(mu, t) for rival in self._guide.rivals]

        def worst(differences: Iterable[Doubles]) -> Doubles:
            return np.max([runs.sizes(own) for own in differences], axis=0)

        here = apart(mu, t, values)
        ratio = self._bound(mu, values, yardsticks) / bins.of_grid(worst(here) / yardsticks + 1e-12)
        margin = np.maximum(np.median(ratio, axis=0), _LEAST_SLOPE_MARGIN)
        errors, spans = [], []
        for name, moved, later, step in self._steps(mu):
            there = self._predict(moved, later)
            slope_sticks = runs.yardsticks((there - values) / step)
            for field in range(len(spec.fields)):
                output, own = Output(field, name), slope_sticks[:, :, field]
                own[..., 0] = np.maximum(own[..., 0], floors.span(output, mu)[:, None])
                own[..., 1] = np.maximum(own[..., 1], floors.rms(output, mu, t))
            pairs = zip(here, apart(moved, later, there), strict=True)
            bound = margin * bins.of_grid(worst((b - a) / step for a, b in pairs) / slope_sticks)
            if name == "t":  # An error that vanishes at each snapshot is π / gap times as steep.
                gain = math.pi / bins.gaps[:, None, None] * yardsticks / slope_sticks
                bound += self._near(mu, self._in_time) * bins.of_grid(gain)
            found = _as_samples(bound, slope_sticks[:, 0, :, 0])
            errors.append(found[0])
            spans.append(found[1])
        by_output = np.stack(errors, axis=2).reshape(len(mu), -1, 2, len(bins.ends))
        return by_output, np.stack(spans, axis=2).reshape(len(mu), -1)

    def _steps(self, mu: MuBatch) -> Iterable[tuple[str, MuBatch, Coordinates, Doubles]]:
        """For each variable: the μ and the times after a small step, and that step."""
        box, t = self._runs.spec.coverage.box, self.bins.t
        unit = box.unit(mu)
        for column, name in enumerate(box.names):
            moved = unit.copy()
            moved[:, column] += np.where(unit[:, column] < 0.5, _STEP, -_STEP)
            moved = box.place(moved)
            yield name, moved, t, (moved - mu)[:, column, None, None, None]
        if not self._runs.spec.is_steady:
            step = _TIME_STEP * self.bins.gaps
            yield "t", mu, t + step, step[:, None, None]


def _as_samples(
    bound: Float64[ndarray, "mu field 2 bin"], span: Float64[ndarray, "mu field"]
) -> tuple[Doubles, Doubles]:
    return np.stack([bound.max(axis=2), bound[:, :, 0] * span[..., None]], axis=2), span
