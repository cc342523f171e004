"""From a checkpoint and a target to a new version that is more accurate there."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import numpy as np

from dldmf_model import Checkpoint
from dldmf_model.network import Blueprint, Network, load_network
from dldmf_model.problem import DataSpec, Region
from dldmf_model.runtime import Device, choose_device
from dldmf_model.spaces import Projection
from dldmf_model.storage import FineTuneRecord

from ._data_objective import DataObjective
from ._descent import Descent
from ._errors import TrainingError
from ._objective import Objective, PhysicsObjective
from ._package import as_served, export, finished
from ._projection_survey import survey_for_projection
from ._projection_training import build_projection, projection_files
from ._run import Report, stage, training_mode
from ._runs_objective import RunsObjective
from ._singular_values import tune_singular_values
from ._workers import Workers

_MINUTES_FOR_RUNS = 3  # The solver gets the share of these that it gets in training.


def finetune(
    parent: Checkpoint,
    region: Region,
    *,
    method: Literal["svd", "full"] = "svd",
    outer_layers: bool = False,
    device: Device = "auto",
    report: Report = lambda _: None,
) -> Checkpoint:
    """Tune with the parent's own loss, and return the new version. It is not yet in any store.

    "svd" trains only the singular values of the decoder's inner layers, and with `outer_layers`
    of its first and last too. "full" trains every weight. Projected dynamics have no weights, so
    either method builds them a basis for the region.
    """
    if parent.projection:
        return _projected_again(parent, parent.projection, region, method, report)
    with training_mode(seed=0):
        network = load_network(parent).to(choose_device(device))
        objective = _objective(parent, region, stage(report, "solving"))
        error_before = objective.mean_error(as_served(network.blueprint, parent.files))
        tuning = stage(report, "tuning")
        if method == "svd":
            steps = tune_singular_values(
                network, objective, outer_layers=outer_layers, report=tuning
            )
        else:
            steps = _tune_all(network, objective, tuning)
        validating = stage(report, "validating")
        files, error_after = export(network, objective)
        if error_after >= error_before:
            advice = (
                "Try the method 'full'" if method == "svd" else "It may be as good as it can get"
            )
            raise TrainingError(
                f"the result is no better: its error in {region} is {error_after:.3%}, against "
                f"{error_before:.3%} for {parent.card.reference}. Nothing was published. {advice}"
            )
        files, validation = finished(network, objective, files, validating)

    record = FineTuneRecord(
        parent=parent.card.reference,
        method=method,
        outer_layers=outer_layers,
        steps=steps,
        error_before=error_before,
        error_after=error_after,
    )
    description = parent.card.model_copy(update={"finetune": record, "validation": validation})
    return Checkpoint.create(description, files)


def _projected_again(
    parent: Checkpoint,
    before: Projection,
    region: Region,
    method: Literal["svd", "full"],
    report: Report,
) -> Checkpoint:
    spec, card, workers = parent.spec, parent.card, Workers()
    settings = card.training.settings.with_changes(minutes=_MINUTES_FOR_RUNS)
    with np.errstate(all="ignore"):
        found = survey_for_projection(spec, region, workers)
    projection, validation, error_of = build_projection(
        spec, found, settings, region, workers, report
    )
    record = FineTuneRecord(
        parent=card.reference,
        method=method,
        outer_layers=False,
        steps=0,
        error_before=error_of(before),
        error_after=validation.mean_error,
    )
    network = card.network.model_copy(update={"modes": projection.modes})
    changes = {
        "finetune": record,
        "validation": validation,
        "network": network,
        "scales": found.scales,
    }
    return Checkpoint.create(card.model_copy(update=changes), projection_files(spec, projection))


def _objective(parent: Checkpoint, region: Region, report: Callable[[float], None]) -> Objective:
    if isinstance(parent.spec, DataSpec):
        return DataObjective.for_tuning(parent.spec, parent, region)
    blueprint = Blueprint.of(parent)
    if blueprint.reduced_basis is None:
        return PhysicsObjective(blueprint, region, Workers(), report)
    timed = replace(blueprint, training=blueprint.training.with_changes(minutes=_MINUTES_FOR_RUNS))
    return RunsObjective(timed, blueprint.reduced_basis.nodes, region, Workers(), report)


def _tune_all(network: Network, objective: Objective, report: Callable[[float], None]) -> int:
    settings = network.blueprint.training.for_fine_tuning(is_point=objective.region.is_point)
    descent = Descent(network, objective, settings)
    while descent.progress < 1:
        descent.step()
        report(descent.progress)
    return descent.steps
