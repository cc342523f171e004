"""The layout of an error model's file."""

import numpy as np
import safetensors.numpy

from ..problem import Output, Spec, learned_outputs
from ..support import CheckpointError, Doubles


def modelled_outputs(spec: Spec) -> dict[str, list[Output]]:
    """The outputs of each of the error model's two networks, in the order of its last layer."""
    values = learned_outputs(spec)
    derivatives = [
        output._replace(along=along)
        for output in values
        for along in (*spec.parameters, *spec.derivative_coordinates)
        if not (output.is_flux and along in spec.axes)
    ]
    return {"values": values, "derivatives": derivatives}


def read_error_model(
    spec: Spec, content: bytes
) -> tuple[Doubles, Doubles, dict[str, dict[str, Doubles]]]:
    """The box [low or high, parameter], the bins' ends and the networks, all of checked shapes."""
    try:
        arrays = safetensors.numpy.load(content)
        count, bins = len(spec.parameters), arrays["bin_ends"].size
        expected, networks = {"box": (2, count), "bin_ends": (max(bins, 1),)}, {}
        for name, outputs in modelled_outputs(spec).items():
            if name == "derivatives" and f"{name}.inner" not in arrays:
                continue
            width, size = len(arrays[f"{name}.inner"]), 2 * bins * len(outputs)
            shapes = {
                "magnifier": (1, count),
                "first": (2 * count + 1, width),
                "inner": (width, width),
                "inner_bias": (1, width),
                "output": (width, size),
                "output_bias": (1, size),
            }
            expected |= {f"{name}.{key}": shape for key, shape in shapes.items()}
            networks[name] = {key: arrays[f"{name}.{key}"] for key in shapes}
    except (safetensors.SafetensorError, KeyError, TypeError) as error:
        raise CheckpointError(f"its error model is corrupt: {error!r}") from None
    for key, shape in expected.items():
        if key not in arrays or arrays[key].shape != shape or not np.isfinite(arrays[key]).all():
            raise CheckpointError(f"its error model is corrupt: {key} must be finite and {shape}")
    return arrays["box"], arrays["bin_ends"], networks
