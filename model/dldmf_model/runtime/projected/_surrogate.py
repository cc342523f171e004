"""The surrogate of a model with signals."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from ...problem import Drive, Output, Series, Snapshot, Spec, learned_outputs, names, signals_in
from ...solvers import Stencil, Task, copies_of, output_reader, stencil_variables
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
_STEP_SHARE, _LOOSEST_STEP = 0.03, 3e-4  # The first is of the tolerance.
# Times a solver's difference step. So near to a μ, its copies take steps that vary smoothly.
_FOR_EXACT_STEPS, _FOR_ADAPTIVE_STEPS = 10.0, 0.03
_MOST_SPARE_VALUES = 2**16


class Projected(NamedTuple):
    """For each task its values [output, mu, ...] and errors [error, mu], and each μ's end."""

    answers: list[tuple[Doubles, Doubles]]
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
        times, order = t.ravel(), None
        if len(times) > 1 and not (times[1:] > times[:-1]).all():
            times, order = np.unique(times, return_inverse=True)
        variant, signals = self._driven(drive, float(times[-1]))
        linear = {i: at for i, task in enumerate(tasks) if (at := self._places(task, len(times)))}
        others = [task for i, task in enumerate(tasks) if i not in linear]
        reading = variant.reading(tuple((tasks[i].outputs[0], own[0]) for i, own in linear.items()))
        variables = [v for v in stencil_variables(self.spec, tasks[0].outputs) if v != "t"]
        copies, accuracy = 1 + 2 * len(variables), step_accuracy(tolerance)

        values = np.empty((len(mu), len(times), reading.count))
        errors, ends = np.empty((len(linear), 2, len(mu))), list[Snapshot]()
        compared = []
        fitting = _SOLUTIONS_AT_ONCE // (copies * len(times) * variant.system.width)
        for part in chunks(len(mu), min(_ROWS_AT_ONCE, fitting) if others else _ROWS_AT_ONCE):
            rows, stencil = np.arange(*part.indices(len(mu))), None
            own = mu[part]
            if others:
                stencil = Stencil.around(self.spec, own, variables)
                stencil.steps[:] *= _FOR_EXACT_STEPS if variant.is_diagonal else _FOR_ADAPTIVE_STEPS
                own = copies_of(stencil)
            starts = self.starts.of(own, drive, rows.repeat(copies))
            stops, longest = variant.stops(own, float(times[-1]))
            samples, layout = pack_signals([*signals.values(), *stops])
            solutions = np.empty((len(own), len(times), variant.system.width)) if others else None
            for index, dynamics in enumerate(variant.dynamics(own, accuracy, longest)):
                row = part.start + index // copies
                into = np.empty_like(values[row]) if index % copies else values[row]
                end, found = self.advance(
                    Bound(dynamics, reading, reading.matrix.dot(dynamics.leaving.T)),
                    *starts[index],
                    (drive.start, times, samples, layout.copy()),
                    into,
                    None if solutions is None else solutions[index],
                    tasks[0].raise_if_cancelled,
                )
                if not index % copies:
                    errors[..., row] = found
                    ends.append(end)
            if stencil is not None and solutions is not None:
                ranges = np.array([end.ranges for end in ends[part]])
                with np.errstate(all="ignore"):
                    found_by_task = compare_outputs(
                        variant.system, others, stencil, signals, times, solutions, ranges
                    )
                left_out = np.array([start[1] for start in starts[::copies]])
                compared.append(
                    [
                        (v, self._with_margin(task.outputs[0], e, left_out))
                        for task, (v, e) in zip(others, found_by_task, strict=True)
                    ]
                )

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
        rest = (
            (np.hstack([v for v, _ in each]), np.hstack([e for _, e in each]))
            for each in zip(*compared, strict=True)
        )
        return Projected([answers.get(i) or next(rest) for i in range(len(tasks))], ends)

    def bound(self, mu: MuBatch, tasks: Sequence[Task], tolerance: float) -> "Bound | None":
        """For steps of one μ with every signal given, if they need no more than `advance`."""
        variant, places = self._whole, [self._places(task, 1) for task in tasks]
        asked = tuple(
            (task.outputs[0], own[0]) for task, own in zip(tasks, places, strict=True) if own
        )
        if len(asked) < len(tasks) or variant.has_own_time:
            return None
        (dynamics,) = variant.dynamics(mu, step_accuracy(tolerance), (math.inf,))
        reading = variant.reading(asked)
        return Bound(dynamics, reading, reading.matrix.dot(dynamics.leaving.T))

    def advance(
        self,
        bound: "Bound",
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
        largest = np.zeros(values.shape[1] + 2 * len(channels))
        for first in range(0, len(times), _TIMES_AT_ONCE):
            raise_if_cancelled()
            part = slice(first, first + _TIMES_AT_ONCE)
            states = dynamics.advance(
                own, times.item(first - 1) if first else now, times[part], samples, layout
            )
            read_linear(states, matrix, channels, floors, values[part], ranges, largest)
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


class Bound(NamedTuple):
    """One μ's dynamics with a reading, whose matrix is given again for their own vector."""

    dynamics: ProjectedDynamics
    reading: LinearReading
    matrix: Float64[ndarray, "column own"]


def step_accuracy(tolerance: float) -> float:
    return min(_STEP_SHARE * tolerance, _LOOSEST_STEP)
