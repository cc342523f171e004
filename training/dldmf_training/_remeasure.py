"""Measuring a format 1 version again, since its own error model covers only the RMS."""

from dldmf_model import Checkpoint
from dldmf_model.network import Blueprint

from ._measure import measure
from ._package import as_served
from ._reference import Reference
from ._run import Report, stage, training_mode
from ._spectral_truth import SpectralTruth
from ._trial import Trial
from ._workers import Workers


def remeasure(
    checkpoint: Checkpoint, *, samples: int | None = None, report: Report = lambda _: None
) -> Checkpoint:
    """The same version with today's error model, for `Store.keep_measurement`."""
    blueprint = Blueprint.of(checkpoint)
    with training_mode(seed=0):
        truth = SpectralTruth(blueprint, checkpoint.card.validation.region, Workers())
        Reference.solve(
            truth, stage(report, "solving")
        )  # It shows how many modes the solver needs.
        surrogate = as_served(blueprint, checkpoint.files)
        found = measure(Trial(truth, samples), surrogate, stage(report, "validating"))
    return checkpoint.remeasured(found.error_model)
