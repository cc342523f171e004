"""Where a surrogate misses the default tolerance, in time and in the range of μ."""

import numpy as np
from jaxtyping import Bool
from numpy import ndarray

from dldmf_model import Spec
from dldmf_model.problem import ParameterBox, Region
from dldmf_model.storage import Misses
from dldmf_model.support import Doubles, MuBatch

_PARTS = 4
_OF_THE_WORST = 0.4  # A bin or a part counts if it misses this often, beside the worst one.


def find_misses(
    spec: Spec, region: Region, mu: MuBatch, bin_ends: Doubles, is_missed: Bool[ndarray, "mu bin"]
) -> Misses:
    if not is_missed.any():
        return Misses()
    edges, rows = np.r_[0, bin_ends], is_missed.any(axis=1)
    times = [(edges[a], edges[b]) for a, b in _stretches(is_missed.mean(axis=0))]
    box, parts = ParameterBox(spec.parameters, region.mu), {}
    cuts = box.place(np.linspace(0, 1, _PARTS + 1)[:, None].repeat(len(box.names), axis=1))
    for column in np.flatnonzero(box.free):
        part = cuts[1:-1, column].searchsorted(mu[:, column])
        shares = np.bincount(part, rows, _PARTS) / np.bincount(part, minlength=_PARTS).clip(min=1)
        found = _stretches(shares)
        if (first := found[0][0]) > 0 or found[-1][1] < _PARTS:
            parts[box.names[column]] = (cuts[first, column], cuts[found[-1][1], column])
    return Misses(times=[] if spec.is_steady else times, mu=parts)


def _stretches(shares: Doubles) -> list[list[int]]:
    """The first index of each run of large shares, and the one past its last."""
    is_large = np.r_[False, shares >= _OF_THE_WORST * shares.max(), False]
    return np.flatnonzero(np.diff(is_large)).reshape(-1, 2).tolist()
