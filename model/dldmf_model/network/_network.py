"""DLDMF's five parts, put together."""

from collections.abc import Callable, Mapping
from typing import TypeVar

import torch
from torch import Tensor, nn

from .._errors import SpecError, unknown
from .._settings import NetworkSettings, Scales
from .._spec import Spec
from ._encoders import ParameterEncoder, SpatialEncoder
from ._modal import ModalDynamics
from ._parts import Blueprint, Decoder, Dynamics
from ._separable import SeparableDecoder

DYNAMICS: dict[str, Callable[[Blueprint], Dynamics]] = {"modal": ModalDynamics}
DECODERS: dict[str, Callable[[Blueprint], Decoder]] = {"separable": SeparableDecoder}

_Part = TypeVar("_Part")


def _choose(kind: str, name: str, choices: Mapping[str, _Part]) -> _Part:
    if name not in choices:
        raise SpecError(f"network: {unknown(kind, name, choices)}")
    return choices[name]


class Network(nn.Module):
    """u(x, t; μ) = decoder(h_x, z(t), h_param), with dz/dt = f(z, h_param) and z₀ = g(h_param).

    Beside z runs a latent shift with a learned speed, which carries the field along x. The
    initial condition is exact in the basis, because the decoder gives only the change from it.
    μ and t are float64 and in the user's units.
    """

    def __init__(self, spec: Spec, settings: NetworkSettings, scales: Scales) -> None:
        super().__init__()
        self.blueprint = blueprint = Blueprint(spec, settings, scales)
        self.basis = blueprint.basis
        self.parameter_encoder = ParameterEncoder(blueprint)
        self.spatial_encoder = SpatialEncoder(blueprint)
        self.initial_state = nn.Linear(settings.code, settings.latent)
        self.dynamics = _choose("dynamics", settings.dynamics, DYNAMICS)(blueprint)
        self.decoder = _choose("decoder", settings.decoder, DECODERS)(blueprint)
        self.shift_speed = nn.Parameter(torch.zeros(len(spec.parameters) + 1, 1))

    def _evolve(self, mu: Tensor, t: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """h_param; z and dz/dt at 0 and then at t [mu or 1, time]; the shift's turns per time."""
        code, pace = self.parameter_encoder(mu)
        from_zero = nn.functional.pad(t, (1, 0))
        z, velocity = self.dynamics(self.initial_state(code), code, pace, from_zero)
        return code, z, velocity, pace @ (self.shift_speed.double() / (2 * torch.pi))

    def forward(
        self, mu: Tensor, t: Tensor, features: Tensor, initial: Tensor, field: Tensor
    ) -> Tensor:
        """One field on blocks of times × points, as [mu, block, time, point].

        mu is [mu, parameter], t [block, time], `features` the spatial encoder's output for
        x [block, point], `initial` [mu, field, coefficient] and `field` one index, as [1].
        """
        times = t.reshape(1, -1)
        code, z, _, speed = self._evolve(mu, times)
        moving = self.decoder(z, code)
        if (fields := len(self.blueprint.spec.fields)) > 1:
            moving = moving.unflatten(2, (fields, -1)).index_select(2, field).flatten(2)
            initial = initial.index_select(1, field)
        coefficients = self.basis.translate(moving + initial, (speed @ times)[..., None])
        return self.decoder.fuse(coefficients.reshape(-1, *t.shape, self.basis.size), features)

    def spectrum_and_rate(self, mu: Tensor, t: Tensor, initial: Tensor) -> tuple[Tensor, Tensor]:
        """u and ∂u/∂t at t [mu, time], as spectra [mu, time, field, mode].

        Time acts only through the latent state, so ∂u/∂t is dz/dt pushed forward through the
        decoder (Eq. 13 of the paper), plus the transport by the shift.
        """
        code, z, velocity, speed = self._evolve(mu, t)
        tangent = nn.functional.pad(velocity[:, 1:], (0, 0, 1, 0))  # z₀ does not move.
        change, rate = torch.func.jvp(lambda z: self.decoder(z, code), (z,), (tangent,))[:2]
        both = torch.stack([change + initial.flatten(1)[:, None], rate]).unflatten(
            3, initial.shape[1:]
        )
        spectrum, rate = self.basis.from_coefficients(
            self.basis.translate(both, (speed * t)[..., None, None])
        )
        transport = (speed * self.basis.length).to(z.dtype)[..., None, None]
        return spectrum, rate - transport * self.basis.derivative(1, z) * spectrum
