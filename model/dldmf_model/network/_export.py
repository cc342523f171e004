"""Export to ONNX, which is how a CPU serves a network without importing torch."""

import logging
import warnings
from collections.abc import Mapping
from typing import Any

import torch
from jaxtyping import Float
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import Tensor, nn

from ..storage import GRAPH, STEP_GRAPH
from ._network import Network
from .dynamics import SteppedDynamics

_OPSET = 21


class _Step(nn.Module):
    def __init__(self, network: Network, dynamics: SteppedDynamics) -> None:
        super().__init__()
        self.network, self.dynamics = network, dynamics

    def forward(
        self, mu: Float[Tensor, "mu parameter"], offset: Float[Tensor, "mu latent"]
    ) -> Tensor:
        return self.dynamics.advance(self.network.encode(mu), offset)


def export_graphs(network: Network) -> dict[str, bytes]:
    """`Network.forward` for inputs of any size, and for stepped dynamics one step, by file name."""
    spec, settings = network.blueprint.spec, network.blueprint.settings
    axes = spec.domain.grid_axes
    rows, blocks, times, nodes = map(torch.export.Dim, ("mu", "block", "time", "node"))
    # Each axis has its own size above 1, so that the exporter ties none of them down.
    mu = (torch.ones(2, len(spec.parameters), dtype=torch.float64), {0: rows})
    inputs: dict[str, Any] = {
        "mu": mu,
        "t": (torch.zeros(3, 5, dtype=torch.float64), {0: blocks, 1: times}),
        "features": (
            [torch.ones(3, network.basis.feature_count, 7 + 4 * i) for i in range(len(axes))],
            [{0: blocks, 2: torch.export.Dim(axis)} for axis in axes],
        ),
        "initial": (torch.ones(2, network.decoder.channels, network.basis.size), {0: rows}),
        "field": (torch.zeros(1, dtype=torch.int64), {}),
    }
    names = ["mu", "t", *axes, "initial", "field"]
    graphs, notes = {}, {"points_for_a_time": network.decoder.points_for_a_time}
    if isinstance(network.dynamics, SteppedDynamics):
        inputs["path"] = (torch.ones(2, 13, settings.latent), {0: rows, 1: nodes})
        names.append("path")
        step = {"mu": mu, "offset": (torch.ones(2, settings.latent), {0: rows})}
        step_notes = {"step_size": network.dynamics.step_size}
        graphs[STEP_GRAPH] = _export(_Step(network, network.dynamics), step, list(step), step_notes)
    return graphs | {GRAPH: _export(network, inputs, names, notes)}


def _export(
    module: nn.Module, inputs: dict[str, Any], names: list[str], notes: Mapping[str, float]
) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module.eval(),
            tuple(example for example, _ in inputs.values()),
            input_names=names,
            output_names=["result"],
            dynamic_shapes={name: axes for name, (_, axes) in inputs.items()},
            opset_version=_OPSET,
            verbose=False,
        )
    assert program is not None
    # The exporter notes stack traces, and with them the paths of the machine that trained.
    ClearMetadataAndDocStringPass()(program.model)
    program.model.metadata_props.update({key: repr(value) for key, value in notes.items()})
    return program.model_proto.SerializeToString()
