"""From a spec to a validated checkpoint."""

import hashlib
import math
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from dldmf_model import Checkpoint, InvalidRequestError, Spec, Store
from dldmf_model.core import (
    Description,
    Device,
    Region,
    Surrogate,
    TrainingRecord,
    TrainingSettings,
    choose_device,
    first_problem,
)
from dldmf_model.network import Network, TorchBackend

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
    settings = _override(base, minutes=minutes, steps=steps, seed=seed)

    started = time.monotonic()
    found, region, place = survey(spec), Region.of(spec), choose_device(device)
    for sentence in found.notes:
        note(sentence)
    settings = settings.model_copy(update={"focus": settings.focus or found.focus})
    with training_mode(settings.seed):
        network = Network(replace(spec, training=settings), found.network, found.scales).to(place)
        settings = settings.model_copy(update={"batch": settings.batch or _batch_for(network)})
        reference = Reference(Truth(network.blueprint, region), stage(report, "solving"))
        # The solver's time comes out of the budget, but never takes more than half of it.
        solving = time.monotonic() - started
        solving += expected_seconds(reference.truth, reference.seconds_for_a_row)
        left = max(settings.minutes - solving / 60, settings.minutes / 2)
        schedule = Schedule(network, region, settings, left)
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
        domain=spec.domain,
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


def _batch_for(network: Network) -> int:
    """More μ for more parameters, unless each is costly."""
    spec = network.blueprint.spec
    return (
        128
        if len(spec.parameters) > 1 and network.basis.size <= 128
        else 32
        if len(spec.axes) == 2
        else 64
    )


def has_interrupted_run(spec: Spec, store: Store) -> bool:
    return _snapshot_path(spec, store).exists()


def _snapshot_path(spec: Spec, store: Store) -> Path:
    fingerprint = hashlib.sha256(b"".join([spec.text.encode(), *spec.data.values()])).hexdigest()
    return store.root / "runs" / f"{spec.name}-{fingerprint[:12]}.safetensors"


def _override(settings: TrainingSettings, **given: float | None) -> TrainingSettings:
    chosen = {name: value for name, value in given.items() if value is not None}
    try:
        return TrainingSettings.model_validate(settings.model_dump() | chosen)
    except ValidationError as error:
        raise InvalidRequestError(first_problem(error)) from None
