"""An output's errors, from two solutions on one mesh that differ in degree, stages and steps."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from ...problem import (
    ERROR_FLOOR,
    Errors,
    EvaluationPoints,
    Floors,
    Goal,
    Output,
    Profile,
    Result,
    profile_nodes,
)
from ...support import Array, Coordinates, Rows, finite_difference
from .._sensitivities import Stencil
from ._probes import Compared, Probe, Read, probe_for
from ._readers import FormulaReader, output_reader
from ._solution import LEAST_SPAN, ElementRun, State

COMPARISON_MARGIN = (
    2.0  # Beside a kink the error falls so slowly that it can exceed the two's difference.
)
_SHARE_OF_JUMPS = 0.05
_VALUES_AT_ONCE = 2**20
_MOST_STEPS_FOR_A_SPAN = 48
_TIME_STEP = 1e-4  # Of a step's length, for the derivative of its polynomial.
_ROUNDING, _LARGEST = 16 * float(np.finfo(float).eps), float(np.finfo(float).max)


class Request(NamedTuple):
    """One output of a task, and the result to fill."""

    where: EvaluationPoints
    output: Output
    goal: Goal
    result: Result
    reader: FormulaReader


class Judged(NamedTuple):
    errors: Errors
    cell_excess: Float64[ndarray, "mu cell"]
    """For the cells that are read: what the checking degree misses there, over what is allowed."""
    rms_excess: Float64[ndarray, "mu cell"]
    """Each cell's share of the RMS error, over what is allowed."""


def _without_jumps(
    squares: Float64[ndarray, "mu time cell"], shares: Float64[ndarray, " cell"]
) -> Float64[ndarray, "mu time cell"]:
    """With the worst cells left out of the RMS, up to a small share of the domain.

    Without diffusion a jump stays sharp, and the RMS error beside it falls only as the root of the
    cells' size. Any value that is asked for there is still judged.
    """
    order = (-squares / shares).argsort(axis=2)
    is_kept = np.empty(squares.shape, bool)
    np.put_along_axis(is_kept, order, shares[order].cumsum(axis=2) > _SHARE_OF_JUMPS, axis=2)
    return squares * is_kept


class Comparison:
    """`fine` answers, and `coarse` checks it. Their rows are the stencil's copies."""

    def __init__(
        self,
        fine: ElementRun,
        coarse: ElementRun,
        stencil: Stencil,
        floors: Floors,
        left_out: Callable[[Coordinates], Array] | None,
    ) -> None:
        """`left_out` gives what the mesh lacks of a start from a file, as [mu, time, cell]."""
        self._runs, self._stencil, self._floors, self._left_out = (
            (fine, coarse),
            stencil,
            floors,
            left_out,
        )
        self._assembly = assembly = fine.history.system.assembly
        self._beyond = assembly.element.beyond(coarse.history.system.assembly.element.degree)
        self._last: tuple[bytes, dict[tuple[int, float], State]] = (b"", {})
        self._probes: dict[int, Probe] = {}

    def _tiles(self, request: Request) -> Iterator[tuple[tuple[slice, ...], Coordinates, Probe]]:
        where, rows = request.where, len(self._runs[0].failed_at)
        width = max(self._assembly.size * self._assembly.element.degree * 2, where.points)
        count = min(max(_VALUES_AT_ONCE // (rows * width), 1), 2**15)
        tiles: Iterable[tuple[tuple[slice, ...], EvaluationPoints]] = [((slice(None),), where)]
        if where.t.size > count:
            tiles = where.tiles(count, where.t.size * where.points)
        for place, tile in tiles:
            probe = self._probes.get(id(request)) or probe_for(
                self._assembly, request.reader, request.output, tile
            )
            if tile.shape == where.shape:
                self._probes[id(request)] = probe
            yield place[:2], tile.t.ravel(), probe

    def _state(self, run: int, t: Coordinates, moved: float = 0.0) -> State:
        if self._last[0] != t.tobytes():
            self._last = (t.tobytes(), {})
        if (run, moved) not in self._last[1]:
            self._last[1][run, moved] = self._runs[run].at(t, moved)
        return self._last[1][run, moved]

    def _read(self, run: int, t: Coordinates, along: str | None, read: Read) -> tuple[Array, Array]:
        """A reading or its derivative for each μ, and the error that differencing adds."""
        copies = self._stencil.copies
        if along == "t":
            steps = self._runs[run].steps_at(t)[::copies, :, None]
            slope = finite_difference(
                lambda by: read(self._state(run, t, by))[::copies], _TIME_STEP
            )
            return slope / steps, _ROUNDING / _TIME_STEP * abs(
                read(self._state(run, t))[::copies]
            ) / steps
        values = read(self._state(run, t))
        if along not in self._stencil.variables:
            return values[::copies], _ROUNDING * abs(values[::copies])
        by_copy = values.reshape(-1, copies, *values.shape[1:])
        first, second = self._stencil.differences(along, by_copy)
        step = self._stencil.shift(along, np.zeros((len(first), 1)))[..., None]
        return (first - second) / step, (abs(second) + _ROUNDING * abs(by_copy[:, 0])) / abs(step)

    def _both(self, t: Coordinates, along: str | None, read: Read) -> tuple[Array, Array]:
        values, added = self._read(0, t, along, read)
        return values, COMPARISON_MARGIN * abs(values - self._read(1, t, along, read)[0]) + added

    def judge(self, request: Request) -> Judged:
        output, mu, points = request.output, self._stencil.mu, self._assembly.check_points
        assert points.weights is not None
        shares, cells = points.weights / points.weights.sum(), self._assembly.mesh.count
        weak = self._assembly.terms.weak
        error, rms_error, size = np.empty((3, len(mu), *request.where.t.shape))
        low, high, typical = self._known_range(request)
        (tails, by_cell), own_span = np.zeros((2, len(mu), cells)), None
        for place, t, probe in self._tiles(request):
            both = partial(self._both, t, output.along)
            values, errors = both(partial(request.reader, points=points))
            shape = error[:, *place].shape
            size[:, *place] = np.sqrt(values**2 @ shares).reshape(shape)
            squares = (errors**2 * shares).reshape(len(mu), len(t), cells, -1).sum(axis=3)
            if not (weak.is_parabolic or weak.may_shock):
                squares = _without_jumps(squares, shares.reshape(cells, -1).sum(axis=1))
            rms_error[:, *place] = np.sqrt(squares.sum(axis=2)).reshape(shape)
            by_cell = np.fmax(by_cell, np.fmax.reduce(squares, axis=1))
            low = np.fmin(low, np.fmin.reduce((values + errors).min(axis=2), axis=1))
            high = np.fmax(high, np.fmax.reduce((values - errors).max(axis=2), axis=1))
            values, cell_errors = (
                values.reshape(len(mu), len(t), cells, -1),
                errors.reshape(len(mu), len(t), cells, -1).max(axis=3),
            )
            if self._left_out is not None and output.along is None:
                cell_errors += self._left_out(t)
            found = Compared(values, cell_errors, both)
            own, is_read = probe.errors(found)
            error[:, *place] = np.where(np.isnan(size[:, *place]), np.inf, own.reshape(shape))
            missed = abs(values[..., : len(self._beyond)] @ self._beyond).max(axis=3)
            tails = np.fmax(tails, np.fmax.reduce(missed * is_read, axis=1))
            if (span := probe.span(found)) is not None:
                own_span = span if own_span is None else np.fmax(own_span, span)

        # With no typical size from training, each solution is its own measure.
        if output.along is None and typical is None:
            typical = np.fmax(high - low, LEAST_SPAN / ERROR_FLOOR * np.fmax(high, -low))
        factor = np.ones(len(mu)) if typical is None else np.fmax(typical, 0) + 1e-280
        span = np.fmax(high - low, factor * self._floors.span(output, mu))
        floor = factor[:, None] * self._floors.rms(output, mu, request.where.t.ravel())
        largest = np.fmax.reduce(rms_error.reshape(len(mu), -1), axis=1)[:, None]
        rms_error /= np.fmax(size, floor.reshape(size.shape))
        allowed = np.minimum(request.goal.pointwise * span, request.goal.absolute)
        if own_span is not None:
            span, allowed = own_span + 1e-280, request.goal.pointwise * span
        worst = np.fmax.reduce(rms_error.reshape(len(mu), -1), axis=1)[:, None] / request.goal.rms
        by_cell = np.fmin(np.fmax(np.sqrt(by_cell) / largest * worst, 0), _LARGEST)
        return Judged(
            Errors(span, error, rms_error), COMPARISON_MARGIN * tails / allowed[:, None], by_cell
        )

    def _known_range(self, request: Request) -> tuple[Array, Array, Array | None]:
        """Values that the output surely reaches on the way, and what to scale its floors by."""
        spec, history, copies = self._floors.spec, self._runs[0].history, self._stencil.copies
        output, count = request.output, len(self._stencil.mu)
        low, high = np.full(count, np.inf), np.full(count, -np.inf)
        is_self_scaled = self._floors.is_self_scaled
        if output.along is None and request.reader.has_derivatives:
            return low, high, None if is_self_scaled else np.ones(count)
        if output.along is not None and not is_self_scaled:
            is_zero_at_first = (
                output.along in spec.parameters and spec.has_fixed_start and not spec.is_steady
            )
            if is_zero_at_first:
                low, high = np.zeros(count), np.zeros(count)
            return low, high, np.ones(count)
        reader = request.reader if output.along is None else output_reader(spec, output.field, None)
        steps = slice(None, None, -1 - history.t.shape[1] // _MOST_STEPS_FOR_A_SPAN)
        some = State(history.system, *(part[:, steps] for part in history[1:]))
        values = reader(some, self._assembly.points[None])[::copies]
        values = values.reshape(*values.shape[:2], self._assembly.mesh.count, -1)
        slack = 4 * abs(values @ self._beyond).max(axis=3)
        least = np.fmin.reduce((values.min(axis=3) + slack).reshape(count, -1), axis=1)
        largest = np.fmax.reduce((values.max(axis=3) - slack).reshape(count, -1), axis=1)
        if output.along is None:
            return least, largest, None if is_self_scaled else np.ones(count)
        return (
            low,
            high,
            np.fmax(largest - least, LEAST_SPAN / ERROR_FLOOR * np.fmax(largest, -least)),
        )

    def record(self, request: Request, judged: Errors, chosen: Rows, rows: Rows) -> None:
        """Write the `chosen` μ's values and errors into those `rows` of the result."""
        if not len(rows):
            return
        result = request.result
        result.span[rows], result.error[rows] = judged.span[chosen], judged.error[chosen]
        result.rms_error[rows] = np.where(np.isnan(judged.rms_error), np.inf, judged.rms_error)[
            chosen
        ]
        for place, t, probe in self._tiles(request):
            values = self._read(0, t, request.output.along, probe.read)[0][chosen]
            tile = result.value[:, *place]
            tile[rows] = values.reshape(len(rows), *tile.shape[1:])
        if result.ends is not None:
            for row, own in zip(rows.tolist(), chosen * self._stencil.copies, strict=True):
                result.ends[row] = self._end(0, request, own), self._end(1, request, own)

    def _end(self, run: int, request: Request, row: int) -> Profile:
        mesh, nodes = self._assembly.mesh, profile_nodes(self._assembly.element.degree)
        state = self._state(run, request.where.t.ravel())
        own = State(state.system, *(part[row : row + 1] for part in state[1:]))
        values = request.reader(own, mesh.in_cells(nodes[:, None]))
        return Profile.through(mesh.skfem.p[0], values[0, -1])
