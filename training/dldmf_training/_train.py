"""From a spec to a validated checkpoint."""

import hashlib
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from pydantic import ValidationError

from dldmf_model import Checkpoint, InvalidRequestError, Spec, Store
from dldmf_model.core import (
    Description,
    Device,
    OnnxBackend,
    Region,
    Surrogate,
    TrainingRecord,
    TrainingSettings,
    choose_device,
    first_problem,
)
from dldmf_model.network import Network, export_onnx

from ._descent import Descent
from ._errors import TrainingError
from ._scales import measure_scales
from ._snapshot import load_snapshot, save_snapshot
from ._validation import Reference

_SNAPSHOT_SECONDS = 5.0


@dataclass(frozen=True)
class Progress:
    """What a run is doing, and how much of that stage is done, from 0 to 1."""

    stage: str
    fraction: float


Report = Callable[[Progress], None]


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
    with _training_mode(settings.seed):
        network = Network(spec, spec.network, scales).to(place)
        descent = Descent(network, region, settings)
        if saved:
            descent.restore(saved)
        _descend(descent, path, report)

    reference = Reference(
        spec, scales, region, network.basis, lambda done: report(Progress("validating", done))
    )
    graph = export_onnx(network.cpu())
    description = Description(
        name=spec.name,
        description=spec.description,
        parameters=list(spec.parameters),
        fields=list(spec.fields),
        domain=spec.domain,
        spec=spec.text,
        network=spec.network,
        scales=scales,
        training=TrainingRecord(
            settings=settings, steps=descent.steps, seconds=round(descent.seconds, 1), device=place
        ),
        # The exported graph is what will answer, so it is what is measured.
        validation=reference.judge(
            Surrogate(spec, network.basis, OnnxBackend(graph, network.basis))
        ),
    )
    weights = safetensors.torch.save(network.state_dict())
    checkpoint = Checkpoint.create(description, weights=weights, graph=graph)
    store.add(checkpoint)
    path.unlink(missing_ok=True)
    return checkpoint


def _descend(descent: Descent, path: Path, report: Report) -> None:
    saved_at = -_SNAPSHOT_SECONDS
    while descent.progress < 1:
        descent.step()
        if time.monotonic() - saved_at > _SNAPSHOT_SECONDS or descent.progress >= 1:
            save_snapshot(path, descent.state() | {"settings": descent.settings.model_dump()})
            saved_at = time.monotonic()
        report(Progress("training", descent.progress))


def _fingerprint(spec: Spec) -> str:
    return hashlib.sha256(spec.text.encode()).hexdigest()[:12]


def _override(settings: TrainingSettings, **given: float | None) -> TrainingSettings:
    chosen = {name: value for name, value in given.items() if value is not None}
    try:
        return TrainingSettings.model_validate(settings.model_dump() | chosen)
    except ValidationError as error:
        raise InvalidRequestError(first_problem(error)) from None


@contextmanager
def _training_mode(seed: int) -> Iterator[None]:
    """One thread: the tensors are too small to share out, and results do not vary with cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # Decayed latent modes would slow every product.
    try:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)
