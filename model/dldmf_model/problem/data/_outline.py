"""What a checkpoint keeps of a data set in order to understand its spec."""

from dataclasses import dataclass

import numpy as np
import safetensors.numpy
from jaxtyping import Bool, Float64
from numpy import ndarray
from numpy.typing import ArrayLike

from ...support import MuBatch, SpecError
from .._parameters import Region

OUTLINE = "outline.safetensors"
_ARRAYS = ("mu", "is_log", "nodes", "spans")


@dataclass(frozen=True)
class Outline:
    names: tuple[str, ...]
    """Of the parameters."""
    mu: MuBatch
    is_log: Bool[ndarray, " parameter"]
    nodes: Float64[ndarray, "node axis"]
    spans: Float64[ndarray, "mu 2"]
    """The first and the last time for which each run counts. Both are 0 if it is steady."""
    digest: str = ""
    """Of the runs' values, so that training is not resumed on other data."""

    @classmethod
    def of_region(cls, region: Region, nodes: ArrayLike) -> "Outline":
        """For a caller who knows the nodes, but not the runs: two corners stand in for those."""
        mu, spans = np.transpose(list(region.mu.values())), np.tile([0, region.t_max], (2, 1))
        return cls(tuple(region.mu), mu, np.zeros(len(region.mu), bool), np.array(nodes), spans)

    def to_bytes(self) -> bytes:
        words = np.frombuffer(" ".join([self.digest, *self.names]).encode(), np.uint8)
        arrays = {key: np.ascontiguousarray(getattr(self, key)) for key in _ARRAYS}
        return safetensors.numpy.save(arrays | {"words": words})

    @classmethod
    def from_bytes(cls, content: bytes) -> "Outline":
        try:
            stored = safetensors.numpy.load(content)
            digest, *names = stored["words"].tobytes().decode().split(" ")
            mu, is_log, nodes, spans = arrays = [stored[key] for key in _ARRAYS]
            shapes = [(len(mu), len(names)), (len(names),), (len(nodes), nodes.shape[1])]
            is_sound = [array.shape for array in arrays] == [*shapes, (len(mu), 2)]
        except (safetensors.SafetensorError, LookupError, TypeError, ValueError) as error:
            raise SpecError(f"{OUTLINE} is corrupt: {error!r}") from None
        if not (is_sound and all(own.size and np.isfinite(own).all() for own in arrays)):
            raise SpecError(f"{OUTLINE} is corrupt: its arrays do not fit each other")
        return cls(tuple(names), mu, is_log, nodes, spans, digest)
