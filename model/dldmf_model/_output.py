"""Outputs: what can be asked of a solution, and how the error of each is judged."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ._arrays import Array, Doubles
from ._spec import Spec

ERROR_FLOOR = 0.01
"""An RMS or a span counts as at least this share of the field's typical size."""
# For the floor of a derivative's RMS. Once a solution has settled, its derivatives by μ are all but
# zero, and only their error against their span still matters.
_GROWTH = 5.0


class Output(NamedTuple):
    """One of `Spec.outputs`, or its derivative `along` a parameter, t or an axis."""

    field: int
    along: str | None = None

    def name(self, spec: Spec) -> str:
        field = spec.outputs[self.field]
        return field if self.along is None else f"d{field}/d{self.along}"


@dataclass(frozen=True)
class Goal:
    """The largest errors accepted: the RMS over the RMS, any value's over the span, and as is."""

    rms: float
    pointwise: float
    absolute: float = math.inf


@dataclass
class Result:
    """An output for a batch of μ. The errors have an entry for each μ and time."""

    value: Array
    span: Doubles
    """[mu]: the largest less the smallest value, over the domain and the times, or its floor."""
    error: Doubles
    """The largest error of any value, in the output's own units."""
    rms_error: Doubles
    """The RMS error over the domain, divided by the output's RMS or its floor."""

    @property
    def relative_error(self) -> Doubles:
        """The smallest tolerance that each μ and time keeps."""
        return self.excess(Goal(1.0, 1.0))

    def excess(self, goal: Goal) -> Doubles:
        """The errors as a share of what the goal allows; inf where they are unknown."""
        allowed = np.minimum(goal.pointwise * self.span, goal.absolute)
        with np.errstate(all="ignore"):
            found = np.maximum(self.rms_error / goal.rms, (self.error.T / allowed).T)
        return np.where(np.isnan(found), np.inf, found)


@dataclass(frozen=True)
class Floors:
    """The least RMS and span that errors are divided by, since either may vanish.

    `magnitude` is each field's typical size, and `rate` the problem's typical rate of change.
    """

    spec: Spec
    magnitude: tuple[float, ...]
    rate: float = 0.0

    def span(self, output: Output, mu: Doubles) -> Doubles:
        """[mu]. A derivative is often far below its typical size, and still wanted."""
        share = ERROR_FLOOR if output.along is None else ERROR_FLOOR**2
        return share * self._typical(output, mu)

    def rms(self, output: Output, mu: Doubles, t: Doubles) -> Doubles:
        """[mu, time]. A parameter's effect adds up over time, and so does its typical size."""
        growth = np.maximum(1.0, _GROWTH * self.rate * t * (output.along in self.spec.parameters))
        return ERROR_FLOOR * self._typical(output, mu)[:, None] * growth

    def _typical(self, output: Output, mu: Doubles) -> Doubles:
        """The field's typical size, and for a derivative that over the range of its variable."""
        spec, along = self.spec, output.along
        size = np.full(len(mu), self.magnitude[output.field])
        if along is None:
            return size
        if along not in spec.parameters:
            left, right = getattr(spec.domain, along)
            return size / (right - left)
        low, high = spec.parameters[along].range
        if spec.parameters[along].scale == "linear":
            return size / (high - low)
        value = abs(mu[:, list(spec.parameters).index(along)])
        return size / (np.where(value > 0, value, low) * math.log(high / low))
