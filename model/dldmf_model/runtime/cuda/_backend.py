"""Running a network with torch, which is how CUDA serves it."""

from collections.abc import Sequence
from threading import Lock

import numpy as np
import torch
from jaxtyping import Float, Float32, Float64
from numpy import ndarray
from torch import Tensor

from ...network import Network, SteppedDynamics, full_precision
from ...support import Array, MuBatch, Singles
from ._batcher import Batcher
from ._recordings import Recordings

# In pairs of μ and t.
_MOST_PAIRS_TO_MERGE = 2**9
_MOST_PAIRS_TO_RECORD = 2**12
# A process can record only one CUDA graph at a time, and a replay's memory serves one caller.
_cuda_turn = Lock()


class TorchBackend:
    """The weights and the grids' features stay on the device.

    Small calls cost little but their launches. So those that wait for the device at the same time
    go as one batch, and on CUDA their launches are replayed from a recording.
    """

    tile = largest_tile = 2**17
    threads = 1

    def __init__(self, network: Network, device: str) -> None:
        self._network, self._device = network.to(device).eval(), device
        self.points_for_a_time = network.decoder.points_for_a_time
        dynamics = network.dynamics
        self.step_size = dynamics.step_size if isinstance(dynamics, SteppedDynamics) else None
        self._batcher, self._recordings = Batcher(), Recordings(self._forward, device)

    def to_device(self, features: Float32[ndarray, "block feature point"]) -> Array:
        return torch.tensor(features, device=self._device)

    def march(self, mu: MuBatch, t: Float64[ndarray, "block time"]) -> None:
        """Tiles are so large here that each may as well step for itself."""

    def run(
        self,
        mu: MuBatch,
        t: Float64[ndarray, "block time"],
        features: Sequence[Float[Array, "block feature _points"]],
        initial: Float32[ndarray, "mu field size"],
        field: int,
        out: Float32[ndarray, "mu block time *point"] | None = None,
        path: Float32[ndarray, "mu node latent"] | None = None,
    ) -> Float32[ndarray, "mu block time *point"]:
        def solve(mu: MuBatch, initial: Singles) -> Singles:
            return self._launch([mu, t, initial, np.array([field], np.int64)], features)

        if len(mu) * t.size > _MOST_PAIRS_TO_MERGE:
            u = solve(mu, initial)
        else:
            # Held features are the same objects for the same grid, and outlive the call.
            grid = (t.shape, t.tobytes(), field, *map(id, features))
            u = self._batcher.run(grid, solve, mu, initial)
        if out is None:
            return u.copy()  # So that no caller keeps pinned memory.
        out[...] = u
        return out

    def run_with_tangents(self, *_: object, **__: object) -> None:
        raise NotImplementedError("derivatives are taken on the CPU")

    def _forward(
        self, mu: Tensor, t: Tensor, initial: Tensor, field: Tensor, *features: Tensor
    ) -> Tensor:
        return self._network(mu, t, features, initial, field)

    def _launch(self, arrays: list[Array], features: Sequence[Tensor]) -> Singles:
        if self._device == "cpu":
            with torch.inference_mode(), full_precision():
                return self._forward(*map(torch.tensor, arrays), *features).numpy()
        with _cuda_turn, torch.inference_mode(), full_precision():
            pinned = [torch.tensor(array).pin_memory() for array in arrays]
            # A loop's length depends on t, so stepped dynamics cannot be recorded.
            if self.step_size is None and len(arrays[0]) * arrays[1].size <= _MOST_PAIRS_TO_RECORD:
                u = self._recordings.run(*pinned, *features)
            else:
                u = self._forward(
                    *(p.to(self._device, non_blocking=True) for p in pinned), *features
                )
            return torch.empty(u.shape, dtype=u.dtype, pin_memory=True).copy_(u).numpy()
