"""Latent dynamics made of damped rotations."""

import math

import torch
from jaxtyping import Float
from torch import Tensor, nn

from .._parts import Blueprint, Dynamics, Encoded


class ModalDynamics(Dynamics):
    """dz/dt = A(h_param) z, where A pairs the two halves of z in damped 2×2 rotations.

    In polar coordinates, in which z₀ is given, each pair's log radius and angle move along a
    straight line. So any t costs the same and is independent of the other times. No pair grows,
    so z cannot blow up.
    """

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        code, pairs = blueprint.settings.code, blueprint.settings.latent // 2
        shape = (len(blueprint.spec.parameters) + 1, pairs)
        self.frequency = nn.Parameter(0.03 * torch.randn(shape))
        self.log_decay = nn.Parameter(1.5 * torch.randn(shape) - 1.5)
        self.frequency_offset = nn.Parameter(0.01 * torch.randn(code, pairs))
        self.decay_gain = nn.Parameter(0.01 * torch.randn(code, pairs))
        self._horizon = blueprint.spec.horizon
        if blueprint.training.focus == "even":
            # A solution that keeps moving needs pairs that turn, slowly and quickly, and last.
            turns = torch.logspace(0.5, 1.5, pairs) / (blueprint.scales.rate * self._horizon)
            self.frequency.data *= turns / 0.03
            self.log_decay.data -= math.log(blueprint.scales.rate * self._horizon)

    def forward(
        self, mu: Encoded, t: Float[Tensor, "#mu time"]
    ) -> tuple[Float[Tensor, "mu time latent"], Float[Tensor, "mu time latent"]]:
        start, code, scaled_rates = mu.start, mu.code, mu.scaled_rates.to(mu.code.dtype)
        growth = scaled_rates.abs() @ -self.log_decay.exp() * (code @ self.decay_gain).exp()
        frequency = scaled_rates @ self.frequency + code @ (self.frequency_offset / self._horizon)

        # One product with [t, 1] is much quicker in onnxruntime than two broadcasts.
        lines = torch.cat([growth, frequency, start], dim=1).reshape(-1, 2, start.shape[1])
        clock = nn.functional.pad(t.to(code.dtype)[..., None], (0, 1), value=1.0)
        log_radius, angle = (clock @ lines).chunk(2, dim=-1)
        radius = log_radius.exp()
        first, second = radius * angle.cos(), radius * angle.sin()

        growth, frequency = growth[:, None], frequency[:, None]
        velocity = (growth * first - frequency * second, growth * second + frequency * first)
        return torch.cat([first, second], dim=-1), torch.cat(velocity, dim=-1)
