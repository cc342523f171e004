"""Fitting a network to the solver's runs."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from jaxtyping import Bool, Float, Float64
from numpy import ndarray
from torch import Tensor

from dldmf_model.network import Blueprint, Network, ReducedDecoder
from dldmf_model.problem import Region
from dldmf_model.spaces import ReducedBasis
from dldmf_model.storage import read_basis, write_basis
from dldmf_model.support import Array, Coordinates, chunks

from ._network_size import sized_for
from ._objective import LOOSEST_GOAL, Limit, Objective, Residual
from ._pod import Snapshots, fit_amplitude, reduced_basis
from ._reference import Reference
from ._run_source import RunSource
from ._runs_truth import RunsTruth
from ._workers import Workers

_SHARES_OF_TIME = {"training": 0.13, "held out": 0.02, "added": 0.03}
_HELD_OUT = 64
_GOAL, _ABOVE_TRUNCATION = 3e-5, 4
_ADDED_SHARE, _MOST_ADDITIONS = 0.2, 3
_OVERFITTED = 1.6  # The error on runs that are held out, over that on the others.
_STEPS_BETWEEN_WEIGHINGS = 250
_EVEN_CHANCE = 0.5  # Beside a sample's error over the mean.


class RunsObjective(Objective):
    """The loss is each run's RMS error in its reduced basis, over that run's span.

    Args:
        blueprint: Without a basis, one is taken from the runs, and its size settles the network's.
        nodes: Those of that basis.
        folder: Where finished runs are kept.
        saved: The `state` of an interrupted run.
    """

    def __init__(
        self,
        blueprint: Blueprint,
        nodes: Coordinates,
        region: Region,
        workers: Workers,
        report: Callable[[float], None],
        folder: Path | None = None,
        saved: Mapping[str, Any] | None = None,
    ) -> None:
        spec, settings, self.region = blueprint.spec, blueprint.training, region
        truth = RunsTruth(spec, blueprint.scales, nodes, region, workers)
        self._source = source = RunSource(truth, blueprint.scales.cycles, settings.seed, folder)
        self._seconds = {
            name: 60 * settings.minutes * share for name, share in _SHARES_OF_TIME.items()
        }
        started, mu = time.monotonic(), source.spread_mu(min(_HELD_OUT, source.count), 1)
        held_out = list(source.solutions("held", mu, seconds=self._seconds["held out"], needed=16))
        seconds_for_a_row = (time.monotonic() - started) / sum(len(own.mu) for own in held_out)
        if seconds_for_a_row * source.count > self._seconds["training"]:
            truth.loosen()
        self.reference = Reference(truth, held_out, seconds_for_a_row)

        self._additions = saved["additions"] if saved else 0
        if saved:
            runs = [batch for series in self._series() for batch in source.kept(series)]
            basis = read_basis(spec, saved["modes"], saved["basis"].numpy().tobytes())
        if not (saved and runs):
            mu = source.spread_mu(source.count, 0)
            runs = source.snapshots("training", mu, self._seconds["training"], report)
        if not saved:
            basis = blueprint.reduced_basis or reduced_basis(
                spec, nodes, runs, blueprint.settings.modes
            )
        self._basis, self._batches = basis, list[Snapshots]()
        self._add(runs)
        self.blueprint = blueprint
        if not blueprint.reduced_basis:
            amplitude = (
                saved["amplitude"]
                if saved
                else fit_amplitude(spec, Snapshots.join(self._batches), basis)
            )
            scales = blueprint.scales.model_copy(update={"amplitude": tuple(amplitude)})
            self.blueprint = sized_for(replace(blueprint, scales=scales), basis)
        unseen = Snapshots.join([Snapshots.of(own) for own in held_out])
        self.truncation = float(unseen.truncation(basis)[~unseen.has_failed].mean())
        self._held_out = Targets(unseen.projected(basis), basis, ~unseen.has_failed)

    def _series(self) -> list[str]:
        return ["training", *(f"added{number}" for number in range(self._additions))]

    def _add(self, runs: Sequence[Snapshots]) -> None:
        self._batches += [batch.projected(self._basis) for batch in runs]
        whole = Snapshots.join(self._batches)
        self.failed = whole.mu[whole.has_failed]
        self._targets = Targets(whole, self._basis, whole.weights.max(axis=(1, 2)) > 0)

    def sample(
        self, shape: tuple[int, int], rng: np.random.Generator, window: float = 1.0
    ) -> Residual:
        targets = self._targets
        rows, times = shape if targets.t.shape[1] > 1 else (math.prod(shape), 1)
        if rows == 1:  # The runs around a point have different times.
            rows, times = 16, max(times // 16, 1)
        chosen = targets.row_chances.searchsorted(rng.random((rows, 1)))
        is_within = targets.t[chosen[:, 0]] <= window * self.region.t_max * (1 + 1e-9)
        chances = (targets.chances[chosen[:, 0]] * is_within).cumsum(axis=1)
        strata = (np.arange(times) + rng.random((rows, times))) / times * chances[:, -1:]
        return partial(targets.residual, chosen, (chances[:, None] < strata[..., None]).sum(axis=2))

    def observe(self, network: Network, steps: int) -> None:
        """Samples with large errors are drawn more often, since the promise is for the largest."""
        if steps % _STEPS_BETWEEN_WEIGHINGS == _STEPS_BETWEEN_WEIGHINGS - 1:
            errors = self._targets.errors_by_time(network)
            self._targets.weigh(_EVEN_CHANCE + np.nan_to_num(errors / errors.mean()))

    def error(self, network: Network) -> float:
        """In the loss's norm, or as relative L2 if that is more."""
        own = math.hypot(self._held_out.errors(network).mean(), self.truncation)
        return max(own, super().error(network))

    @property
    def goal(self) -> float:
        return min(max(_GOAL, _ABOVE_TRUNCATION * self.truncation), LOOSEST_GOAL)

    def adapt(self, network: Network) -> None:
        """Add runs around the μ with the largest errors."""
        if self._additions == _MOST_ADDITIONS or self.region.is_point:
            return
        rng = np.random.default_rng([self.blueprint.training.seed, self._additions, 5])
        errors = [own.errors(network) ** 4 for own in (self._targets, self._held_out)]
        # The few runs that are held out stand for all the gaps between the others.
        chances = np.concatenate([own / len(own) for own in errors])
        mu, runs = np.concatenate([self._targets.mu, self._held_out.mu]), len(self._targets.mu)
        centres = rng.choice(mu, max(int(_ADDED_SHARE * runs), 16), p=chances / chances.sum())
        wanted = self._source.near(centres, 0.5 * runs ** (-1 / mu.shape[1]), rng)
        series = f"added{self._additions}"
        self._add(self._source.snapshots(series, wanted, self._seconds["added"], lambda _: None))
        self._additions += 1

    def limit(self, network: Network) -> Limit:
        fitted, unseen = (own.errors(network).mean() for own in (self._targets, self._held_out))
        if self.truncation > unseen:
            return "basis"
        return "runs" if unseen > _OVERFITTED * fitted else "network"

    def state(self) -> dict[str, Any]:
        content = torch.frombuffer(bytearray(write_basis(self._basis)), dtype=torch.uint8)
        return {
            "basis": content,
            "modes": self._basis.size,
            "additions": self._additions,
            "amplitude": self.blueprint.scales.amplitude,
        }


class Targets:
    """Some runs' coefficients, less their mean, on the device of the network that asks."""

    def __init__(self, runs: Snapshots, basis: ReducedBasis, chosen: Bool[ndarray, " mu"]) -> None:
        self.mu, self.t = runs.mu[chosen], runs.t[chosen]
        arrays = (self.mu, self.t, runs.values[chosen] - basis.mean, runs.weights[chosen])
        self._on = cache(lambda device: [torch.asarray(own, device=device) for own in arrays])
        self.weigh(np.ones(self.t.shape))

    def weigh(self, chances: Float64[ndarray, "mu time"]) -> None:
        self.chances, by_row = chances, chances.sum(axis=1).cumsum()
        self.row_chances = by_row / by_row[-1]

    def residual(self, rows: Array, times: Array, network: Network) -> Float[Tensor, "mu term"]:
        """`rows` is [mu, 1], and `times` [mu, time]."""
        mu, t, values, weights = self._on(network.initial_state.bias.device)
        rows, times = (torch.asarray(own, device=mu.device) for own in (rows, times))
        assert isinstance(network.decoder, ReducedDecoder)
        change = network.decoder.change(network.evolve(mu[rows[:, 0]], t[rows, times]))
        wanted = values[rows, times]
        scale = weights[rows, times][..., None] / times.shape[1] ** 0.5
        return ((change.view_as(wanted) - wanted) * scale).flatten(1)

    @torch.no_grad()
    def errors_by_time(self, network: Network) -> Float64[ndarray, "mu time"]:
        """Their squares sum to a run's."""
        rows, times = np.indices(self.t.shape)
        found = [
            self.residual(rows[part, :1], times[part], network)
            .view(*times[part].shape, -1)
            .norm(dim=2)
            for part in chunks(len(rows), 2**12 // times.shape[1])
        ]
        return torch.cat(found).double().cpu().numpy()

    def errors(self, network: Network) -> Float64[ndarray, " mu"]:
        return np.linalg.norm(self.errors_by_time(network), axis=1)
