"""Measuring a format 1 version again, since its own error model covers only the RMS."""

from dldmf_model import Checkpoint
from dldmf_model.network import Blueprint
from dldmf_model.storage import ERROR_MODEL

from ._package import with_errors
from ._reference import Reference
from ._run import Report, stage, training_mode
from ._truth import Truth


def remeasure(
    checkpoint: Checkpoint, *, samples: int | None = None, report: Report = lambda _: None
) -> Checkpoint:
    """The same version with today's error model, for `Store.keep_measurement`."""
    card = checkpoint.card
    blueprint = Blueprint.of(checkpoint)
    with training_mode(seed=0):
        reference = Reference(Truth(blueprint, card.validation.region), stage(report, "solving"))
        files, _ = with_errors(
            blueprint, checkpoint.files, reference, stage(report, "validating"), samples
        )
    return checkpoint.remeasured(files[ERROR_MODEL])
