"""The error model of a model from data: the usual one, fitted to bounds at many μ."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import safetensors.numpy

from dldmf_model.problem import Floors, ParameterBox, Region
from dldmf_model.runtime import Surrogate
from dldmf_model.storage import DataRecord, Validation
from dldmf_model.support import Coordinates, Doubles, MuBatch, chunks

from ._data_errors import DataErrors
from ._data_guides import Guide, KrigingGuide
from ._data_runs import DataRuns, Predictor, mean_errors, predictor_of
from ._error_fit import Samples, fit_errors
from ._errors import TrainingError
from ._judge import Judge
from ._measure import Measurement, trusted
from ._sampling import draw
from ._truth import widen

_SAMPLES, _SHARE_FOR_DERIVATIVES = 1024, 0.38
_ROWS_AT_ONCE = 64
_SECONDS_TO_MEASURE = 5


def covered_mu(runs: DataRuns, region: Region, count: int, stream: int) -> MuBatch:
    """Up to so many random μ in the region that lie within the data, and many near its faces."""
    mu = draw(runs.spec, [region], 4 * count, np.random.default_rng([stream, 6]))
    mu = np.concatenate([mu[p][runs.spec.coverage.covers(mu[p])] for p in chunks(len(mu), 1024)])
    if not len(mu):
        raise TrainingError(f"{region} is outside the data: no run is near it. Add runs there")
    return mu[:count]


def measured_region(runs: DataRuns, region: Region) -> Region:
    """A point gets a small box around it, within the data."""
    sides = {
        name: np.clip(ends, *runs.spec.parameters[name].range).tolist()
        for name, ends in widen(runs.spec, region, 0.0).mu.items()
    }
    return Region(mu=sides, t_max=region.t_max)


@dataclass(frozen=True)
class DataJudge(Judge):
    guide: Guide
    region: Region
    floors: Floors
    samples: int | None

    def expected_seconds(self, training_seconds: float) -> float:
        return _SECONDS_TO_MEASURE

    def measure(self, surrogate: Surrogate, report: Callable[[float], None]) -> Measurement:
        runs, region, guide = self.guide.runs, self.region, self.guide
        predict = predictor_of(surrogate.backend, runs.basis)
        bounds, is_kriged = DataErrors(guide, predict, region), isinstance(guide, KrigingGuide)
        spec, measured = runs.spec, measured_region(runs, region)
        mu = covered_mu(runs, measured, self.samples or _SAMPLES, 0)
        few = mu[: max(int(_SHARE_FOR_DERIVATIVES * len(mu)), 32)]
        found = {"values": _in_chunks(bounds.values, mu)}
        found["derivatives"] = _in_chunks(lambda part: bounds.derivatives(part, self.floors), few)
        weights: dict[str, dict[str, Doubles]] = {}
        for kind, own in found.items():
            report((1 + len(weights)) / 3)
            is_point = region.is_point or len(own.mu) < 16
            weights[kind] = fit_errors(own, f"bounds on {kind}", is_point=is_point)
        arrays = {f"{kind}.{key}": v for kind, own in weights.items() for key, v in own.items()}
        box = ParameterBox(spec.parameters, measured.mu)
        arrays |= {"box": np.array([box.low, box.high]), "bin_ends": bounds.bins.ends}

        even = box.uniform(512, np.random.default_rng(0))
        is_covered = spec.coverage.covers(even)
        inside = np.concatenate([even[is_covered], mu[:1]])
        ends = bounds.bins.ends
        share, misses = trusted(spec, measured, inside, weights["values"], ends, ends >= 0)
        imitation = 0.0
        if is_kriged:
            imitation = imitation_error(guide, predict, mu[:256], bounds.bins.t)
        nearest = spec.coverage.distances(mu).argmin(axis=1)
        validation = Validation(
            region=region,
            measured=measured,
            samples=len(guide.rows),
            unconverged=0,
            mean_error=math.hypot(guide.mean_errors.mean(), imitation),
            worst_error=max(guide.errors.max(), np.nanmax(bounds.at_runs[nearest])),
            trusted_share=share * is_covered.mean(),
            misses=misses,
            data=DataRecord(
                runs=len(runs.lost),
                nodes=len(spec.domain.nodes),
                t_min=spec.coverage.start,
                covered_share=is_covered.mean(),
                between_runs="kriging" if is_kriged else "network",
            ),
        )
        return Measurement(safetensors.numpy.save(arrays), validation)


def imitation_error(guide: Guide, predict: Predictor, mu: MuBatch, t: Coordinates) -> float:
    """The mean relative L2 distance of a network from its guide."""
    runs, wanted = guide.runs, guide.predict(mu, t)
    yardsticks = runs.floored(runs.yardsticks(wanted))
    return float(mean_errors(runs.sizes(predict(mu, t) - wanted) / yardsticks, yardsticks).mean())


def _in_chunks(bounds: Callable[[MuBatch], tuple[Doubles, Doubles]], mu: MuBatch) -> Samples:
    parts = [bounds(mu[rows]) for rows in chunks(len(mu), _ROWS_AT_ONCE)]
    errors, spans = map(np.concatenate, zip(*parts, strict=True))
    return Samples(
        mu, np.nan_to_num(errors, nan=np.inf, posinf=np.inf), spans, *np.zeros((2, len(mu)))
    )
