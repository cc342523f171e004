"""Latent dynamics for solutions that come to rest, made to extrapolate in time."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from .._parts import Blueprint, Dynamics, Encoded

# With a parameter at its largest, every mode that it drives falls by e⁵ within the horizon.
_LEAST_DECAY = 5.0
_LARGEST_LOG = 10.0  # Keeps z finite for any μ.


class SettlingDynamics(Dynamics):
    """dz/dt = −Λ z, where each mode's rate is a learned, positive mix of some of the parameters.

    No mode is slow, so each has all but died out somewhere in training. Doubling μ only
    doubles the speed, so a small μ at a late time is in a state that training saw.
    Each subset of the parameters drives its own modes; z₀ is given by its logarithm.
    """

    drivers: Tensor

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        count, latent = len(blueprint.spec.parameters), blueprint.settings.latent
        subsets = torch.arange(latent) % (2**count - 1) + 1
        drivers = (subsets >> torch.arange(count)[:, None]) & 1
        self.register_buffer("drivers", drivers.float(), persistent=False)
        self.log_decay = nn.Parameter(1.5 * torch.randn(count, latent) - 0.5)
        self._least = _LEAST_DECAY / (blueprint.scales.rate * blueprint.spec.horizon)

    def forward(
        self, mu: Encoded, t: Float[Tensor, "#mu time"]
    ) -> tuple[Float[Tensor, "mu time latent"], Float[Tensor, "mu time latent"]]:
        scaled_rates = mu.scaled_rates[:, :-1].to(mu.code.dtype).abs()
        growth = (scaled_rates @ (-self.drivers * (self._least + self.log_decay.exp())))[:, None]
        start = mu.start.clamp(max=_LARGEST_LOG)
        z = (start[:, None] + t.to(scaled_rates.dtype)[..., None] @ growth).exp()
        return z, growth * z
