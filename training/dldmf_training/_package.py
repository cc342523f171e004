"""Turning a trained network into a checkpoint's files, with its measured errors."""

import numpy as np
import safetensors.numpy
import safetensors.torch

from dldmf_model.core import (
    DEFAULT_TOLERANCE,
    ERROR_MODEL,
    WEIGHTS,
    OnnxBackend,
    Surrogate,
    Validation,
    data_file,
    log_error,
)
from dldmf_model.network import Network, export_graphs

from ._error_fit import fit_error_model
from ._errors import TrainingError
from ._reference import Reference


def package(network: Network, reference: Reference) -> tuple[dict[str, bytes], Validation]:
    spec = network.blueprint.spec
    files = export_graphs(network.cpu())
    # The exported graph is what will answer, so it is what is measured.
    errors = reference.compare(Surrogate(spec, network.basis, OnnxBackend(files, threads=1)))
    mean_error = float(errors.overall[reference.judged].mean())
    if not mean_error <= max(1.0, 2 * reference.error_of_doing_nothing()):
        raise TrainingError(
            f"training diverged: the error against the solver is {mean_error:.3g} times the "
            "solution. Nothing was published. Try a lower learning_rate"
        )

    error_model = fit_error_model(reference, errors)
    in_time = reference.bin_ends <= reference.t[reference.in_time].max()
    estimates = np.exp(log_error(np, error_model, reference.mu[reference.in_region])[:, in_time])
    validation = Validation(
        region=reference.region,
        measured=reference.measured,
        samples=int(reference.in_region.sum()),
        unconverged=int(reference.in_region.sum() - reference.judged.sum()),
        mean_error=mean_error,
        worst_error=float(errors.by_time[reference.judged][:, reference.in_time].max()),
        trusted_share=float((estimates.max(axis=1) <= DEFAULT_TOLERANCE).mean()),
    )
    files[WEIGHTS] = safetensors.torch.save(network.state_dict())
    files[ERROR_MODEL] = safetensors.numpy.save(error_model)
    return files | {data_file(field): content for field, content in spec.data.items()}, validation
