"""The decoder that keeps space out of its MLP."""

import torch
from torch import Tensor, nn

from ._parts import Blueprint, Decoder


class SeparableDecoder(Decoder):
    """u = MLP([z; h_param]) · h_x: one MLP call for each time, then one matrix product."""

    output_scale: Tensor

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        settings, basis = blueprint.settings, blueprint.basis
        width = settings.width
        # The first layer is split in two, so that h_param's half runs once for each μ.
        self.from_state = nn.Linear(settings.latent, width, bias=False)
        self.from_code = nn.Linear(settings.code, width)
        # No biases: adding one costs as much as the product, and h_param can stand in for it.
        self.inner = nn.ModuleList(
            nn.Linear(width, width, bias=False) for _ in range(settings.depth - 1)
        )
        # Spectra fall off with the mode number, and so do the outputs' starting sizes.
        falloff = 1 / (1 + torch.arange(basis.size) % basis.modes)
        scale = torch.tensor(blueprint.scales.magnitude)[:, None] * falloff
        self.register_buffer("output_scale", scale.flatten(), persistent=False)
        self.output = nn.Parameter(1e-3 * torch.randn(width, scale.numel()))

    def forward(self, z: Tensor, code: Tensor) -> Tensor:
        hidden = nn.functional.silu(self.from_state(z) + self.from_code(code)[:, None])
        for layer in self.inner:
            hidden = nn.functional.silu(layer(hidden))
        return (hidden[:, 1:] - hidden[:, :1]) @ (self.output * self.output_scale)

    def matrices(self) -> list[Tensor]:
        return [self.from_state.weight, *self.inner.parameters(), self.output]

    def fuse(self, coefficients: Tensor, features: Tensor) -> Tensor:
        return coefficients @ features
