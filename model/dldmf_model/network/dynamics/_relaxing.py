"""Latent dynamics for stiff problems, whose time scales lie decades apart."""

import math

import torch
from jaxtyping import Float
from torch import Tensor, nn

from .._parts import Blueprint, Dynamics, Encoded

_SLOWEST = 0.3  # Over the horizon.
_LARGEST_LOG = 12.0  # Keeps a rate finite for any μ.
_FASTEST_TURNS = 2.0  # Times the solution's own cycles.
_DECAYS_BESIDE_WAVES = 16
_FREQUENCY_GAIN = 1.0


class RelaxingDynamics(Dynamics):
    """dz/dt = −Λ(h_param) z, with rates that are spread evenly over the decades.

    Each mode sets out at t = 0, or rests until one of the times at which a load jumps. If the
    solution swings back and forth, most modes come in pairs that also turn.
    """

    begins: Tensor

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        settings, scales = blueprint.settings, blueprint.scales
        self._horizon = horizon = blueprint.spec.horizon or 1.0
        self._pairs = max(settings.latent - _DECAYS_BESIDE_WAVES, 0) // 2 if scales.cycles else 0
        decays = settings.latent - 2 * self._pairs
        begins = torch.tensor((0.0, *scales.restarts), dtype=torch.float64)
        self.register_buffer("begins", begins[torch.arange(decays) % len(begins)], persistent=False)
        fastest = horizon / (scales.earliest or horizon / 1000)
        self.log_rate = nn.Linear(settings.code, decays)
        nn.init.normal_(self.log_rate.weight, std=0.01)
        self.log_rate.bias.data = torch.linspace(math.log(_SLOWEST), math.log(fastest), decays)
        if self._pairs:
            # In units of the solution's own frequency, so that one learning rate suits any.
            self._unit = 2 * math.pi * scales.cycles / horizon
            self._per_rate = self._unit / scales.rate
            self.frequency = nn.Linear(settings.code, self._pairs)
            nn.init.zeros_(self.frequency.weight)
            shares = torch.arange(1, self._pairs + 1) / self._pairs
            self.frequency.bias.data = _FASTEST_TURNS * shares**1.5 / _FREQUENCY_GAIN
            count = len(blueprint.spec.parameters) + 1
            self.speed = nn.Parameter(torch.zeros(count, self._pairs))
            self.log_damping = nn.Parameter(torch.full((self._pairs,), -1.0))

    def forward(
        self, mu: Encoded, t: Float[Tensor, "#mu time"]
    ) -> tuple[Float[Tensor, "mu time latent"], Float[Tensor, "mu time latent"]]:
        age = (t[..., None] - self.begins).to(mu.code.dtype).clamp(min=0.0)
        rate = (self.log_rate(mu.code).clamp(max=_LARGEST_LOG).exp() / self._horizon)[:, None]
        z = (1 + mu.start[:, None, : len(self.begins)]) * (-rate * age).exp()
        velocity = -rate * z * (t[..., None] >= self.begins)
        if not self._pairs:
            return z, velocity
        log_radius, phase = mu.start[:, None, len(self.begins) :].chunk(2, dim=-1)
        by_speed = mu.scaled_rates.to(mu.code.dtype) @ (self.speed * self._per_rate)
        frequency = (_FREQUENCY_GAIN * (self.frequency(mu.code) * self._unit + by_speed))[:, None]
        damping, clock = self.log_damping.exp() / self._horizon, age[..., :1]
        radius = (log_radius.clamp(max=_LARGEST_LOG) - damping * clock).exp()
        angle = phase + frequency * clock
        first, second = radius * angle.cos(), radius * angle.sin()
        turning = (-damping * first - frequency * second, frequency * first - damping * second)
        return torch.cat([z, first, second], dim=-1), torch.cat([velocity, *turning], dim=-1)
