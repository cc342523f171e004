"""Fitting a network to a data set's runs, with no solver to make more."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import safetensors.numpy
import torch

from dldmf_model import Checkpoint
from dldmf_model.network import Blueprint, Network
from dldmf_model.problem import DataSpec, Floors, ParameterBox, Region
from dldmf_model.runtime import Surrogate
from dldmf_model.serving import DEFAULT_TOLERANCE
from dldmf_model.storage import RUNS
from dldmf_model.support import Array, MuBatch, Rows, chunks

from ._data_bins import TimeBins, between_snapshots
from ._data_errors import rests_on_splines
from ._data_guides import Guide, HoldOutGuide, KrigingGuide, best_kriging
from ._data_judge import DataJudge, covered_mu, imitation_error, measured_region
from ._data_runs import DataRuns, mean_errors, predictor_of
from ._judge import Judge
from ._network_size import sized_for
from ._objective import Limit, Residual
from ._pod import Snapshots
from ._runs_objective import RunsObjective, Targets
from ._schedule import Schedule

_HELD_OUT_SHARE, _FEWEST_HELD_OUT, _MOST_HELD_OUT = 0.2, 3, 100
_SHARE_OF_TIME = 0.3  # For the hold-out network.
_KRIGING_SUFFICES = 1e-3  # A network that is fitted to a few runs alone seldom does better.
_HOLD_OUT_HANDICAP = 0.7  # The final network has more runs and more time than the hold-out one.
_SAMPLES_AROUND_A_POINT = (48, 12)
_KRIGED_SNAPSHOTS, _MOST_KRIGED_RUNS, _KRIGED_TIMES = 100_000, 8192, 40
_IMITATION_GOAL, _LEAST_GOAL = 0.1, 5e-6  # The first is a share of the kriging's own error.
_HOLD_OUT = "hold_out."


class _OnSnapshots(RunsObjective):
    """The loss of `RunsObjective`, on snapshots to which none can be added."""

    def __init__(
        self, blueprint: Blueprint, region: Region, runs: DataRuns, given: Snapshots, rows: Rows
    ) -> None:
        """It fits those `rows`, and is judged on the others, or on them if there are none."""
        self.blueprint, self.region, self.runs = blueprint, region, runs
        is_fitted = np.isin(np.arange(len(given.mu)), rows)
        self._targets = self._held_out = Targets(given, runs.basis, is_fitted)
        if not is_fitted.all():
            self._held_out = Targets(given, runs.basis, ~is_fitted)
        lost = runs.lost[..., 1] * runs.snapshots.weights
        self.truncation = float(np.sqrt(np.square(lost).sum(axis=2).mean(axis=1)).mean())

    def error(self, network: Network) -> float:
        return math.hypot(self._held_out.errors(network).mean(), self.truncation)

    def adapt(self, network: Network) -> None:
        """There is no solver to add runs."""


class DataObjective(_OnSnapshots):
    """The network is fitted to every run, or to their kriging if that predicts them better.

    A network fitted to some dozens of runs generalises far worse than kriging if the solution is
    smooth in μ, and far better if it has a moving front. Runs that are held out decide.
    """

    def __init__(self, blueprint: Blueprint, region: Region, guide: Guide) -> None:
        self._guide, runs = guide, guide.runs
        self._hold_out = guide if isinstance(guide, HoldOutGuide) else None
        if self._hold_out:
            self._rows = _rows_in(runs, region)
            given = Snapshots(*(own[self._rows] for own in vars(runs.snapshots).values()))
            fitted = np.arange(len(given.mu))
        else:
            given = _kriged(guide, region)
            fitted = np.arange(len(given.mu) - len(given.mu) // 16)
        super().__init__(blueprint, region, runs, given, fitted)

    @classmethod
    def for_training(
        cls,
        spec: DataSpec,
        blueprint: Blueprint,
        report: Callable[[float], None],
        saved: Mapping[str, Any] | None,
    ) -> "DataObjective":
        runs = DataRuns.reduce(spec, blueprint)
        blueprint = sized_for(blueprint, runs.basis)
        if saved is not None:
            arrays = {key: value.numpy() for key, value in saved.items()}
            return cls(blueprint, spec.region, _stored_guide(blueprint, runs, arrays))
        return cls(blueprint, spec.region, _best_guide(blueprint, runs, report))

    @classmethod
    def for_tuning(cls, spec: DataSpec, parent: Checkpoint, region: Region) -> "DataObjective":
        blueprint, arrays = Blueprint.of(parent), safetensors.numpy.load(parent.files[RUNS])
        runs = DataRuns.of_arrays(spec, blueprint, arrays)
        covered_mu(runs, region, 64, 0)  # It refuses a region in a hole of the data.
        return cls(blueprint, region, _stored_guide(blueprint, runs, arrays))

    def sample(
        self, shape: tuple[int, int], rng: np.random.Generator, window: float = 1.0
    ) -> Residual:
        """A point has no run of its own, so the loss there needs all of those around it."""
        is_wider = self._hold_out and self.region.is_point
        return super().sample(_SAMPLES_AROUND_A_POINT if is_wider else shape, rng, window)

    def error(self, network: Network) -> float:
        """The kriging lies within the basis, so nothing keeps a network from imitating it."""
        return super().error(network) if self._hold_out else self._held_out.errors(network).mean()

    @property
    def goal(self) -> float:
        if self._hold_out:
            return super().goal
        return max(_IMITATION_GOAL * float(self._guide.mean_errors.mean()), _LEAST_GOAL)

    def mean_error(self, surrogate: Surrogate | None) -> float:
        """Against what it is fitted to in the region: the runs, or their kriging."""
        if surrogate is None:
            return 1.0
        runs, predict = self.runs, predictor_of(surrogate.backend, self.runs.basis)
        if not self._hold_out:
            mu, t = self._held_out.mu[:64], self._held_out.t[0]
            return imitation_error(self._guide, predict, mu, t)
        errors = runs.errors(runs.predicted(predict, self._rows), self._rows)
        return float(mean_errors(errors, runs.own_yardsticks[self._rows]).mean())

    def limit(self, network: Network) -> Limit:
        runs, guide = self.runs, self._guide
        # The loss's own norm, in which the truncation is given.
        rms = guide.errors[..., 1] * runs.own_yardsticks[guide.rows, ..., 1]
        squares = np.square(rms * runs.snapshots.weights[guide.rows]).sum(axis=2)
        unseen, fitted = np.sqrt(squares.mean(axis=1)).mean(), self._held_out.errors(network).mean()
        if self._has_too_few_snapshots():
            return "runs"
        if self.truncation > max(fitted, unseen / math.sqrt(2)):
            return "basis"
        if self._hold_out:
            fitted = np.median(self._targets.errors(self._hold_out.network))
        return "runs" if unseen > (2 if self._hold_out else 1) * fitted else "network"

    def _has_too_few_snapshots(self) -> bool:
        runs = self.runs
        if not rests_on_splines(self._guide):
            return False
        errors = between_snapshots(runs, TimeBins(runs, self.region.t_max), None)
        return bool(np.nanmedian(np.fmax.reduce(errors, axis=(1, 2, 3))) > DEFAULT_TOLERANCE / 3)

    def judge(self, samples: int | None = None, minutes: float = math.inf) -> Judge:
        scales = self.blueprint.scales
        floors = Floors(self.runs.spec, scales.magnitude, scales.rate)
        return DataJudge(self._guide, self.region, floors, self.blueprint.training.samples)

    def state(self) -> dict[str, Any]:
        if not self._hold_out:
            return {}
        weights = self._hold_out.network.state_dict().items()
        held_out = {"held_out": torch.asarray(self._hold_out.rows)}
        return held_out | {_HOLD_OUT + name: value for name, value in weights}

    def files(self) -> dict[str, bytes]:
        arrays = self.runs.arrays() | {key: value.numpy() for key, value in self.state().items()}
        return {
            RUNS: safetensors.numpy.save({k: np.ascontiguousarray(v) for k, v in arrays.items()})
        }


def _best_guide(blueprint: Blueprint, runs: DataRuns, report: Callable[[float], None]) -> Guide:
    kriging = best_kriging(runs) if len(KrigingGuide.usable_rows(runs)) else None
    if kriging and kriging.mean_errors.mean() <= _KRIGING_SUFFICES:
        return kriging
    hold_out = _train_hold_out(blueprint, runs, report)
    if kriging:
        _, of_kriging, of_network = np.intersect1d(kriging.rows, hold_out.rows, return_indices=True)
        theirs = kriging.mean_errors[of_kriging].sum()
        if theirs <= _HOLD_OUT_HANDICAP * hold_out.mean_errors[of_network].sum():
            return kriging
    return hold_out


def _train_hold_out(
    blueprint: Blueprint, runs: DataRuns, report: Callable[[float], None]
) -> HoldOutGuide:
    settings, count = blueprint.training, len(runs.lost)
    held = int(np.clip(round(_HELD_OUT_SHARE * count), _FEWEST_HELD_OUT, _MOST_HELD_OUT))
    order = np.random.default_rng([settings.seed, 7]).permutation(count)
    steps = settings.steps and math.ceil(_SHARE_OF_TIME * settings.steps)
    blueprint = replace(blueprint, training=settings.with_changes(steps=steps))
    objective = _OnSnapshots(blueprint, runs.spec.region, runs, runs.snapshots, order[held:])
    network = Network(blueprint)
    for fraction in Schedule(network, objective, _SHARE_OF_TIME * settings.minutes).run():
        report(fraction)
    return HoldOutGuide(runs, network, np.sort(order[:held]))


def _stored_guide(blueprint: Blueprint, runs: DataRuns, arrays: Mapping[str, Array]) -> Guide:
    """From a `state`. Kriging takes only seconds, so it is fitted again."""
    if "held_out" not in arrays:
        return best_kriging(runs)
    network = Network(blueprint)
    network.load_state_dict(
        {key: torch.tensor(arrays[_HOLD_OUT + key]) for key in network.state_dict()}
    )
    return HoldOutGuide(runs, network, arrays["held_out"])


def _rows_in(runs: DataRuns, region: Region) -> Rows:
    """The runs in a region, with as many around it as it takes to hold a network there."""
    coverage, box = runs.spec.coverage, ParameterBox(runs.spec.parameters, region.mu)
    low, high = coverage.box.unit(np.array([box.low, box.high]))
    distance = np.linalg.norm(coverage.runs - coverage.runs.clip(low, high), axis=1)
    fewest = min(2 * len(low) + 2, len(distance))
    return np.flatnonzero(distance <= max(coverage.reach, np.sort(distance)[fewest - 1]))


def _kriged(guide: Guide, region: Region) -> Snapshots:
    """Predictions all over the region. Each batch of them has other times."""
    runs, rng = guide.runs, np.random.default_rng(8)
    own = runs.times_like_theirs(runs.snapshots.t.shape[1] + 1)
    own = np.r_[own[own < region.t_max], region.t_max]
    times = 1 if runs.spec.is_steady else _KRIGED_TIMES
    count = min(_KRIGED_SNAPSHOTS // (times * len(runs.spec.fields)), _MOST_KRIGED_RUNS)
    mu: MuBatch = covered_mu(runs, measured_region(runs, region), count, 1)
    parts = []
    for rows in chunks(len(mu), 32):
        # They reach past both ends, so that some lie on them.
        shares = (np.arange(times) + rng.random(times) - 1) / max(times - 2, 1)
        t = np.interp(shares, np.linspace(0, 1, len(own)), own)
        parts.append(runs.with_weights(mu[rows], t, guide.predict(mu[rows], t)))
    return Snapshots.join(parts)
