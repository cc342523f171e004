"""The spans of time that the error model of a model from data tells apart."""

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from dldmf_model.serving import FACE_ROUNDING
from dldmf_model.support import Coordinates, Doubles, Rows

from ._data_runs import DataRuns, Predictor, interpolated

_BINS, _MOST_FRAMES = 12, 24
_TIMES_IN_A_BIN, _MOST_TIMES = 3, 120


class TimeBins:
    """A few frames that all runs share each get a bin, since the times between are less sure."""

    def __init__(self, runs: DataRuns, t_max: float) -> None:
        self._runs, frames, start = runs, runs.shared_times, runs.spec.coverage.start
        is_framed = frames is not None and len(frames) <= _MOST_FRAMES
        if frames is not None and is_framed:
            ends = np.r_[frames, frames * (1 - 4 * FACE_ROUNDING)]
        else:
            ends = runs.times_like_theirs(_BINS + 1)[1:]
        self.ends = np.unique(np.r_[ends[(ends >= start) & (ends < t_max)], t_max])
        self._begins = np.r_[start, self.ends[:-1]]
        self.is_between = self.ends - self._begins > 5 * FACE_ROUNDING * self.ends
        """Whether a bin holds times that are no shared frame."""
        own = runs.times_like_theirs(max(runs.snapshots.t.shape[1], 2))
        shares = np.linspace(
            0, 1, max(_TIMES_IN_A_BIN, min(len(own), _MOST_TIMES) // len(self.ends)) + 1
        )
        inside = self._begins[:, None] + (self.ends - self._begins)[:, None] * shares[1:-1]
        self.t = np.unique(np.r_[start, self.ends, inside[self.is_between].ravel()])
        """The times at which predictions are compared."""
        self.gaps = np.interp(self.t, own, np.gradient(own)) if len(own) > 1 else np.ones(1)
        """Between a typical run's snapshots, at those times."""

    def _largest(self, t: Coordinates, errors: Doubles) -> Doubles:
        """From [time, ...] to [..., bin], with the nearest time on each side of a bin."""
        begins = np.where(self.is_between, self._begins, self.ends)
        first = (t.searchsorted(begins * (1 + 1e-9), "right") - 1).clip(min=0)
        last = np.maximum(t.searchsorted(self.ends * (1 - 1e-9)), first)
        parts = [errors[a : b + 1].max(axis=0) for a, b in zip(first, last, strict=True)]
        return np.stack(parts, axis=-1)

    def of_grid(self, errors: Float64[ndarray, "mu time field 2"]) -> Doubles:
        """[mu, field, 2, bin], from the errors at `t`."""
        return self._largest(self.t, errors.swapaxes(0, 1))

    def of_run(self, row: int, t: Coordinates, errors: Doubles) -> Doubles:
        """[field, 2, bin], with NaN for the bins that the run does not reach."""
        first, last = self._runs.spec.coverage.spans[row]
        is_reached = (first <= self.ends) & (self._begins <= last)
        return np.where(is_reached, self._largest(t, errors), np.nan)

    def of_runs(self, errors: Float64[ndarray, "mu time field 2"], rows: Rows) -> Doubles:
        """The same for each of some runs, from the errors at their own times."""
        t = self._runs.snapshots.t
        return np.array([self.of_run(r, t[r], own) for r, own in zip(rows, errors, strict=True)])


def between_snapshots(runs: DataRuns, bins: TimeBins, predict: Predictor | None) -> Doubles:
    """[run, field, 2, bin]: the error of a cubic spline midway between a run's snapshots.

    With `predict`, that of the prediction, by way of the spline.
    """
    found = []
    for row, mu in enumerate(runs.snapshots.mu):
        t, values = runs.own(row)
        middles = (t[1:] + t[:-1]) / 2
        cubic = interpolated(t, values, middles)
        # A higher degree shows the error if the run is resolved, and half the snapshots if not.
        half = np.unique(np.r_[0 : len(t) : 2, len(t) - 1])
        finer, coarser = runs.at(row, middles, 5), interpolated(t[half], values[half], middles)
        errors = np.maximum(2 * runs.sizes(finer - cubic), runs.sizes(coarser - cubic) / 8)
        if predict is not None:
            errors += runs.sizes(predict(mu[None], middles)[0] - cubic)
        yardsticks = runs.floored(runs.yardsticks(cubic[None])[0])
        yardsticks[..., 0] = runs.own_yardsticks[row, 0, :, 0]
        found.append(bins.of_run(row, middles, errors / yardsticks))
    return np.array(found)
