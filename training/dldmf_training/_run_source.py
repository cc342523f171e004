"""The solver's runs for training. Each batch is kept on disk as soon as it is finished."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from scipy.stats import qmc

from dldmf_model.problem import EvaluationPoints, ParameterBox, learned_outputs
from dldmf_model.support import Coordinates, Doubles, MuBatch, chunks, write_durably

from ._pod import Snapshots
from ._runs_truth import RunsTruth
from ._sampling import sample_mu
from ._solutions import Solutions
from ._truth import Grid

_RUNS = (16, 256, 512, 1024, 2048)  # By the number of parameters that vary.
_FEWEST_RUNS = 16
_ROWS_AT_ONCE = 8
_TIMES, _TIMES_FOR_A_RESTART, _TIMES_FOR_A_CYCLE, _MOST_TIMES = 64, 24, 12, 400
_EARLY_SHARE = 0.5
_ON_FACES = 0.04
_MOST_VALUES = 1.2e8


class RunSource:
    """Batches are numbered within named series. `folder` keeps them, if it is given."""

    def __init__(self, truth: RunsTruth, cycles: float, seed: int, folder: Path | None) -> None:
        self._truth, self._seed, self._folder = truth, seed, folder
        self._box = ParameterBox(truth.spec.parameters, truth.measured.mu)
        self._outputs = learned_outputs(truth.spec)
        times = _TIMES + _TIMES_FOR_A_RESTART * (len(truth.begins) - 1)
        self._times = min(max(times, int(_TIMES_FOR_A_CYCLE * cycles)), _MOST_TIMES)
        varying = sum(low < high for low, high in truth.region.mu.values())
        self.count = _RUNS[min(varying, len(_RUNS) - 1)]
        """How many runs are worth having."""
        if truth.spec.is_steady:
            self.count *= 2
        else:
            fitting = _MOST_VALUES / (self._times * len(self._outputs) * len(truth.nodes))
            self.count = max(min(self.count, int(fitting)), _FEWEST_RUNS)

    def spread_mu(self, count: int, stream: int) -> MuBatch:
        """Sobol's, with some on the faces, and a quarter as near to them as errors are measured."""
        rng, box = np.random.default_rng([self._seed, stream, 4]), self._box
        unit = qmc.Sobol(len(box.names), seed=rng).random_base2(math.ceil(math.log2(count)))[:count]
        mu = box.place(((1 + 2 * _ON_FACES) * unit - _ON_FACES).clip(0, 1))
        mu[3::4] = sample_mu(self._truth.spec, self._truth.measured, len(mu[3::4]), rng)
        return mu

    def near(self, mu: MuBatch, reach: float, rng: np.random.Generator) -> MuBatch:
        """Each moved at random, by about a share of every range."""
        return self._box.place((self._box.unit(mu) + rng.normal(0, reach, mu.shape)).clip(0, 1))

    def grids(self, series: str, mu: MuBatch, first: int = 0) -> Iterator[Grid]:
        for index, rows in enumerate(chunks(len(mu), _ROWS_AT_ONCE)):
            if index >= first:
                rng = np.random.default_rng([self._seed, index, *series.encode()])
                yield mu[rows], EvaluationPoints.grid(self._some_times(rng), self._truth.nodes)

    def solutions(
        self, series: str, mu: MuBatch, first: int = 0, **limits: Any
    ) -> Iterator[Solutions]:
        """`limits` are those of `Workers.run`."""
        return self._truth.solve_on(self.grids(series, mu, first), self._outputs, **limits)

    def kept(self, series: str) -> list[Snapshots]:
        """The batches that an interrupted run had finished."""
        found: list[Snapshots] = []
        while (
            self._folder and (path := self._folder / f"{series}-{len(found)}.safetensors").exists()
        ):
            try:
                found.append(Snapshots(**safetensors.numpy.load(path.read_bytes())))
            except (safetensors.SafetensorError, TypeError):
                break  # It is solved again.
        return found

    def snapshots(
        self, series: str, mu: MuBatch, seconds: float, report: Callable[[float], None]
    ) -> list[Snapshots]:
        """For the first of these μ, and as many more as there is time for."""
        found = self.kept(series)
        needed = _FEWEST_RUNS - _ROWS_AT_ONCE * len(found)
        for solutions in self.solutions(
            series, mu, len(found), seconds=seconds, needed=needed, report=report
        ):
            batch = Snapshots.of(solutions)
            if self._folder:
                self._folder.mkdir(parents=True, exist_ok=True)
                path = self._folder / f"{series}-{len(found)}.safetensors"
                arrays = {name: np.ascontiguousarray(own) for name, own in vars(batch).items()}
                write_durably(path, safetensors.numpy.save(arrays))
            found.append(batch)
        return found

    def _some_times(self, rng: np.random.Generator) -> Coordinates:
        """Some are even, and the others even in the log of the time since the last restart."""
        truth, horizon = self._truth, self._truth.region.t_max
        if truth.spec.is_steady:
            return np.zeros(1)

        def strata(count: int) -> Doubles:
            """They reach past both ends, so that some lie on them."""
            return ((np.arange(count) + rng.random(count)) / (count - 1) - 0.5 / count).clip(0, 1)

        begins, stops = truth.begins, np.r_[truth.begins[1:] * (1 - 1e-12), horizon]
        each = int(_EARLY_SHARE * self._times) // len(begins)
        early = [
            begin + truth.earliest * ((stop - begin) / truth.earliest) ** strata(each)
            for begin, stop in zip(begins, stops, strict=True)
        ]
        even = horizon * strata(self._times - each * len(begins))
        last = begins[(begins.searchsorted(even) - 1).clip(min=0)]
        return np.sort(np.r_[np.concatenate(early), np.maximum(even, last + truth.earliest)])
