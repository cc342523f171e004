"""DLDMF's five parts, put together."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import safetensors.torch
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from ..storage import WEIGHTS, Checkpoint
from ..support import SpecError, unknown
from ._encoders import ParameterEncoder
from ._parts import Blueprint, Decoder, Dynamics, Encoded, Jet, Trajectory
from .decoders import ConcatDecoder, DirectDecoder, ReducedDecoder, SeparableDecoder
from .dynamics import (
    ModalDynamics,
    NeuralDynamics,
    QuadraticDynamics,
    RelaxingDynamics,
    SettlingDynamics,
    SteppedDynamics,
)

DYNAMICS: dict[str, Callable[[Blueprint], Dynamics]] = {
    "modal": ModalDynamics,
    "neural": NeuralDynamics,
    "quadratic": QuadraticDynamics,
    "relaxing": RelaxingDynamics,
    "settling": SettlingDynamics,
}
DECODERS: dict[str, Callable[[Blueprint], Decoder]] = {
    "separable": SeparableDecoder,
    "concat": ConcatDecoder,
    "direct": DirectDecoder,
}

_Part = TypeVar("_Part")


def _choose(kind: str, name: str, choices: Mapping[str, _Part]) -> _Part:
    if name not in choices:
        raise SpecError(f"network: {unknown(kind, name, choices)}")
    return choices[name]


class Network(nn.Module):
    """u(x, t; μ) = decoder(h_x, z(t), h_param), with dz/dt = f(z, h_param) and z₀ = g(h_param).

    μ [mu, parameter] and t are float64 and in the user's units. `initial` is the initial
    condition as coefficients [mu, field, coefficient].
    """

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.blueprint, settings = blueprint, blueprint.settings
        self.basis = blueprint.output_basis
        self.parameter_encoder = ParameterEncoder(blueprint)
        self.initial_state = nn.Linear(settings.code, settings.latent)
        self.dynamics = _choose("dynamics", settings.dynamics, DYNAMICS)(blueprint)
        decoders = DECODERS if blueprint.reduced_basis is None else {"separable": ReducedDecoder}
        self.decoder = _choose("decoder", settings.decoder, decoders)(blueprint)
        self.spatial_encoder = self.decoder.spatial_encoder()

    def encode(self, mu: Float[Tensor, "mu parameter"]) -> Encoded:
        code, scaled_rates = self.parameter_encoder(mu)
        return Encoded(code, scaled_rates, self.initial_state(code))

    def evolve(
        self,
        mu: Float[Tensor, "mu parameter"],
        t: Float[Tensor, "#mu time"],
        path: Float[Tensor, "mu node latent"] | None = None,
    ) -> Trajectory:
        encoded, from_zero = self.encode(mu), nn.functional.pad(t, (1, 0))
        if path is not None and isinstance(self.dynamics, SteppedDynamics):
            return Trajectory(encoded, t, *self.dynamics.follow(encoded, from_zero, path))
        return Trajectory(encoded, t, *self.dynamics(encoded, from_zero))

    def forward(
        self,
        mu: Float[Tensor, "mu parameter"],
        t: Float[Tensor, "block time"],
        features: Sequence[Float[Tensor, "block feature _points"]],
        initial: Float[Tensor, "mu field size"],
        field: Int[Tensor, "1"],
        path: Float[Tensor, "mu node latent"] | None = None,
    ) -> Float[Tensor, "mu block time *point"]:
        """One field on blocks of times × points, as [mu, block, time, *point].

        t is [block, time], `features` are the basis's for each axis, as [block, feature, point],
        and `field` is one index, as [1]. `path` is for stepped dynamics that were run elsewhere.
        """
        trajectory = self.evolve(mu, t.reshape(1, -1), path)
        return self.decoder(trajectory, self.spatial_encoder(features), initial, field)

    def jet(
        self,
        mu: Float[Tensor, "mu parameter"],
        t: Float[Tensor, "#mu time"],
        initial: Float[Tensor, "mu field size"],
    ) -> Jet:
        """The solution and its derivatives at t [mu, time]."""
        return self.decoder.jet(self.evolve(mu, t), self.spatial_encoder, initial)


def load_network(checkpoint: Checkpoint) -> Network:
    """A checkpoint's network, with its weights, on the CPU."""
    with torch.random.fork_rng(devices=[]):  # Loading must not disturb the caller's random numbers.
        network = Network(Blueprint.of(checkpoint))
    network.load_state_dict(safetensors.torch.load(checkpoint.files[WEIGHTS]))
    return network
