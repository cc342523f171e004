"""Outputs that are linear in a projected solution, with their errors, from one matrix product."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from ...problem import ERROR_FLOOR, EvaluationPoints, Output, learned_outputs
from ...solvers import LEAST_FLUX_SPAN, State, output_reader, probe_for
from ...spaces import FLUX_SHARE, YOUNGEST, ElementSystem
from ...support import Coordinates, Doubles, Rows
from ._compiled import compiled
from ._system import ReducedSystem

_PROBES = 9  # Their values tell a field's span, from below.
_LEADING = 4  # So many coefficients tell a field's RMS, from below.
# Just after a jump at a boundary, neither solution has moved, and so they agree. Their rates there
# do not. So the distance that those would open within this share of the horizon counts too.
_AHEAD = 0.02 * YOUNGEST
_TIMES_AT_ONCE = 64  # BLAS starts no thread for so few.


class LinearReading(NamedTuple):
    """The matrix gives the values, their distances from the checking ones, and then `channels`."""

    matrix: Float64[ndarray, "column solution"]
    channels: Rows
    """For each field and flux: its place in `learned_outputs`, and where its columns begin and end:
    first its probes, then its leading coefficients, then the distance of each coefficient, and
    then the distances ahead."""
    parts: Rows
    """For each output: its first column and its end, its own channel, and its field's."""
    floors: Float64[ndarray, " output"]
    """The least span of each of the `learned_outputs`."""

    @property
    def value_count(self) -> int:
        return int(self.parts[-1, 1]) if len(self.parts) else 0


class LinearReader:
    """Makes the readings of one system."""

    def __init__(self, system: ReducedSystem) -> None:
        self._system, assembly, spec = system, system.assembly, system.spec
        self._outputs, mesh = learned_outputs(spec), assembly.mesh
        self._tracked = [*map(Output, range(len(spec.fields))), *system.fluxes]
        probes = mesh.locate(np.transpose(spec.domain.even_axes(_PROBES)))
        self._columns, self._channels, stop = list[Doubles](), list[list[int]](), 0
        self.ahead = list[Doubles]()
        """For each field, the rows that give the distances ahead, on its boundary."""
        for output in self._tracked:
            if output.is_flux:
                none = np.zeros((0, system.width))
                columns = [self._both(output, ())[0], none, none, none]
            else:
                sampler = assembly.sampler(assembly.points[None], output.field)
                weighted = sampler.gather(system.trial) * np.sqrt(assembly.shares)
                own = slice(output.field, None, system.unknowns)
                coordinates = np.zeros((system.projection.modes, system.sizes[0]))
                coordinates[:, own] = np.linalg.qr(weighted[own].T, "r")
                values, distances = self._of_latent(coordinates)
                at_probes = assembly.sampler(probes, output.field).gather(system.trial).T
                sides = (
                    assembly.points[side]
                    for side in spec.domain.boundaries
                    if spec.domain.measure(side)
                )
                ends = np.hstack(
                    [assembly.sampler(own, output.field).gather(system.trial) for own in sides]
                )
                self.ahead.append(_AHEAD * spec.horizon * self._of_latent(ends.T, system.rates)[1])
                columns = [
                    self._of_latent(at_probes)[0],
                    values[:_LEADING],
                    distances,
                    self.ahead[-1],
                ]
            stops = stop + np.cumsum([0, *map(len, columns)])
            self._channels.append([self._outputs.index(output), *stops])
            self._columns, stop = self._columns + columns, stops[-1]

    def can_read(self, output: Output) -> bool:
        is_extreme = output.reduction is not None and output.reduction.sign
        return output.as_learned in self._tracked and not is_extreme

    def reading(self, asked: Sequence[tuple[Output, Coordinates | tuple[()]]]) -> LinearReading:
        """Of some outputs that it `can_read`, each at its points unless it is a reduction."""
        both, parts, stop = [self._both(*own) for own in asked], [], 0
        for (output, _), (values, _) in zip(asked, both, strict=True):
            own = map(self._tracked.index, (output.as_learned, Output(output.field)))
            parts.append([stop, stop := stop + len(values), *own])
        channels = np.array(self._channels, np.intp)
        channels[:, 1:] += 2 * stop
        return LinearReading(
            np.vstack([*(own[0] for own in both), *(own[1] for own in both), *self._columns]),
            channels,
            np.array(parts, np.intp).reshape(-1, 4),
            ERROR_FLOOR * self._system.projection.spans,
        )

    def _both(self, output: Output, x: Coordinates | tuple[()]) -> tuple[Doubles, Doubles]:
        """The rows for its values, and for their distances. An integral's are its mean's."""
        system, assembly = self._system, self._system.assembly
        if output.is_flux:
            own, check = (
                np.eye(system.width)[part][system.fluxes.index(output)] for part in system.flux
            )
            return own[None], (own - check)[None]
        where = EvaluationPoints.grid(np.zeros(1), *([] if output.reduction else [np.asarray(x)]))
        probe = probe_for(assembly, output_reader(system.spec, output.field, None), output, where)
        whole = ElementSystem(assembly, np.ones((1, len(system.spec.parameters))))
        trial = system.trial[None]
        rows = probe.read(State(whole, trial, trial, np.zeros(trial.shape[:2])))[0].T
        values, distances = self._of_latent(rows)
        gain = output.reduction.gain(system.spec.domain) if output.reduction else 1.0
        return values, distances / gain

    def _of_latent(
        self, rows: Float64[ndarray, "row unknown"], parts: Sequence[slice] = ()
    ) -> tuple[Doubles, Doubles]:
        """The rows for the coefficients, or for other `parts` of a solution, and for distances."""
        system = self._system
        own, check = parts or system.latent
        values, distances = np.zeros((2, len(rows), system.width))
        values[:, own] = distances[:, own] = rows
        distances[:, check] = -rows[:, : system.sizes[1]]
        return values, distances


@compiled
def read_linear(
    states: Float64[ndarray, "time own"],
    matrix: Float64[ndarray, "column own"],
    channels: Rows,
    floors: Doubles,
    values: Float64[ndarray, "time value"],
    ranges: Float64[ndarray, "output 2"],
    largest: Float64[ndarray, " _largest"],
    is_at_start: bool,
) -> None:
    """Write the values, and widen the `ranges` and what is `largest` so far.

    That is each value's distance, and then for each channel the square of the RMS distance,
    that over the square of the RMS, and the distance ahead. A NaN counts as inf. If the first
    time `is_at_start`, nothing has had time to go wrong there.
    """
    count, along = values.shape[1], np.empty((4, min(len(states), _TIMES_AT_ONCE)))
    for first in range(0, len(states), _TIMES_AT_ONCE):
        found = np.dot(matrix, states[first : first + _TIMES_AT_ONCE].T)
        times = found.shape[1]
        for j in range(count):
            distance = largest[j]
            for i in range(times):
                values[first + i, j] = found[j, i]
                distance = max(distance, abs(found[count + j, i]))
            largest[j] = distance
        for c in range(len(channels)):
            output, least = channels[c, 0], floors[channels[c, 0]] ** 2
            for i in range(times):
                along[0, i], along[1, i] = ranges[output, 0], ranges[output, 1]
                along[2, i] = along[3, i] = 0.0
            for j in range(channels[c, 1], channels[c, 2]):
                for i in range(times):
                    along[0, i] = found[j, i] if found[j, i] < along[0, i] else along[0, i]
                    along[1, i] = found[j, i] if found[j, i] > along[1, i] else along[1, i]
            for k in range(2, 4):
                for j in range(channels[c, k], channels[c, k + 1]):
                    for i in range(times):
                        along[k, i] += found[j, i] * found[j, i]
            low, high = ranges[output, 0], ranges[output, 1]
            square, share = largest[count + 3 * c], largest[count + 3 * c + 1]
            for i in range(times):
                low, high = min(low, along[0, i]), max(high, along[1, i])
                own = along[3, i] if along[3, i] < math.inf else math.inf
                square, share = max(square, own), max(share, own / max(along[2, i], least))
            ahead = largest[count + 3 * c + 2]
            for j in range(channels[c, 4], channels[c, 5]):
                for i in range(int(is_at_start and not first), times):
                    ahead = max(ahead, abs(found[j, i]))
            ranges[output, 0], ranges[output, 1], largest[count + 3 * c + 2] = low, high, ahead
            largest[count + 3 * c], largest[count + 3 * c + 1] = square, share


@compiled
def linear_errors(
    parts: Rows,
    channels: Rows,
    floors: Doubles,
    ranges: Float64[ndarray, "output 2"],
    largest: Doubles,
    margin: float,
    least_errors: Doubles,
    left_out: float,
) -> Float64[ndarray, "part 2"]:
    """Each part's error as a tolerance, and in its own units, from what `read_linear` left.

    Two solutions may cross at a point by chance, so no distance counts as less than the RMS one.
    `left_out` is what the basis lacks of the start, as a share of its span.
    """
    found, count = np.empty((len(parts), 2)), len(largest) - 3 * len(channels)
    for p in range(len(parts)):
        own, field = channels[parts[p, 2], 0], channels[parts[p, 3], 0]
        span = of_field = max(ranges[field, 1] - ranges[field, 0], floors[field])
        if own != field:
            size = LEAST_FLUX_SPAN * max(-ranges[own, 0], ranges[own, 1])
            expected = FLUX_SHARE * of_field * floors[own] / floors[field]
            span = max(ranges[own, 1] - ranges[own, 0], size, floors[own], expected)
        rms = math.sqrt(largest[count + 3 * parts[p, 3]]) / of_field
        share = max(rms, largest[count + 3 * parts[p, 3] + 2] / of_field)
        for j in range(parts[p, 0], parts[p, 1]):
            share = max(share, largest[j] / span)
        share = margin * share + least_errors[own] + left_out if share < math.inf else math.inf
        found[p, 0] = max(share, margin * math.sqrt(largest[count + 3 * parts[p, 3] + 1]))
        found[p, 1] = share * span if share < math.inf else math.inf
    return found
