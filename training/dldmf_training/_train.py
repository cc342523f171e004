"""From a spec to a validated checkpoint."""

import hashlib
import math
import shutil
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from dldmf_model import Checkpoint, InvalidRequestError, Spec, Store
from dldmf_model.network import Blueprint, Network
from dldmf_model.problem import DataSpec, NetworkSettings, Scales, TrainingSettings
from dldmf_model.runtime import Device, choose_device
from dldmf_model.storage import Description, TrainingRecord, Validation
from dldmf_model.support import first_problem

from ._data_objective import DataObjective
from ._errors import TrainingError
from ._findings import Survey
from ._objective import Objective, PhysicsObjective
from ._package import export, finished
from ._projection_training import build_projection, projection_files
from ._run import Report, stage, training_mode
from ._runs_objective import RunsObjective
from ._schedule import Schedule
from ._snapshot import load_snapshot, save_snapshot
from ._survey import survey
from ._workers import Workers, workers_at

_SECONDS_TO_FINISH = 12  # For the export and the error model's fit.
_SNAPSHOT_SECONDS = 5.0


def train(
    spec: Spec,
    store: Store,
    *,
    minutes: float | None = None,
    steps: int | None = None,
    seed: int | None = None,
    resume: bool = False,
    device: Device = "auto",
    dask: str | None = None,
    report: Report = lambda _: None,
    publish: Callable[[Checkpoint], object] | None = None,
    note: Callable[[str], None] = lambda _: None,
) -> Checkpoint:
    """Train from the equation or the data, measure the errors, and publish to the store.

    `minutes`, `steps` and `seed` override the spec's `[training]` table. The run saves its state
    every few seconds, and with `resume` it carries on from there, under the settings it had.
    It stops early once its mean error is about 0.005%, or as small as its modes allow.
    The solver runs on every core, or on the Dask cluster whose scheduler is at `dask`.
    `note` gets what `dldmf check` would have said of the spec.
    """
    folder = _folder(spec, store)
    if resume and not has_interrupted_run(spec, store):
        raise TrainingError(
            f"{store.root} holds no interrupted run of this spec. Resuming needs the same store "
            "and an unchanged spec; otherwise start afresh"
        )
    path = folder.with_suffix(".safetensors")
    saved = load_snapshot(path) if resume else {}
    # A snapshot of release 0.1.0 has all of its settings.
    changes = saved.get("changes", saved.get("settings", {})) | {
        name: value
        for name, value in {"minutes": minutes, "steps": steps, "seed": seed}.items()
        if value is not None
    }
    try:
        spec.training.with_changes(**changes)
    except ValidationError as invalid:
        raise InvalidRequestError(first_problem(invalid)) from None

    started, place = time.monotonic(), choose_device(device)
    with workers_at(dask) as workers:
        found = survey(spec, workers)
        for sentence in found.notes:
            note(sentence)
        settings = found.training.with_changes(**changes)
        if not resume:
            shutil.rmtree(folder, ignore_errors=True)
            save_snapshot(path, {"changes": changes})
        if found.network.dynamics == "projected":
            made = _project(spec, found, settings, workers, report)
        else:
            run = _Run(started, folder, path, saved, changes)
            made = _fit(spec, found, settings, workers, report, place, run)

    description = Description(
        name=spec.name,
        description=spec.description,
        parameters=list(spec.parameters),
        fields=list(spec.outputs),
        domain=spec.extent,
        spec=spec.text,
        network=made.network,
        scales=made.scales,
        training=made.record,
        validation=made.validation,
    )
    checkpoint = Checkpoint.create(description, made.files)
    (publish or store.add)(checkpoint)
    path.unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)
    return checkpoint


class _Run(NamedTuple):
    """When a run began, where it keeps its state, and what it was started or resumed with."""

    started: float
    folder: Path
    path: Path
    saved: dict[str, Any]
    changes: Mapping[str, Any]


class _Made(NamedTuple):
    network: NetworkSettings
    scales: Scales
    record: TrainingRecord
    validation: Validation
    files: Mapping[str, bytes]


def _project(
    spec: Spec, found: Survey, settings: TrainingSettings, workers: Workers, report: Report
) -> _Made:
    started = time.monotonic()
    projection, validation, _ = build_projection(
        spec, found, settings, spec.region, workers, report
    )
    seconds = round(time.monotonic() - started, 1)
    record = TrainingRecord(settings=settings, steps=0, seconds=seconds, device="cpu")
    network = found.network.model_copy(update={"modes": projection.modes})
    return _Made(network, found.scales, record, validation, projection_files(spec, projection))


def _fit(
    spec: Spec,
    found: Survey,
    settings: TrainingSettings,
    workers: Workers,
    report: Report,
    place: str,
    run: _Run,
) -> _Made:
    started, folder, path, saved, changes = run
    with training_mode(settings.seed):
        objective = _objective(
            spec, found, settings, workers, report, folder, saved.get("objective")
        )
        network = Network(objective.blueprint).to(place)
        judge = objective.judge(settings.samples, settings.minutes)
        # The solver's time comes out of the budget, but never takes more than half of it.
        budget = 60 * settings.minutes
        left = budget - (time.monotonic() - started) - _SECONDS_TO_FINISH
        left -= judge.expected_seconds(left)
        schedule = Schedule(network, objective, (left := max(left, budget / 2)) / 60)
        if "round" in saved:
            schedule.restore(saved)
        with judge.preparing(left - schedule.seconds):
            _run(schedule, stage(report, "training"), path, changes)
            validating = stage(report, "validating")
            files, _ = export(network, objective)
        files, validation = finished(network, objective, files, validating, judge)
    seconds = round(schedule.seconds, 1)
    record = TrainingRecord(settings=settings, steps=schedule.steps, seconds=seconds, device=place)
    return _Made(
        objective.blueprint.settings, objective.blueprint.scales, record, validation, files
    )


def _run(
    schedule: Schedule, report: Callable[[float], None], path: Path, changes: Mapping[str, Any]
) -> None:
    saved_at = -math.inf
    for fraction in schedule.run():
        if time.monotonic() - saved_at > _SNAPSHOT_SECONDS:
            save_snapshot(path, schedule.state() | {"changes": changes})
            saved_at = time.monotonic()
        report(fraction)
    save_snapshot(path, schedule.state() | {"changes": changes})


def _objective(
    spec: Spec,
    found: Survey,
    settings: TrainingSettings,
    workers: Workers,
    report: Report,
    folder: Path,
    saved: Mapping[str, Any] | None,
) -> Objective:
    blueprint = Blueprint(spec.centred(found.scales.offset), found.network, found.scales, settings)
    if isinstance(spec, DataSpec):
        return DataObjective.for_training(spec, blueprint, stage(report, "holding out"), saved)
    solving = stage(report, "solving")
    if found.nodes is None:
        return PhysicsObjective(blueprint, spec.region, workers, solving, found.truncation)
    return RunsObjective(blueprint, found.nodes, spec.region, workers, solving, folder, saved)


def has_interrupted_run(spec: Spec, store: Store) -> bool:
    return _folder(spec, store).with_suffix(".safetensors").exists()


def _folder(spec: Spec, store: Store) -> Path:
    """It holds the solver's finished runs, and the snapshot lies beside it."""
    fingerprint = hashlib.sha256(b"".join([spec.text.encode(), *spec.data.values()])).hexdigest()
    return store.root / "runs" / f"{spec.name}-{fingerprint[:12]}"
