"""Building projected dynamics. Nothing is fitted: the runs give a basis, and others judge it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from dldmf_model import Spec
from dldmf_model.problem import ParameterBox, Region, TrainingSettings, weak_form
from dldmf_model.spaces import ElementSpace, Projection, SimplexMesh
from dldmf_model.storage import PROJECTION, Validation, data_file, write_projection

from ._driven_runs import DrivenRun, driven_runs
from ._errors import TrainingError
from ._findings import Survey
from ._projection_basis import DEGREE, projection_functions
from ._projection_errors import RunErrors, calibrated, run_errors, trusted_share
from ._run import Report, stage
from ._workers import Workers

_SIZES = ((12, 9), (16, 12), (20, 15), (26, 19), (34, 25), (44, 32), (64, 46))
"""The modes of the answer and of the checking solution. The first pair that will do is kept."""
_MOST_UNKNOWNS = 192
_AIMED_ERROR, _AIMED_SHARE = 3e-4, 0.99  # The first is for the median run's worst number.
_RUNS_FOR_THE_BASIS, _RUNS_FOR_THE_SIZE, _HELD_OUT = (16, 64), 16, (24, 192)
_SHARES_OF_THE_TIME = (0.25, 0.45)
_FAILURES_BY_CHANCE = 3
_FINER = 0.4  # The runs' tolerance, over the survey's.


class Built(NamedTuple):
    projection: Projection
    validation: Validation
    error_of: Callable[[Projection], float]
    """Another projection's mean error on the same runs."""


def build_projection(
    spec: Spec,
    found: Survey,
    settings: TrainingSettings,
    region: Region,
    workers: Workers,
    report: Report,
) -> Built:
    assert found.nodes is not None
    mesh, rng = (
        SimplexMesh.of_edges(spec.domain, [found.nodes]),
        np.random.default_rng(settings.seed),
    )
    space, box = ElementSpace(mesh, DEGREE), ParameterBox(spec.parameters, region.mu)
    x, failed = space.quadrature.x[:, 0], []

    def runs(name: str, fewest: int, most: int, share: float) -> list[DrivenRun]:
        seconds = 60 * settings.minutes * share
        run = partial(workers.run, seconds=seconds, needed=fewest, report=stage(report, name))
        mu = box.near_faces(most, rng, settings.near_low_end / 2)
        solved = list[DrivenRun]()
        failed.append(0)
        for own in driven_runs(spec, mu, x, _FINER * found.truncation, rng, run):
            failed[-1] += own.failure is not None
            solved += [] if own.failure else [own]
            if failed[-1] > len(solved) + _FAILURES_BY_CHANCE:
                raise TrainingError(
                    f"the solver fails for most signals in their ranges: {own.failure}"
                )
        return solved

    fitted = runs("solving", *_RUNS_FOR_THE_BASIS, _SHARES_OF_THE_TIME[0])
    unknowns = len(weak_form(spec).unknowns)
    most = min(spec.network.modes or _SIZES[-1][0], _MOST_UNKNOWNS // unknowns)
    functions = projection_functions(spec, mesh, fitted, max(most, _SIZES[0][0]))
    spans = np.array(found.scales.magnitude)
    whole = Projection(found.nodes, DEGREE, functions, 0, spans, 0 * spans)
    judge = partial(run_errors, spec, x=x, shares=space.shares)
    sizes = [] if spec.network.modes else [pair for pair in _SIZES if pair[0] < whole.modes]
    choosing = stage(report, "training")
    for index, pair in enumerate([*sizes, (whole.modes, max(whole.modes * 3 // 4, 3))]):
        choosing(index / (len(sizes) + 1))
        projection = whole.truncated(*pair)
        tried = judge(projection, fitted[:_RUNS_FOR_THE_SIZE])
        worst = np.median([trial.errors.max() for trial in tried])
        if (
            worst <= max(_AIMED_ERROR, found.truncation / 2)
            and trusted_share(projection, tried) >= _AIMED_SHARE
        ):
            break

    counts = (settings.samples, settings.samples) if settings.samples else _HELD_OUT
    held_out = runs("validating", *counts, _SHARES_OF_THE_TIME[1])
    projection = calibrated(projection, tried := judge(projection, held_out))
    validation = Validation(
        region=region,
        measured=region,
        samples=len(held_out) + failed[-1],
        unconverged=failed[-1],
        mean_error=_mean_error(tried),
        worst_error=min(max(float(trial.errors.max()) for trial in tried), 1e6),
        trusted_share=trusted_share(projection, tried),
        limit="basis",
    )
    return Built(projection, validation, lambda other: _mean_error(judge(other, held_out)))


def _mean_error(found: Sequence[RunErrors]) -> float:
    return float(np.mean([trial.relative_l2 for trial in found]))


def projection_files(spec: Spec, projection: Projection) -> dict[str, bytes]:
    starts = {data_file(field): content for field, content in spec.data.items()}
    return starts | {PROJECTION: write_projection(projection)}
