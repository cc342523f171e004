"""A first look at a data set: its scales, and what its author should know before training."""

import numpy as np

from dldmf_model import SpecError
from dldmf_model.problem import DataSpec, ParameterBox, Scales, spec_error_at

from ._corners import Corner, named
from ._data_runs import MOST_TIMES
from ._pilot import scales_of

_SAMPLED_RUNS, _SAMPLED_NODES, _SHOWN_RUNS = 64, 512, 6
_RUNS_FOR_A_PARAMETER = 10
_LATE_START = 0.1  # Of the horizon.
_WELL_COVERED = 0.9


def check_trainable(spec: DataSpec) -> None:
    if spec.dataset is None:
        raise SpecError(f"{spec.name} comes from a checkpoint; read its own file to train it")
    for place, value, allowed in (
        ("training.loss", spec.training.loss, (None, "runs")),
        ("network.decoder", spec.network.decoder, ("separable",)),
        ("network.dynamics", spec.network.dynamics, ("", "relaxing")),
    ):
        if value not in allowed:
            raise spec_error_at(spec.text, place, "a model from data has no such choice. Drop it")
    first, *others = spec.dataset.runs
    if all(np.array_equal(first.values, run.values) for run in others):
        raise spec_error_at(spec.text, "data.runs", "every run has the same values")


def data_scales(spec: DataSpec) -> Scales:
    assert spec.dataset is not None
    rng, shift = np.random.default_rng(0), spec.dataset.shift[:, None, None]
    nodes = rng.permutation(len(spec.domain.nodes))[:_SAMPLED_NODES]
    runs = spec.dataset.runs[:: 1 + len(spec.dataset.runs) // _SAMPLED_RUNS]
    sampled = [(run.t, run.values[:, :, nodes].swapaxes(0, 1) + shift) for run in runs]
    scales = scales_of(spec, np.full(len(nodes), 1 / len(nodes)), sampled, ())
    if spec.is_steady:
        return scales
    start = spec.coverage.start
    first_step = float(np.median([run.t[1] - run.t[0] for run in runs]))
    # The quickest latent mode must outlast a step, or it could hide between two snapshots.
    changes = {
        "earliest": first_step,
        "restarts": (start,) if start > _LATE_START * spec.horizon else (),
    }
    return scales.model_copy(update=changes)


def some_runs(spec: DataSpec) -> list[Corner]:
    assert spec.dataset is not None
    runs, shift, found = spec.dataset.runs, spec.dataset.shift, []
    for row in np.linspace(0, len(runs) - 1, _SHOWN_RUNS).astype(int):
        least, largest = (end(runs[row].values, axis=(0, 2)) + shift for end in (np.min, np.max))
        mu = named(spec, spec.outline.mu[row])
        found.append(Corner(mu, least.tolist(), largest.tolist(), 0.0, None))
    return found


def data_notes(spec: DataSpec) -> list[str]:
    assert spec.dataset is not None
    runs, coverage, notes = spec.dataset.runs, spec.coverage, list(spec.dataset.notes)
    if len(runs) < (wanted := _RUNS_FOR_A_PARAMETER * len(spec.parameters)):
        notes.append(
            f"{len(runs)} runs are few for {len(spec.parameters)} parameters, so many requests may "
            f"be refused. Aim for {wanted} or more."
        )
    mu = ParameterBox(spec.parameters, spec.region.mu).uniform(1024, np.random.default_rng(0))
    if (share := coverage.covers(mu).mean()) < _WELL_COVERED:
        notes.append(
            f"The runs cover {share:.0%} of the parameters' ranges. Requests in the holes and the "
            "empty corners will be refused."
        )
    if short := int((~coverage.reaching(coverage.start, coverage.end)).sum()):
        notes.append(
            f"{short} of the runs do not span t from {coverage.start:g} to {coverage.end:g}. Each "
            "vouches only for its own times."
        )
    if max(len(run.t) for run in runs) > MOST_TIMES:
        notes.append(f"Only {MOST_TIMES} snapshots of each run are used, evenly by their number.")
    return notes
