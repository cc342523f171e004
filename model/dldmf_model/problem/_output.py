"""The `Output` seam: what can be asked of a solution, and how the error of each is judged."""

import dataclasses
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Float64, Inexact
from numpy import ndarray

from ..support import MuBatch
from ._profile import Sampled
from ._reduction import Reduction
from ._spec import Spec

ERROR_FLOOR = 0.01
"""An RMS or a span counts as at least this share of the field's typical size."""
# For the floor of a derivative's RMS. Once a solution has settled, its derivatives by μ are all but
# zero, and only their error against their span still matters.
_GROWTH = 5.0


class Output(NamedTuple):
    """A field at points or reduced over the domain, or the derivative of either.

    The contract, which `tests/model/solvers/test_solver_contract.py` checks for every kind and
    every solver: its `Result` has a value, a span that is no larger than the true one or its floor,
    and errors that are no smaller than the true ones.
    """

    field: int
    """An index into `Spec.outputs`."""
    along: str | None = None
    """The parameter, axis or t that it is differentiated by."""
    reduction: Reduction | None = None

    @property
    def at_points(self) -> "Output":
        """The same field or derivative, without the reduction."""
        return Output(self.field, self.along)

    @property
    def is_flux(self) -> bool:
        return self.reduction is not None and self.reduction.kind == "flux"

    @property
    def as_learned(self) -> "Output":
        """What a network gives for it: a flux itself, and else the field before any reduction."""
        return self if self.is_flux else self.at_points

    def name(self, spec: Spec) -> str:
        field = spec.outputs[self.field]
        return field if self.along is None else f"d{field}/d{self.along}"


def learned_outputs(spec: Spec) -> list[Output]:
    """What a network may give: every field, and then each flux that the spec's outputs name."""
    fluxes = (
        Output(spec.outputs.index(field), None, reduction)
        for field, _, reduction in spec.named_outputs.values()
        if reduction and reduction.kind == "flux"
    )
    return [*map(Output, range(len(spec.outputs))), *dict.fromkeys(fluxes)]


def no_ranges(spec: Spec) -> Float64[ndarray, "output 2"]:
    """`Snapshot.ranges` before any value is known."""
    return np.tile([np.inf, -np.inf], (len(learned_outputs(spec)), 1))


@dataclass(frozen=True)
class Goal:
    """The largest errors accepted: the RMS over the RMS, any value's over the span, and as is."""

    rms: float
    pointwise: float
    absolute: float = math.inf


ANY_ERROR = Goal(1e6, 1e6)
"""For an output that is only to be read off the solution which the others need."""


@dataclass
class Errors:
    """An output's errors for a batch of μ, with an entry for each μ and time."""

    span: Float64[ndarray, " mu"]
    """The largest less the smallest value, over the domain and the times, or its floor."""
    error: Float[ndarray, " mu *times"]
    """The largest error of any value, in the output's own units."""
    rms_error: Float[ndarray, " mu *times"]
    """The RMS error over the domain, divided by the output's RMS or its floor."""

    @property
    def relative_error(self) -> Float[ndarray, " mu *times"]:
        """The smallest tolerance that each μ and time keeps."""
        return self.excess(Goal(1.0, 1.0))

    def excess(self, goal: Goal) -> Float[ndarray, " mu *times"]:
        """The errors as a share of what the goal allows; inf where they are unknown."""
        allowed = np.minimum(goal.pointwise * self.span, goal.absolute)
        with np.errstate(all="ignore"):
            found = np.maximum(self.rms_error / goal.rms, (self.error.T / allowed).T)
        return np.where(np.isnan(found), np.inf, found)


@dataclass
class Result(Errors):
    """An output's values, with their errors."""

    value: Inexact[ndarray, " mu *shape"]
    ends: dict[int, tuple[Sampled, Sampled]] | None = dataclasses.field(default=None, kw_only=True)
    """If it is asked for, by row: the whole field at the last time, and what checked it."""


def guaranteed_span(
    values: Float[ndarray, "mu time point"],
    error: Float64[ndarray, "mu time"],
    known: Float64[ndarray, "mu 2"] | None = None,
) -> Float64[ndarray, " mu"]:
    """[mu]: what the errors leave sure of the span of values [mu, time, point]; NaN if nothing.

    `known` [mu, least or largest] are values that the field is known to take.
    """
    low = np.fmin.reduce(values.min(axis=-1) + error, axis=1)
    high = np.fmax.reduce(values.max(axis=-1) - error, axis=1)
    if known is not None:
        low, high = np.fmin(low, known[:, 0]), np.fmax(high, known[:, 1])
    return high - low


@dataclass(frozen=True)
class Floors:
    """The least RMS and span that errors are divided by, since either may vanish.

    `magnitude` is each field's typical size, and `rate` the problem's typical rate of change.
    """

    spec: Spec
    magnitude: tuple[float, ...]
    rate: float = 0.0
    is_self_scaled: bool = False
    """Whether a solver is to scale each μ's floors by that solution's own span."""

    def span(self, output: Output, mu: MuBatch) -> Float64[ndarray, " mu"]:
        """A derivative is often far below its typical size, and still wanted."""
        share = ERROR_FLOOR if output.along is None else ERROR_FLOOR**2
        return share * self._typical(output, mu)

    def rms(
        self, output: Output, mu: MuBatch, t: Float64[ndarray, " time"]
    ) -> Float64[ndarray, "mu time"]:
        """A parameter's effect adds up over time, and so does its typical size."""
        growth = np.maximum(1.0, _GROWTH * self.rate * t * (output.along in self.spec.parameters))
        return ERROR_FLOOR * self._typical(output, mu)[:, None] * growth

    def _typical(self, output: Output, mu: MuBatch) -> Float64[ndarray, " mu"]:
        """The field's typical size, and for a derivative that over the range of its variable."""
        spec, along = self.spec, output.along
        size = np.full(len(mu), self.magnitude[output.field])
        if along is None:
            return size
        if along not in spec.parameters:
            return size / (
                spec.horizon if along == "t" else spec.domain.lengths[spec.axes.index(along)]
            )
        low, high = spec.parameters[along].range
        if spec.parameters[along].scale == "linear":
            return size / (high - low)
        value = abs(mu[:, list(spec.parameters).index(along)])
        return size / (np.where(value > 0, value, low) * math.log(high / low))
