"""The solver's answers, as the truth that a network is held to. A small loss proves nothing."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import starmap
from typing import Any, Literal, TypeAlias

import numpy as np
from jaxtyping import Bool
from numpy import ndarray

from dldmf_model import Spec
from dldmf_model.problem import (
    EvaluationPoints,
    Goal,
    Output,
    Region,
    Result,
    Scales,
    SpecDetail,
    guaranteed_span,
)
from dldmf_model.solvers import SolverJob, SolverRecipe, make_solver
from dldmf_model.spaces import make_basis
from dldmf_model.support import Coordinates, Doubles, MuBatch, chunks

from ._solutions import Solutions, tasks_for
from ._workers import Workers

Kind: TypeAlias = Literal["values", "derivatives"]
Grid: TypeAlias = tuple[MuBatch, EvaluationPoints]

_AROUND_A_POINT = 0.005
_BINS_IN_A_DECADE, _MOST_EARLY_BINS = 2.5, 24
_TIMES_IN_A_BIN = 4
_MOST_ADDED_TIMES = 400
_MOST_ROWS_AT_ONCE = 32
_VALUES_AT_ONCE = 2**24
_LEAST_FLUX_SPAN = 0.1  # Of its size, as for the solver.


def widen(spec: Spec, region: Region, share: float) -> Region:
    """Wider by a share, and a little around a point. It passes no valid limit, nor zero."""
    sides = {}
    for name, parameter in spec.parameters.items():
        low, high = region.mu[name]
        if low == high:
            below = above = _AROUND_A_POINT * abs(low)
        elif parameter.scale == "log":
            factor = (high / low) ** (share / 2)
            below, above = low - low / factor, high * factor - high
        else:
            reach = share * (high - low)
            below = min(reach, low / 2) if low >= 0 else reach
            above = min(reach, -high / 2) if high <= 0 else reach
        sides[name] = (max(low - below, parameter.valid[0]), min(high + above, parameter.valid[1]))
    return Region(mu=sides, t_max=region.t_max * (1 + share))


def early_bins(first: float) -> Doubles:
    """Their ends, as shares of the horizon: from `first` to a tenth, evenly on a log scale."""
    count = min(math.ceil(_BINS_IN_A_DECADE * math.log10(0.1 / first)), _MOST_EARLY_BINS)
    return np.geomspace(first, 0.1, count + 1)


class Truth:
    """Solves for a network in a region, wherever its errors could be largest.

    The times include those after every jump, and the points include the problem's thin parts. A
    subclass sets the rest, to suit the way that the network was trained.
    """

    measured: Region
    bin_ends: Doubles
    """Of the spans of time that the error model tells apart."""
    is_unmeasured: Bool[ndarray, " bin"]
    """In those the surrogate is never trusted."""
    can_go_astray: bool
    """Whether a network that is far off at one time can be right at a later one only by luck."""
    _axes: list[Coordinates]
    _goals: Mapping[Kind, Goal]
    _most_modes: dict[Kind, float]

    def __init__(
        self, spec: Spec, scales: Scales, modes: int, region: Region, workers: Workers
    ) -> None:
        self.spec, self.region, self.workers = spec, region, workers
        self._scales, self._modes, self.sizing = scales, modes, make_basis(spec, 2).sizing
        solver = make_solver(spec, scales.magnitude, scales.rate)
        self.floors, self._finder = solver.floors, solver.detail

    def use_all_modes(self) -> None:
        """For a problem with a part that is far thinner than the network's basis."""
        self._most_modes["values"] = math.inf

    def rows_at_once(self, mu: MuBatch) -> int:
        """For μ like these. Rows share one grid, which has the times and places of them all."""
        rows = _MOST_ROWS_AT_ONCE
        while rows > 1:
            details = self._finder.find(mu[:rows], self.measured.t_max)
            added = (self._added_times(details), self._thin_places(details))
            if len(set(details)) == 1 or max(map(len, added)) <= _MOST_ADDED_TIMES // 2:
                break
            rows //= 2
        return rows

    def solve(
        self,
        mu: MuBatch,
        outputs: Sequence[Output],
        rng: np.random.Generator,
        *,
        rows: int = _MOST_ROWS_AT_ONCE,
        until: float = math.inf,
        **limits: Any,
    ) -> Iterator[Solutions]:
        """At most so many `rows` at once. `until` leaves out the later times.

        `outputs` are all values, or all derivatives. `limits` go to `solve_on`.
        """
        values = _TIMES_IN_A_BIN * len(self.bin_ends) * math.prod(map(len, self._axes))
        rows = min(rows, self.rows_at_once(mu), _VALUES_AT_ONCE // (len(outputs) * values))
        grids = (self._grid(mu[part], rng, until) for part in chunks(len(mu), rows))
        return self.solve_on(grids, outputs, **limits)

    def _grid(self, mu: MuBatch, rng: np.random.Generator, until: float) -> Grid:
        details = list(dict.fromkeys(self._finder.find(mu, self.measured.t_max)))
        t, space = self._times(details, rng), self._axes
        if self.sizing.adds_thin_places:
            space = [np.union1d(x, self._thin_places(details)) for x in space]
        return mu, EvaluationPoints.grid(t[t <= until * (1 + 1e-9)], *space)

    def solve_on(
        self,
        grids: Iterable[Grid],
        outputs: Sequence[Output],
        workers: Workers | None = None,
        **limits: Any,
    ) -> Iterator[Solutions]:
        """The same, on the caller's own grids. `limits` are those of `Workers.run`."""
        kind: Kind = "values" if outputs[0].along is None else "derivatives"
        recipe = SolverRecipe.of(self.spec, self._scales, self._most_modes[kind])

        def job(mu: MuBatch, where: EvaluationPoints) -> SolverJob:
            common: dict[str, Any] = {"dtype": np.float32, "network_modes": self._modes}
            tasks = [
                task._replace(goals=[self._goals[kind]] * len(task.outputs), **common)
                for task in tasks_for(where, outputs)
            ]
            return SolverJob(recipe, mu, tasks)

        for (_, mu, tasks, _), solved in (workers or self.workers).run(
            starmap(job, grids), **limits
        ):
            where = tasks[0].where
            found = {
                output: self._result(output, mu, where.t[0], result)
                for task, own in zip(tasks, solved, strict=True)
                for output, result in zip(task.outputs, own.results, strict=True)
            }
            results = {output: found[output] for output in outputs}
            yield Solutions(mu, where, results, self.floors, self.region.t_max)

    def _result(self, output: Output, mu: MuBatch, t: Coordinates, found: Result) -> Result:
        values, error = found.value.reshape(len(mu), len(t), -1), found.error[:, 0]
        # The span may not count on times past the horizon, which a request need not reach.
        counts = t <= min(self.spec.horizon, self.region.t_max) * (1 + 1e-9)
        with np.errstate(all="ignore"):
            floor = self.floors.span(output, mu)
            if output.is_flux:
                floor = _LEAST_FLUX_SPAN * np.fmax.reduce(abs(values[:, counts, 0]), axis=1)
                floor = np.fmax(floor, 1e-30)
            span = np.fmax(guaranteed_span(values[:, counts], error[:, counts]), floor)
        return Result(span, error, found.rms_error[:, 0], values)

    def _thin_places(self, details: Sequence[SpecDetail]) -> Doubles:
        groups = (group for detail in details for group in (detail.start, detail.equation))
        return np.unique(np.concatenate([group.scans["x"].breaks for group in groups]))

    def _added_times(self, details: Sequence[SpecDetail]) -> Doubles:
        """Around each pulse, and the early times again after each jump."""
        delays = np.r_[0, self.bin_ends[self.bin_ends < 0.05 * self.region.t_max]]
        scans = [detail.in_time for detail in details]
        added = np.concatenate([np.r_[s.edges, (s.jumps[:, :1] + delays).ravel()] for s in scans])
        return np.unique(added[added < self.bin_ends[-1]])

    def _times(self, details: Sequence[SpecDetail], rng: np.random.Generator) -> Doubles:
        edges, count = np.r_[0, self.bin_ends], len(self.bin_ends)
        between = np.arange(count)[:, None] + (
            np.arange(_TIMES_IN_A_BIN - 1) + rng.random((count, _TIMES_IN_A_BIN - 1))
        ) / (_TIMES_IN_A_BIN - 1)
        added = rng.permutation(self._added_times(details))[:_MOST_ADDED_TIMES]
        t = np.unique(np.r_[edges, np.interp(between.ravel(), np.arange(count + 1), edges), added])
        bins = self.bin_ends.searchsorted(t)
        return t[~self.is_unmeasured[bins] | (t == self.bin_ends[bins])]
