"""Turning a trained network into a checkpoint's files, with its measured errors."""

from collections.abc import Callable, Mapping

import safetensors.torch

from dldmf_model.network import Blueprint, Network, export_graphs
from dldmf_model.runtime import OnnxBackend, Surrogate
from dldmf_model.storage import ERROR_MODEL, WEIGHTS, Validation, data_file

from ._errors import TrainingError
from ._measure import measure
from ._reference import Reference

# Times the error of keeping the start. A run of a few seconds can be worse than that, and is safe.
_DIVERGED = 5.0


def as_served(blueprint: Blueprint, files: Mapping[str, bytes]) -> Surrogate:
    """The exported graph is what will answer, so it is what is measured."""
    return Surrogate(blueprint.spec, blueprint.basis, OnnxBackend(blueprint.spec, files, threads=1))


def export(network: Network, reference: Reference) -> tuple[dict[str, bytes], float]:
    """All of a checkpoint's files but its error model, and its mean error on the reference."""
    files, spec = export_graphs(network.cpu()), network.blueprint.spec
    mean_error = reference.mean_error(as_served(network.blueprint, files))
    if not mean_error <= _DIVERGED * max(1.0, reference.mean_error(None)):
        raise TrainingError(
            f"training diverged: the error against the solver is {mean_error:.3g} times the "
            "solution. Nothing was published. Try a lower learning_rate"
        )
    files[WEIGHTS] = safetensors.torch.save(network.state_dict())
    return files | {data_file(field): content for field, content in spec.data.items()}, mean_error


def with_errors(
    blueprint: Blueprint,
    files: Mapping[str, bytes],
    reference: Reference,
    report: Callable[[float], None],
    samples: int | None = None,
) -> tuple[dict[str, bytes], Validation]:
    found = measure(reference.truth, as_served(blueprint, files), report, samples)
    return {**files, ERROR_MODEL: found.error_model}, found.validation
