"""The interface of whatever runs a network."""

from collections.abc import Sequence
from typing import Protocol

from jaxtyping import Float, Float32, Float64
from numpy import ndarray

from ..support import Array, MuBatch


class Backend(Protocol):
    tile: int
    """How many (μ, t) pairs are worth a call of their own."""
    largest_tile: int
    """How many one call may take."""
    points_for_a_time: int
    """How many points weigh as much as one more of those pairs."""
    threads: int
    """How many calls are worth making at once."""
    step_size: float | None
    """Of stepped dynamics, whose cost grows with t."""

    def to_device(self, features: Float32[ndarray, "block feature point"]) -> Array:
        """One axis's features, wherever `run` wants them."""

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
        """`Network.forward`, into `out` if that is given."""

    def run_with_tangents(
        self,
        mu: MuBatch,
        t: Float64[ndarray, "block time"],
        features: Sequence[Float[Array, "block feature _points"]],
        initial: Float32[ndarray, "mu field size"],
        field: int,
        tangents: list[dict[str, Array]],
        out: Sequence[Float32[ndarray, "mu block time *point"]],
    ) -> None:
        """Fill `out` with u, and then with its change along each of the inputs' `tangents`."""

    def march(
        self, mu: MuBatch, t: Float64[ndarray, "block time"]
    ) -> Float32[ndarray, "mu node latent"] | None:
        """The `path` of stepped dynamics past every t, for several calls to share."""
