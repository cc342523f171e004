"""Choosing the nodes of a reduced basis, so that straight lines between them fit every run."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from jaxtyping import Float
from numpy import ndarray
from scipy.ndimage import maximum_filter1d

from dldmf_model.support import Coordinates

_EVEN_POINTS = 2048
_CLUSTERED_POINTS, _MOST_CLUSTERED = 160, 8000
_NEAREST, _SLIVER = 1e-6, 1e-9  # Of the domain.
_ERROR = 6e-6  # Of the span.
_EVEN_NODES, _MOST_NODES = 96, 1200


def probe_points(breaks: Coordinates, peaks: Coordinates) -> list[Coordinates]:
    """For each piece between the `breaks`, points that crowd towards its ends and narrow peaks."""
    length, pieces = breaks[-1] - breaks[0], []
    count = max(min(_CLUSTERED_POINTS, _MOST_CLUSTERED // len(breaks)), 8)
    for low, high in pairwise(breaks):
        # A value on an edge is that of the piece to its right.
        high -= min(_SLIVER * length, (high - low) / 100) * (high < breaks[-1])
        width = high - low
        even = np.linspace(low, high, 2 + math.ceil(_EVEN_POINTS * width / length))
        near = np.geomspace(
            min(_NEAREST * length, width / 100), min(length / 100, width / 3), count
        )
        far = even[(even > low + near[-1]) & (even < high - near[-1])]
        x = np.unique(
            np.r_[low, low + near, far, peaks[(peaks > low) & (peaks < high)], high - near, high]
        )
        pieces.append(np.r_[x[:-1][np.diff(x) > near[0] * 1e-3], high])
    return pieces


def choose_nodes(pieces: Sequence[Coordinates], u: Float[ndarray, "sample point"]) -> Coordinates:
    """From solutions on the pieces' points, each over its span. A line misses by h² u_xx / 8."""
    length, counted = pieces[-1][-1] - pieces[0][0], []
    for x, own in zip(
        pieces, np.split(u, np.cumsum([*map(len, pieces)])[:-1], axis=1), strict=True
    ):
        gaps = np.diff(x)
        bends = abs(np.diff(np.diff(own, axis=1) / gaps, axis=1)).max(axis=0)
        curvature = np.r_[0, bends / (x[2:] - x[:-2]) * 2, 0]
        # A front was seen at only some of the places that it passes.
        density = maximum_filter1d(np.sqrt(curvature / (8 * _ERROR)), 15)[1:] + _EVEN_NODES / length
        counted.append(np.r_[0, np.cumsum(density * gaps)])
    thinning = max(1.0, sum(own[-1] for own in counted) / _MOST_NODES)
    return np.concatenate(
        [
            np.interp(np.linspace(0, own[-1], 2 + math.ceil(own[-1] / thinning)), own, x)
            for x, own in zip(pieces, counted, strict=True)
        ]
    )
