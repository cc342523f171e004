"""The leading directions of a set of snapshots, without a large node-by-node matrix."""

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

_LARGEST_GRAM = 1500
_SPARE_DIRECTIONS = 32


def principal_directions(
    snapshots: Float64[ndarray, "snapshot node"], most: int
) -> tuple[Float64[ndarray, " direction"], Float64[ndarray, "node direction"]]:
    """Their mean squares, in ascending order, and the directions: all, or at least `most`.

    Many nodes are first reduced by a randomised range finder (Halko, Martinsson and Tropp, 2011).
    """
    if snapshots.shape[1] <= _LARGEST_GRAM:
        energies, vectors = np.linalg.eigh(snapshots.T @ snapshots / len(snapshots))
        return energies, vectors
    size = min(most + _SPARE_DIRECTIONS, *snapshots.shape)
    mixtures = np.random.default_rng(0).normal(size=(len(snapshots), size))
    # The step of power iteration is normalised on the short side, where that is cheap.
    mixtures = np.linalg.qr(snapshots @ (snapshots.T @ mixtures))[0]
    frame = np.linalg.qr(snapshots.T @ mixtures)[0]
    inside = snapshots @ frame
    energies, vectors = np.linalg.eigh(inside.T @ inside / len(snapshots))
    return energies, frame @ vectors
