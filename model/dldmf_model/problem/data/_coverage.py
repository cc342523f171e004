"""Which μ and times lie within the data."""

from collections.abc import Mapping

import numpy as np
from jaxtyping import Bool, Float64
from numpy import ndarray

from ...support import Array, MuBatch
from .._parameters import Parameter, ParameterBox
from ._outline import Outline

_USUAL_GAP, _ROOM = 0.9, 1.3  # A quantile, so that a few lonely runs do not vouch for every hole.
_TIME_ROUNDING = 1e-6


class Coverage:
    """A μ is covered if some run is about as near to it as the runs are to each other.

    That is the distance at which runs that are held out can test a model. Distances are in the
    unit cube of the table's ranges, with each parameter on its own scale.
    """

    def __init__(self, parameters: Mapping[str, Parameter], outline: Outline) -> None:
        mu, self.spans = outline.mu, outline.spans
        sides = dict(zip(parameters, np.c_[mu.min(axis=0), mu.max(axis=0)].tolist(), strict=True))
        self.box = ParameterBox(parameters, sides)
        self.runs = self.box.unit(mu)
        apart = self.distances(mu) + np.diag(np.full(len(mu), np.inf))
        self.reach = _ROOM * float(np.quantile(apart.min(axis=1), _USUAL_GAP))
        self.start, self.end = float(self.spans.min()), float(self.spans.max())

    def distances(self, mu: MuBatch) -> Float64[ndarray, "mu run"]:
        unit = self.box.unit(mu)
        squares = (unit**2).sum(axis=1)[:, None] - 2 * unit @ self.runs.T + (self.runs**2).sum(1)
        return np.sqrt(squares.clip(min=0))

    def reaching(self, earliest: Array, latest: Array) -> Bool[ndarray, "*batch run"]:
        """Which runs span those times."""
        first, last = (self.spans * (1 - _TIME_ROUNDING, 1 + _TIME_ROUNDING)).T
        return (first <= np.asarray(earliest)[..., None]) & (np.asarray(latest)[..., None] <= last)

    def covers(self, mu: MuBatch) -> Bool[ndarray, " mu"]:
        """At some time."""
        return self.distances(mu).min(axis=1) <= self.reach
