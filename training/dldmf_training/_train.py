"""From a spec to a validated checkpoint."""

import hashlib
import math
import time
from collections.abc import Callable
from pathlib import Path

from pydantic import ValidationError

from dldmf_model import Checkpoint, InvalidRequestError, Spec, Store
from dldmf_model.network import Blueprint, Network
from dldmf_model.problem import TrainingSettings
from dldmf_model.runtime import Device, Surrogate, choose_device
from dldmf_model.runtime.cuda import TorchBackend
from dldmf_model.spaces import make_basis
from dldmf_model.storage import Description, TrainingRecord
from dldmf_model.support import first_problem

from ._errors import TrainingError
from ._measure import expected_seconds
from ._package import export, with_errors
from ._reference import Reference
from ._run import Report, stage, training_mode
from ._schedule import Schedule
from ._snapshot import load_snapshot, save_snapshot
from ._survey import survey
from ._truth import Truth

GOAL = 5e-5
_LOOSEST_GOAL = 1e-3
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
    report: Report = lambda _: None,
    publish: Callable[[Checkpoint], object] | None = None,
    note: Callable[[str], None] = lambda _: None,
) -> Checkpoint:
    """Train from the equation alone, measure against the solver, and publish to the store.

    `minutes`, `steps` and `seed` override the spec's `[training]` table. The run saves its state
    every few seconds, and with `resume` it carries on from there, under the settings it had.
    It stops early once its mean error is within `GOAL`, or as small as its modes allow.
    `note` gets what `dldmf check` would have said of the spec.
    """
    path = _snapshot_path(spec, store)
    if resume and not path.exists():
        raise TrainingError(
            f"{store.root} holds no interrupted run of this spec. Resuming needs the same store "
            "and an unchanged spec; otherwise start afresh"
        )
    saved = load_snapshot(path) if resume else None
    base = TrainingSettings(**saved["settings"]) if saved else spec.training
    try:
        settings = base.with_changes(minutes=minutes, steps=steps, seed=seed)
    except ValidationError as invalid:
        raise InvalidRequestError(first_problem(invalid)) from None

    started = time.monotonic()
    found, region, place = survey(spec), spec.region, choose_device(device)
    for sentence in found.notes:
        note(sentence)
    batch = settings.batch or make_basis(spec, found.network.modes).batch_for(len(spec.parameters))
    settings = settings.with_changes(focus=settings.focus or found.focus, batch=batch)
    blueprint = Blueprint(spec.centred(found.scales.offset), found.network, found.scales, settings)
    with training_mode(settings.seed):
        network = Network(blueprint).to(place)
        reference = Reference(Truth(network.blueprint, region), stage(report, "solving"))
        # The solver's time comes out of the budget, but never takes more than half of it.
        solving = time.monotonic() - started
        solving += expected_seconds(reference.truth, reference.seconds_for_a_row)
        left = max(settings.minutes - solving / 60, settings.minutes / 2)
        schedule = Schedule(network, region, left)
        if saved:
            schedule.restore(saved)

        def error() -> float:
            surrogate = Surrogate(
                network.blueprint.spec, network.basis, TorchBackend(network, place)
            )
            return reference.mean_error(surrogate)

        saved_at, training = -math.inf, stage(report, "training")
        for fraction in schedule.run(error, min(max(GOAL, found.truncation), _LOOSEST_GOAL)):
            if time.monotonic() - saved_at > _SNAPSHOT_SECONDS:
                save_snapshot(path, schedule.state())
                saved_at = time.monotonic()
            training(fraction)
        save_snapshot(path, schedule.state())
        validating = stage(report, "validating")
        files, _ = export(network, reference)
        files, validation = with_errors(
            network.blueprint, files, reference, validating, settings.samples
        )

    description = Description(
        name=spec.name,
        description=spec.description,
        parameters=list(spec.parameters),
        fields=list(spec.outputs),
        domain=spec.extent,
        spec=spec.text,
        network=found.network,
        scales=found.scales,
        training=TrainingRecord(
            settings=settings,
            steps=schedule.steps,
            seconds=round(schedule.seconds, 1),
            device=place,
        ),
        validation=validation,
    )
    checkpoint = Checkpoint.create(description, files)
    (publish or store.add)(checkpoint)
    path.unlink(missing_ok=True)
    return checkpoint


def has_interrupted_run(spec: Spec, store: Store) -> bool:
    return _snapshot_path(spec, store).exists()


def _snapshot_path(spec: Spec, store: Store) -> Path:
    fingerprint = hashlib.sha256(b"".join([spec.text.encode(), *spec.data.values()])).hexdigest()
    return store.root / "runs" / f"{spec.name}-{fingerprint[:12]}.safetensors"
