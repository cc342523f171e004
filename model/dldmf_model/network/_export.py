"""Export to ONNX, which is how a CPU serves a network without importing torch."""

import logging
import warnings

import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass

from ._network import Network

_OPSET = 21


def export_onnx(network: Network) -> bytes:
    """The graph of `Network.forward`, with its weights, for inputs of any size."""
    spec, size = network.blueprint.spec, network.basis.size
    rows, blocks, times, points = map(torch.export.Dim, ("mu", "block", "time", "point"))
    # Each axis has its own size above 1, so that the exporter ties none of them down.
    inputs = {
        "mu": (torch.ones(2, len(spec.parameters), dtype=torch.float64), {0: rows}),
        "t": (torch.ones(3, 5, dtype=torch.float64), {0: blocks, 1: times}),
        "features": (torch.ones(3, size, 7), {0: blocks, 2: points}),
        "initial": (torch.ones(2, len(spec.fields), size), {0: rows}),
        "field": (torch.zeros(1, dtype=torch.int64), {}),
    }
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network.eval(),
            tuple(example for example, _ in inputs.values()),
            input_names=list(inputs),
            output_names=["u"],
            dynamic_shapes={name: axes for name, (_, axes) in inputs.items()},
            opset_version=_OPSET,
            verbose=False,
        )
    assert program is not None
    # The exporter notes stack traces, and with them the paths of the machine that trained.
    ClearMetadataAndDocStringPass()(program.model)
    return program.model_proto.SerializeToString()
