"""From a spec to a validated checkpoint."""

import hashlib
import math
import time
from pathlib import Path

from pydantic import ValidationError

from dldmf_model import Checkpoint, InvalidRequestError, Spec, Store
from dldmf_model.core import (
    Description,
    Device,
    Region,
    TrainingRecord,
    TrainingSettings,
    choose_device,
    first_problem,
)
from dldmf_model.network import Network

from ._descent import Descent
from ._errors import TrainingError
from ._package import package
from ._reference import Reference
from ._run import Progress, Report, stage, training_mode
from ._scales import measure_scales
from ._snapshot import load_snapshot, save_snapshot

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
) -> Checkpoint:
    """Train from the equation alone, measure against the solver, and publish to the store.

    `minutes`, `steps` and `seed` override the spec's `[training]` table. The run saves its state
    every few seconds, and with `resume` it carries on from there, under the settings it had.
    """
    path = store.root / "runs" / f"{spec.name}-{_fingerprint(spec)}.safetensors"
    if resume and not path.exists():
        raise TrainingError(
            f"{store.root} holds no interrupted run of this spec. Resuming needs the same store "
            "and an unchanged spec; otherwise start afresh"
        )
    saved = load_snapshot(path) if resume else None
    base = TrainingSettings(**saved["settings"]) if saved else spec.training
    settings = _override(base, minutes=minutes, steps=steps, seed=seed)

    scales, region, place = measure_scales(spec), Region.of(spec), choose_device(device)
    with training_mode(settings.seed):
        network = Network(spec, spec.network, scales).to(place)
        descent = Descent(network, region, settings)
        if saved:
            descent.restore(saved)
        _descend(descent, path, report)
        reference = Reference(network.blueprint, region, stage(report, "validating"))
        files, validation = package(network, reference)

    description = Description(
        name=spec.name,
        description=spec.description,
        parameters=list(spec.parameters),
        fields=list(spec.outputs),
        domain=spec.domain,
        spec=spec.text,
        network=spec.network,
        scales=scales,
        training=TrainingRecord(
            settings=settings, steps=descent.steps, seconds=round(descent.seconds, 1), device=place
        ),
        validation=validation,
    )
    checkpoint = Checkpoint.create(description, files)
    store.add(checkpoint)
    path.unlink(missing_ok=True)
    return checkpoint


def _descend(descent: Descent, path: Path, report: Report) -> None:
    saved_at = -math.inf
    while descent.progress < 1:
        descent.step()
        if time.monotonic() - saved_at > _SNAPSHOT_SECONDS or descent.progress >= 1:
            save_snapshot(path, descent.state() | {"settings": descent.settings.model_dump()})
            saved_at = time.monotonic()
        report(Progress("training", descent.progress))


def _fingerprint(spec: Spec) -> str:
    return hashlib.sha256(b"".join([spec.text.encode(), *spec.data.values()])).hexdigest()[:12]


def _override(settings: TrainingSettings, **given: float | None) -> TrainingSettings:
    chosen = {name: value for name, value in given.items() if value is not None}
    try:
        return TrainingSettings.model_validate(settings.model_dump() | chosen)
    except ValidationError as error:
        raise InvalidRequestError(first_problem(error)) from None
