"""Turning a trained network into a checkpoint's files, with its measured errors."""

from collections.abc import Callable, Mapping

import safetensors.torch

from dldmf_model.network import Blueprint, Network, export_graphs
from dldmf_model.runtime import OnnxBackend, Surrogate
from dldmf_model.storage import BASIS, ERROR_MODEL, WEIGHTS, Validation, data_file, write_basis

from ._errors import TrainingError
from ._judge import Judge
from ._objective import Objective

# Times the error of keeping the start. A run of a few seconds can be worse than that, and is safe.
_DIVERGED = 5.0


def as_served(blueprint: Blueprint, files: Mapping[str, bytes]) -> Surrogate:
    """The exported graph is what will answer, so it is what is measured."""
    return Surrogate(
        blueprint.spec, blueprint.output_basis, OnnxBackend(blueprint.spec, files, threads=1)
    )


def export(network: Network, objective: Objective) -> tuple[dict[str, bytes], float]:
    """All of a checkpoint's files but its error model, and its mean error on the reference."""
    files, spec = export_graphs(network.cpu()), network.blueprint.spec
    mean_error = objective.mean_error(as_served(network.blueprint, files))
    if not mean_error <= _DIVERGED * max(1.0, objective.mean_error(None)):
        raise TrainingError(
            f"training diverged: its error is {mean_error:.3g} times the "
            "solution. Nothing was published. Try a lower learning_rate"
        )
    files[WEIGHTS] = safetensors.torch.save(network.state_dict())
    if basis := network.blueprint.reduced_basis:
        files[BASIS] = write_basis(basis)
    return files | {data_file(field): content for field, content in spec.data.items()}, mean_error


def finished(
    network: Network,
    objective: Objective,
    files: Mapping[str, bytes],
    report: Callable[[float], None],
    judge: Judge | None = None,
) -> tuple[dict[str, bytes], Validation]:
    """The files with their error model."""
    found = (judge or objective.judge()).measure(as_served(network.blueprint, files), report)
    validation = found.validation.model_copy(update={"limit": objective.limit(network)})
    return {**files, **objective.files(), ERROR_MODEL: found.error_model}, validation
