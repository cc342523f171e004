"""The surrogate of a model with signals."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from ...problem import (
    Drive,
    EvaluationPoints,
    Output,
    ParameterBox,
    Reduction,
    Series,
    Snapshot,
    Spec,
    learned_outputs,
    names,
    signals_in,
)
from ...solvers import (
    Answers,
    Stencil,
    Task,
    copies_for,
    copies_of,
    joined_rows,
    output_reader,
    stencil_variables,
)
from ...spaces import Projection
from ...support import CancelCheck, Coordinates, Doubles, MuBatch, Rows, chunks, never_cancelled
from ._compared import compare_outputs
from ._compiled import pack_signals
from ._defaults import TabulatedDefault
from ._reading import LinearReading, linear_errors, read_linear
from ._starts import LatentStarts
from ._system import ProjectedDynamics
from ._variant import Variant

_ROWS_AT_ONCE = 64
_SOLUTIONS_AT_ONCE = 2**22  # Numbers, where outputs are read from whole solutions.
_TIMES_AT_ONCE = 1024  # Their states stay in the core's cache.
_SAMPLES_IN_A_TIME = 16  # With steps, so that a call soon returns and may be cancelled.
_STEP_SHARE, _LOOSEST_STEP = 0.03, 3e-4  # The first is of the tolerance.
# Times a solver's difference step. So near to a μ, its copies take steps that vary smoothly.
_FOR_EXACT_STEPS, _FOR_ADAPTIVE_STEPS = 10.0, 0.03
_MOST_SPARE_VALUES = 2**16


class Bound(NamedTuple):
    """One μ's dynamics with a reading, whose matrix is given again for their own vector."""

    dynamics: ProjectedDynamics
    reading: LinearReading
    matrix: Float64[ndarray, "column own"]

    @classmethod
    def of(cls, dynamics: ProjectedDynamics, reading: LinearReading) -> "Bound":
        return cls(dynamics, reading, reading.matrix.dot(dynamics.leaving.T))


class _Course(NamedTuple):
    """What all the μ of a request share."""

    variant: Variant
    drive: Drive
    signals: Mapping[str, Series]
    times: Coordinates
    """Rising, without repeats."""
    accuracy: float
    reading: LinearReading
    others: Sequence[Task]
    """Those that the reading does not cover."""
    raise_if_cancelled: CancelCheck


class Projected(NamedTuple):
    """The tasks' answers, and each μ's end."""

    answers: Answers
    ends: list[Snapshot]


class ProjectedSurrogate:
    """Any number of threads may share it. Its errors hold only where it `covers` a request."""

    def __init__(self, spec: Spec, projection: Projection) -> None:
        self.spec, self.projection = spec, projection
        self._variant = lru_cache(8)(partial(Variant, spec, projection))
        self._whole = self._variant(tuple(spec.signals))
        self.starts, self.size = LatentStarts(self._whole.system), sum(self._whole.system.sizes)
        self.is_diagonal = self._whole.is_diagonal
        self._tabulated = {
            name: TabulatedDefault(spec, signal)
            for name, signal in spec.signals.items()
            if self.is_diagonal and names(signal.default) == {"t"}
        }

    def beyond_range(self, signals: Mapping[str, Series]) -> str | None:
        """A signal that leaves what was measured. Diagonal dynamics only scale with their loads."""
        for name, series in () if self.is_diagonal else signals.items():
            low, high = self.spec.signals[name].range
            if not low <= series.value.min() <= series.value.max() <= high:
                return name
        return None

    def can_give(self, output: Output) -> bool:
        """It keeps no second rate, which a flux's would need, and no signal's."""
        if output.along != "t":
            return True
        formula = output_reader(self._whole.system.spec, output.field, None).formula
        return not (output.is_flux or signals_in(formula))

    def is_linear(self, output: Output) -> bool:
        """Whether it is read by one matrix product, which is far quicker."""
        return self._whole.reader.can_read(output)

    def solve(
        self, mu: MuBatch, tasks: Sequence[Task], drive: Drive, tolerance: float
    ) -> Projected:
        """The tasks share their times, which are absolute."""
        t = tasks[0].where.t
        times, order = t.flatten(), None  # numba would compile again for a read-only array.
        if len(times) > 1 and not (times[1:] > times[:-1]).all():
            times, order = np.unique(times, return_inverse=True)
        variant, signals = self._driven(drive, float(times[-1]))
        if not variant.is_diagonal and len(pauses := _pauses(signals, drive.start, times.item(-1))):
            times = np.union1d(times, pauses)
            order = times.searchsorted(t.ravel())
        linear = {i: at for i, task in enumerate(tasks) if (at := self._places(task, len(times)))}
        others = [task for i, task in enumerate(tasks) if i not in linear]
        reading = variant.reading(tuple((tasks[i].outputs[0], own[0]) for i, own in linear.items()))
        accuracy, cancel = step_accuracy(tolerance), tasks[0].raise_if_cancelled
        course = _Course(variant, drive, signals, times, accuracy, reading, others, cancel)
        values = np.empty((len(mu), len(times), reading.value_count))
        errors, ends, compared = np.empty((len(linear), 2, len(mu))), list[Snapshot](), []
        count = _ROWS_AT_ONCE
        if others:
            numbers = copies_for(self.spec, others[0].outputs) * len(times) * variant.system.width
            count = min(count, _SOLUTIONS_AT_ONCE // numbers)
        for part in chunks(len(mu), count):
            own_ends, found = self._some(course, mu, part, values[part], errors[..., part])
            ends += own_ends
            compared.append(found)

        answers = {}
        for (index, (_, places)), (first, stop, *_), own_errors in zip(
            linear.items(), reading.parts.tolist(), errors, strict=True
        ):
            own = values[..., first:stop]
            if places is not None:
                own = own[:, np.arange(len(times)) if order is None else order, places]
            elif order is not None:
                own = own[:, order]
            answers[index] = own.reshape(1, len(mu), *tasks[index].where.shape), own_errors
        rest = iter(joined_rows(compared))
        return Projected([answers.get(i) or next(rest) for i in range(len(tasks))], ends)

    def _some(
        self,
        course: _Course,
        mu: MuBatch,
        part: slice,
        values: Float64[ndarray, "_mu time value"],
        errors: Float64[ndarray, "part 2 _mu"],
    ) -> tuple[list[Snapshot], Answers]:
        """Write a part of the μ's linear readings. Returns their ends, and the other tasks'."""
        variant, drive, signals, times, accuracy, reading, others, cancel = course
        rows, own, copies, solutions = np.arange(*part.indices(len(mu))), mu[part], 1, None
        if others:
            variables = [v for v in stencil_variables(self.spec, others[0].outputs) if v != "t"]
            stencil = Stencil.around(self.spec, own, variables)
            stencil.steps[:] *= _FOR_EXACT_STEPS if variant.is_diagonal else _FOR_ADAPTIVE_STEPS
            own, copies = copies_of(stencil), stencil.copies
            solutions = np.empty((len(own), len(times), variant.system.width))
        starts, ends = self.starts.of(own, drive, rows.repeat(copies)), []
        stops, longest = variant.stops(own, times.item(-1))
        samples, layout = pack_signals([*signals.values(), *stops])
        for index, dynamics in enumerate(variant.dynamics(own, accuracy, longest)):
            row, is_copy = divmod(index, copies)
            end, found = self.advance(
                Bound.of(dynamics, reading),
                *starts[index],
                (drive.start, times, samples, layout.copy()),
                np.empty_like(values[row]) if is_copy else values[row],
                None if solutions is None else solutions[index],
                cancel,
            )
            if not is_copy:
                errors[..., row] = found
                ends.append(end)
        if solutions is None:
            return ends, []
        ranges = np.array([end.ranges for end in ends])
        with np.errstate(all="ignore"):
            both = compare_outputs(
                variant.system, others, stencil, signals, times, solutions, ranges
            )
        left_out = np.array([share for _, share in starts[::copies]])
        later, floors = solutions[::copies, times > drive.start], reading.floors
        left_out += self.projection.margin * np.max(
            [
                abs(later @ rows.T).max(axis=(1, 2), initial=0) / np.maximum(high - low, floor)
                for rows, (low, high), floor in zip(
                    variant.reader.ahead, ranges.transpose(1, 2, 0), floors, strict=False
                )
            ],
            axis=0,
        )
        return ends, [
            (own_values, self._with_margin(task.outputs[0], distances, left_out))
            for task, (own_values, distances) in zip(others, both, strict=True)
        ]

    def compile(self) -> None:
        """Take one short step, so that no request has to wait for numba."""
        mu = ParameterBox(self.spec.parameters, self.spec.region.mu).low[None]
        where = EvaluationPoints.grid(np.array([1e-6 * self.spec.horizon]))
        self.solve(mu, [Task(where, [Output(0, None, Reduction("mean"))])], Drive(), 1.0)

    def bound(self, mu: MuBatch, tasks: Sequence[Task], tolerance: float) -> Bound | None:
        """For steps of one μ with every signal given, if they need no more than `advance`."""
        variant, places = self._whole, [self._places(task, 1) for task in tasks]
        asked = tuple(
            (task.outputs[0], own[0]) for task, own in zip(tasks, places, strict=True) if own
        )
        if len(asked) < len(tasks) or variant.has_own_time:
            return None
        (dynamics,) = variant.dynamics(mu, step_accuracy(tolerance), (math.inf,))
        return Bound.of(dynamics, variant.reading(asked))

    def advance(
        self,
        bound: Bound,
        start: Snapshot,
        left_out: float,
        course: tuple[float, Coordinates, Doubles, Rows],
        values: Float64[ndarray, "time value"],
        solutions: Float64[ndarray, "time solution"] | None = None,
        raise_if_cancelled: CancelCheck = never_cancelled,
    ) -> tuple[Snapshot, Float64[ndarray, "part 2"]]:
        """Write one μ's values, and return its end and its errors.

        `course` is as `ProjectedDynamics.advance` takes it: now, the times, and the packed signals.
        """
        dynamics, (_, channels, parts, floors), matrix = bound
        now, times, samples, layout = course
        assert start.latent is not None
        own, ranges = dynamics.begin(start.latent), start.ranges.copy()
        largest = np.zeros(values.shape[1] + 3 * len(channels))
        for first in range(0, len(times), _TIMES_AT_ONCE):
            raise_if_cancelled()
            part = slice(first, first + _TIMES_AT_ONCE)
            states = dynamics.advance(
                own, times.item(first - 1) if first else now, times[part], samples, layout
            )
            read_linear(
                states,
                matrix,
                channels,
                floors,
                values[part],
                ranges,
                largest,
                times.item(first) == now,
            )
            if solutions is not None:
                solutions[part] = states @ dynamics.leaving
        margin, least = self.projection.margin, self.projection.least_errors
        errors = linear_errors(parts, channels, floors, ranges, largest, margin, least, left_out)
        return Snapshot(ranges, own.dot(dynamics.leaving)[: self.size]), errors

    def _with_margin(
        self, output: Output, found: Float64[ndarray, "output 3 mu"], left_out: Doubles
    ) -> Float64[ndarray, "error mu"]:
        known = dict(zip(learned_outputs(self.spec), self.projection.least_errors, strict=True))
        least = known.get(output.as_learned, max(known.values())) + left_out
        errors = self.projection.margin * found[:, :2]
        errors[:, 0] += least
        errors[:, 1] += least * found[:, 2]
        return np.where(np.isnan(errors), np.inf, errors).reshape(-1, found.shape[2])

    def _driven(self, drive: Drive, end: float) -> tuple[Variant, dict[str, Series]]:
        """The equations, and the series that they take, in order."""
        found = {}
        for name, (_, default) in self.spec.signals.items():
            series = drive.signals.get(name)
            if series is None and isinstance(default, float):
                series = Series.constant(default)
            elif series is None and name in self._tabulated:
                with np.errstate(all="ignore"):
                    series = self._tabulated[name].during(drive.start, end)
            if series is not None:
                found[name] = series
        return self._variant(tuple(found)), found

    def _places(self, task: Task, times: int) -> tuple[bytes, Rows | None] | None:
        """For a linear reading: its x, and for scattered points the place of each among them."""
        where = task.where
        if len(task.outputs) > 1 or not self.is_linear(task.outputs[0]):
            return None
        if len(where.t) == 1:
            is_small = where.points <= _MOST_SPARE_VALUES // 16
            return (where.space[0].tobytes() if where.space else b"", None) if is_small else None
        x, places = np.unique(where.space[0].ravel(), return_inverse=True)
        is_dense = len(x) * times <= _MOST_SPARE_VALUES + 8 * len(places)
        return (x.tobytes(), places) if is_dense else None


def step_accuracy(tolerance: float) -> float:
    return min(_STEP_SHARE * tolerance, _LOOSEST_STEP)


def _pauses(signals: Mapping[str, Series], start: float, end: float) -> Coordinates:
    """More times to stop at, for series that are long enough to need them."""
    longest = _SAMPLES_IN_A_TIME * _TIMES_AT_ONCE
    found = [own.t[::_SAMPLES_IN_A_TIME] for own in signals.values() if len(own.t) > longest]
    t = np.concatenate([[], *found])
    return t[(start < t) & (t < end)]
