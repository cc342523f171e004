"""Running a network with torch, which is how CUDA serves it."""

import safetensors.torch
import torch

from .._arrays import Array, Doubles, Singles
from .._checkpoint import WEIGHTS, Checkpoint
from ._network import Network


def load_network(checkpoint: Checkpoint) -> Network:
    with torch.random.fork_rng(devices=[]):  # Loading must not disturb the caller's random numbers.
        network = Network(checkpoint.spec, checkpoint.card.network, checkpoint.card.scales)
    network.load_state_dict(safetensors.torch.load(checkpoint.files[WEIGHTS]))
    return network


class TorchBackend:
    tile = 2**18

    def __init__(self, network: Network, device: str) -> None:
        self._network = network.to(device).eval()
        self._device = device

    def encode(self, x: Doubles) -> Array:
        with torch.inference_mode():
            return self._network.spatial_encoder(self._send(x))

    def run(
        self, mu: Doubles, t: Doubles, features: Array, initial: Singles, field: int
    ) -> Singles:
        send = self._send
        with torch.inference_mode():
            u = self._network(send(mu), send(t), features, send(initial), send([field]))
        return u.cpu().numpy()

    def _send(self, values: Array) -> torch.Tensor:
        return torch.tensor(values, device=self._device)
