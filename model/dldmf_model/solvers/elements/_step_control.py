"""Choosing the time steps of one μ."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...problem import Scan
from ...support import Coordinates
from ._levels import Level

_EPSILON = float(np.finfo(float).eps)
# Of the time to the next output or stop. So short a step only makes the unknowns fit the equations
# that have no time derivative, such as a boundary value that has just changed.
SETTLING_STEP = 1e-7
ON_A_STOP = 1 + 64 * _EPSILON
"""An output within this factor of a stop is read before it, since a jump is known no better."""
_MOST_REPEATS = 12  # Of a settling step, in a nonlinear problem.
_SMALLEST_STEP = 1e-10  # Of the time since the last jump: below this the solution has ended.
_SAFETY, _FASTEST_GROWTH, _FASTEST_FALL = 0.85, 10.0, 0.1
_KEPT_FACTORS = (0.9, 1.25)  # Within these the size stays, and with it a linear system's factors.
_AIMED_CONTRACTION = 0.04  # Steps shrink once Newton's corrections fall by less than ten times.


@dataclass(frozen=True)
class Schedule:
    """The times that shape the steps of some μ."""

    outputs: Coordinates
    """Sorted, without repeats."""
    scans: Sequence[Scan]
    """For each μ, its jumps and pulses in time. Steps end on them."""
    longest: float
    is_damped: bool
    """Whether diffusion removes what a step misses, if no output follows soon."""
    may_hide_growth: bool
    """Whether a part too thin to count in the RMS could grow and matter."""
    levels: Sequence[Level]
    """No step may pass over one."""

    def stops(self, scan: Scan, horizon: float) -> tuple[list[float], set[float]]:
        """The times that a step must end on, up to the last output, and those of the jumps."""
        end = float(self.outputs[-1]) or horizon
        first = next((time for time in self.outputs[:2] if time), end)
        jumps = set(scan.jumps[:, 0].tolist())
        # A singular point at t = 0 has edges all the way down to it.
        edges = scan.edges[scan.edges > SETTLING_STEP * first].tolist()
        return [*sorted(t for t in {*jumps, *edges} if 0 < t < end), end], jumps


class StepController:
    """It works on plain floats: for a few μ, numpy's overhead would exceed the step's own cost.

    Args:
        stops: The times that a step must end on, the last output included.
        jumps: Those of them at which a formula jumps.
        settling: How many settling steps follow the start and each jump.
        order: That of the error estimate.
    """

    def __init__(
        self,
        outputs: list[float],
        stops: list[float],
        jumps: set[float],
        longest: float,
        settling: int,
        order: int,
    ) -> None:
        self._outputs, self._stops, self._jumps = outputs, stops[::-1], jumps
        self._longest, self._settling_steps, self._order = longest, settling, order
        self.now = self._since = 0.0
        self.size = self.last_size = self._wanted = math.inf
        self.settling, self.rejections, self.written = settling, 0, 0
        self.is_going, self._repeats = True, 0

    @classmethod
    def for_each(
        cls, schedule: Schedule, horizon: float, settling: int, order: int
    ) -> list["StepController"]:
        outputs = schedule.outputs.tolist()
        made = {scan: schedule.stops(scan, horizon) for scan in dict.fromkeys(schedule.scans)}
        return [
            cls(outputs, *made[scan], schedule.longest, settling, order) for scan in schedule.scans
        ]

    @property
    def next_output(self) -> float:
        """After now, or else the next stop."""
        later = bisect_right(self._outputs, self.now, self.written)
        return self._outputs[later] if later < len(self._outputs) else self._stops[-1]

    @property
    def is_first_try(self) -> bool:
        """Whether this step goes all the way to the next output, to find out the scale."""
        return self._wanted == math.inf and not self.settling

    @property
    def may_settle_again(self) -> bool:
        return self.settling > 0 and self._repeats < _MOST_REPEATS

    def settle_again(self) -> None:
        self.settling, self._repeats = self.settling + 1, self._repeats + 1

    def propose(self) -> float:
        if not self.is_going:
            return self.size
        left = self._stops[-1] - self.now
        if self.settling:
            ahead = min(left, self.next_output - self.now)
            self.size = max(SETTLING_STEP * ahead / 8**self._repeats, 2e3 * _EPSILON * self.now)
        else:
            size = self.next_output - self.now if self.is_first_try else self._wanted
            size = min(size, self._longest)
            # Two even steps are better than a long one and a sliver.
            self.size = min(size, left / 2) if size < left else left
        return self.size

    def judge(self, error: float, contraction: float) -> bool:
        """Whether the step is accepted, given its error over what is allowed. It may be NaN."""
        if not self.is_going:
            return False
        has_converged, was_settling = contraction < 1 and error < math.inf, self.settling
        is_accepted = has_converged and (error <= 1 or was_settling > 0)
        factor = 0.3
        if has_converged:
            factor = min(
                max(_SAFETY * (error + 1e-30) ** (-1 / self._order), _FASTEST_FALL), _FASTEST_GROWTH
            )
            factor = min(factor, 0.6 + _AIMED_CONTRACTION / (contraction + 1e-30))
        if not is_accepted:
            # Right after a jump the error hardly falls with the step, so it is cut ever harder.
            self._wanted = self.size * factor * 0.4 ** min(self.rejections, 3)
            self.settling, self.rejections = 0, self.rejections + 1
            least = _SMALLEST_STEP * (self.now - self._since) + 8 * _EPSILON * self.now
            self.is_going = self._wanted > least and self.rejections < 24
            return False
        is_at_stop = self.size >= self._stops[-1] - self.now
        self.now = self._stops[-1] if is_at_stop and not was_settling else self.now + self.size
        if was_settling:
            self._wanted, self.settling = math.inf, was_settling - 1
        else:
            if _KEPT_FACTORS[0] < factor < _KEPT_FACTORS[1]:
                factor = 1.0
            # A step that a stop cut short says nothing against a longer one.
            longer = self._wanted if is_at_stop and self._wanted < math.inf else 0.0
            self._wanted = max(
                self.size * (min(factor, 2.0) if self.rejections > 1 else factor), longer
            )
        self.last_size, self.rejections = self.size, 0
        if not self.settling:
            self.written = bisect_right(self._outputs, self.now * ON_A_STOP, self.written)
        while self._stops and self._stops[-1] <= self.now:
            if self._stops.pop() in self._jumps:
                self.settling, self._since, self._repeats = self._settling_steps, self.now, 0
        least = _SMALLEST_STEP * (self.now - self._since)
        self.is_going = self.written < len(self._outputs) and self._wanted > least
        return True
