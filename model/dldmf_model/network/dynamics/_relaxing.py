"""Latent dynamics for stiff problems, whose time scales lie decades apart."""

import math

import torch
from jaxtyping import Float
from torch import Tensor, nn

from ...support import SpecError
from .._parts import Blueprint, Dynamics, Encoded

_SLOWEST = 0.3  # Over the horizon.
_LARGEST_LOG = 12.0  # Keeps a rate finite for any μ.
_LEAST_SHARE = 1e-3  # Of a parameter's largest value.
_FOR_FRONTS = (0.6, 200.0, 2.0)  # The least and the most radians in the horizon, and in a decay.
_FOR_WAVES = (0.15, 2.5)  # As multiples of the solution's own frequency.


class RelaxingDynamics(Dynamics):
    """dz/dt = −Λ(h_param) z, with rates that are spread evenly over the decades.

    Each mode sets out at t = 0, or rests until one of the times at which a load jumps. Some pairs
    of modes also turn, as the coefficients of a moving front or a wave do.
    """

    begins: Tensor

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        settings, scales = blueprint.settings, blueprint.scales
        self._horizon = horizon = blueprint.spec.horizon or 1.0
        self._decays = decays = settings.latent - 2 * (pairs := settings.turning_pairs)
        if decays < 0:
            raise SpecError("network: turning_pairs is more than half of latent")
        begins = torch.tensor((0.0, *scales.restarts), dtype=torch.float64)
        order = torch.arange(decays + pairs) % len(begins)
        order[decays:] *= not scales.cycles
        self.register_buffer("begins", begins[order], persistent=False)

        fastest = horizon / (scales.earliest or horizon / 1000)
        *turns, quality = _FOR_FRONTS
        log_turns = torch.linspace(math.log(turns[0]), math.log(turns[1]), pairs)
        log_damping = 0.3 * torch.randn(pairs) - math.log(quality)
        # Every third pair lasts, for the ripples that a dispersive wave sheds.
        log_damping[::3] = torch.minimum(log_damping, -log_turns)[::3]
        if scales.cycles:
            log_turns = (2 * math.pi * scales.cycles * torch.linspace(*_FOR_WAVES, pairs)).log()
            log_damping = math.log(_SLOWEST) - log_turns
        self.log_rate = nn.Linear(settings.code, decays + pairs)
        nn.init.normal_(self.log_rate.weight, std=0.01)
        log_decays = torch.linspace(math.log(_SLOWEST), math.log(fastest), decays)
        self.log_rate.bias.data = torch.cat([log_decays, log_turns])
        self.exponents, self._rate = None, scales.rate
        if scales.exponents:
            # A wave's phase is so sensitive to its speed that h_param alone cannot follow it.
            exponents = torch.tensor([*scales.exponents, 0.0])
            self.exponents = nn.Parameter(exponents[:, None].repeat(1, decays + pairs))
        self.log_damping = nn.Parameter(log_damping) if pairs else None
        """For each pair, of its rate of decay over its frequency."""

    def forward(
        self, mu: Encoded, t: Float[Tensor, "#mu time"]
    ) -> tuple[Float[Tensor, "mu time latent"], Float[Tensor, "mu time latent"]]:
        age = (t[..., None] - self.begins).to(mu.code.dtype).clamp(min=0.0)
        log_rate = self.log_rate(mu.code)
        if self.exponents is not None:
            shares = (mu.scaled_rates / self._rate).to(mu.code.dtype).abs().clamp(min=_LEAST_SHARE)
            log_rate = log_rate + shares.log() @ self.exponents
        rate = (log_rate.clamp(max=_LARGEST_LOG).exp() / self._horizon)[:, None]
        phase, start, count = rate * age, 1 + mu.start[:, None], self._decays
        rate = rate * (t[..., None] >= self.begins)
        z = start[..., :count] * (-phase[..., :count]).exp()
        velocity = -rate[..., :count] * z
        if self.log_damping is None:
            return z, velocity
        angle, damping = phase[..., count:], self.log_damping.exp()
        radius, (along, across) = (-damping * angle).exp(), start[..., count:].chunk(2, dim=-1)
        cosine, sine = radius * angle.cos(), radius * angle.sin()
        turning = (-along * (damping * cosine + sine), across * (cosine - damping * sine))
        return (
            torch.cat([z, along * cosine, across * sine], dim=-1),
            torch.cat([velocity, *(rate[..., count:] * own for own in turning)], dim=-1),
        )
