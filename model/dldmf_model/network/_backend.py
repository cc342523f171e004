"""Running a network with torch, which is how CUDA serves it."""

from collections.abc import Sequence
from dataclasses import replace

import safetensors.torch
import torch

from .._arrays import Array, Doubles, Singles
from .._checkpoint import WEIGHTS, Checkpoint
from ._network import Network
from ._stepped import SteppedDynamics


def load_network(checkpoint: Checkpoint) -> Network:
    card = checkpoint.card
    spec = replace(checkpoint.spec, training=card.training.settings)
    with torch.random.fork_rng(devices=[]):  # Loading must not disturb the caller's random numbers.
        network = Network(spec, card.network, card.scales)
    network.load_state_dict(safetensors.torch.load(checkpoint.files[WEIGHTS]))
    return network


class TorchBackend:
    """The weights and the grids' features stay on the device."""

    tile = 2**17
    threads = 1

    def __init__(self, network: Network, device: str) -> None:
        self._network, self._device = network.to(device).eval(), device
        self.points_for_a_time = network.decoder.points_for_a_time
        dynamics = network.dynamics
        self.step_size = dynamics.step_size if isinstance(dynamics, SteppedDynamics) else None

    def hold(self, features: Array) -> Array:
        return torch.tensor(features, device=self._device)

    def march(self, mu: Doubles, t: Doubles) -> None:
        """Tiles are so large here that each may as well step for itself."""

    def run(
        self,
        mu: Doubles,
        t: Doubles,
        features: Sequence[Array],
        initial: Singles,
        field: int,
        out: Singles | None = None,
        path: Singles | None = None,
    ) -> Singles:
        send = self.hold
        with torch.inference_mode():
            u = self._network(send(mu), send(t), features, send(initial), send([field]))
            return u.cpu().numpy() if out is None else torch.from_numpy(out).copy_(u).numpy()
