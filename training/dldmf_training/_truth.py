"""The solver's answers, as the truth that a network is held to. A small loss proves nothing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from jaxtyping import Bool, Float64
from numpy import ndarray

from dldmf_model import Spec
from dldmf_model.network import Blueprint
from dldmf_model.problem import (
    Errors,
    EvaluationPoints,
    Goal,
    Output,
    ParameterBox,
    Region,
    Result,
    SpecDetail,
    guaranteed_span,
)
from dldmf_model.runtime import Surrogate
from dldmf_model.solvers import Solver, Task, make_solver
from dldmf_model.spaces import initial_spectrum, make_basis, make_system
from dldmf_model.support import Array, CancelCheck, Doubles, MuBatch, never_cancelled

CONVERGED = 2.5e-3
"""The solver's largest relative RMS error at which a solution counts as the truth."""

_GOALS = {"values": Goal(5e-5, 1e-3), "derivatives": Goal(2e-3, 4e-3)}
# What this many times the network's modes cannot resolve, the network cannot either.
_MOST_MODES = {"values": 16, "derivatives": 4}
_WIDER = 0.5
_AROUND_A_POINT = 0.005
_SHARE_OF_FASTEST = 0.1
_BINS_IN_A_DECADE, _MOST_EARLY_BINS = 2.5, 24
_TIMES_IN_A_BIN = 4
_MOST_ADDED_TIMES = 400
_MOST_ROWS_AT_ONCE = 32
_CONVERGED_SHARE = 0.9  # Of the horizon. Right after a jump, no solver converges.


def widen(spec: Spec, region: Region) -> Region:
    """The region in which errors are measured. It never passes a valid limit, or crosses zero."""
    sides = {}
    for name, parameter in spec.parameters.items():
        low, high = region.mu[name]
        if low == high:
            below = above = _AROUND_A_POINT * abs(low)
        elif parameter.scale == "log":
            factor = (high / low) ** (_WIDER / 2)
            below, above = low - low / factor, high * factor - high
        else:
            reach = _WIDER * (high - low)
            below = min(reach, low / 2) if low >= 0 else reach
            above = min(reach, -high / 2) if high <= 0 else reach
        sides[name] = (max(low - below, parameter.valid[0]), min(high + above, parameter.valid[1]))
    return Region(mu=sides, t_max=region.t_max * (1 + _WIDER))


def time_weights(t: Float64[ndarray, " time"], horizon: float) -> Float64[ndarray, " time"]:
    """The trapezoidal rule's for the mean up to `horizon`, and 0 past it."""
    gaps = np.diff(t) * (t[1:] <= horizon * (1 + 1e-9))
    return (np.pad(gaps, (0, 1)) + np.pad(gaps, (1, 0))) / (2 * gaps.sum())


def has_converged(
    rms_error: Float64[ndarray, "mu time"], weights: Float64[ndarray, " time"]
) -> Bool[ndarray, " mu"]:
    """For each μ, whether the solver's errors [mu, time] let a network be judged by it."""
    return (rms_error <= CONVERGED) @ weights >= _CONVERGED_SHARE


@dataclass(frozen=True)
class Comparison:
    """A network's own errors in one output."""

    errors: Errors
    mean_error: Float64[ndarray, " mu"]
    """[mu]: relative L2 over the region's space and time; NaN where the solver failed."""


@dataclass(frozen=True)
class Solutions:
    """The truth for a few μ, on one grid. Its errors are [mu, time]."""

    truth: "Truth"
    mu: MuBatch
    where: EvaluationPoints
    results: dict[Output, Result]

    @property
    def t(self) -> Float64[ndarray, " time"]:
        return self.where.t[0]

    def compare(self, other: Solver) -> dict[Output, Comparison]:
        """The errors of a surrogate, or of any other solver, in each output."""
        answers = other.solve(self.mu, Task(self.where, list(self.results))).values
        return {
            output: self._compare(output, answer.reshape(result.value.shape))
            for (output, result), answer in zip(self.results.items(), answers, strict=True)
        }

    def mean_errors(self, surrogate: Surrogate | None) -> Float64[ndarray, " mu"]:
        """[mu]: of the worst field. With no surrogate, of keeping the start for ever."""
        if surrogate is None:
            found = [self._compare(o, result.value[:, :1]) for o, result in self.results.items()]
        else:
            found = list(self.compare(surrogate).values())
        return np.max([comparison.mean_error for comparison in found], axis=0)

    def _compare(self, output: Output, answer: Array) -> Comparison:
        result, weights = self.results[output], self.truth.space_weights(self.where)
        floor = self.truth.floors.rms(output, self.mu, self.t)
        in_time = time_weights(self.t, self.truth.region.t_max)
        with np.errstate(all="ignore"):
            error = abs(answer - result.value)
            squared = np.square(error, dtype=float) @ weights
            size = np.maximum(np.square(result.value, dtype=float) @ weights, floor**2)
            counts = result.rms_error <= CONVERGED
            total, whole = (np.where(counts, v, 0) @ in_time for v in (squared, size))
            mean = np.sqrt(np.nan_to_num(total, nan=np.inf, posinf=np.inf) / whole)
        errors = Errors(result.span, error.max(axis=-1), np.sqrt(squared / size))
        return Comparison(errors, np.where(has_converged(result.rms_error, in_time), mean, np.nan))


class Truth:
    """Solves for a network in and around a region, wherever its errors could be largest.

    The times reach down to the problem's fastest time scale, from 0 and from every jump. The
    points are far finer than the network's basis, and include the problem's thin parts.
    """

    def __init__(self, blueprint: Blueprint, region: Region) -> None:
        spec, basis, scales = blueprint.spec, blueprint.basis, blueprint.scales
        self.spec, self.region, self.measured = spec, region, widen(spec, region)
        self._modes, self._basis = basis.modes, make_basis(spec, max(basis.modes, 16))
        self.sizing, self._solvers = basis.sizing, {}
        for kind, factor in _MOST_MODES.items():
            most = self.sizing.truth_modes(self._basis.modes, factor)
            self._solvers[kind] = make_solver(spec, scales.magnitude, scales.rate, most)
        self._whole_solver = make_solver(spec, scales.magnitude, scales.rate)
        self.floors = self._whole_solver.floors

        first = _SHARE_OF_FASTEST / (_fastest_rate(blueprint, self.measured) * region.t_max)
        first = min(max(first, 1e-13), 1e-3)
        count = min(math.ceil(_BINS_IN_A_DECADE * math.log10(0.1 / first)), _MOST_EARLY_BINS)
        shares = [*np.geomspace(first, 0.1, count + 1), *np.linspace(0.2, 1 + _WIDER, 14)]
        self.bin_ends = region.t_max * np.array(shares)
        self._axes = self._basis.search_axes(self.sizing.oversampling)
        self.values_for_a_row = _TIMES_IN_A_BIN * len(shares) * math.prod(map(len, self._axes))

    def use_all_modes(self) -> None:
        """For a problem with a part that is far thinner than the network's basis."""
        self._solvers["values"] = self._whole_solver

    def rows_at_once(self, mu: MuBatch) -> int:
        """For μ like these. Rows share one grid, which has the times and places of them all."""
        rows = _MOST_ROWS_AT_ONCE
        while rows > 1:
            details = self._whole_solver.detail.find(mu[:rows], self.measured.t_max)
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
        until: float | None = None,
        raise_if_cancelled: CancelCheck = never_cancelled,
    ) -> Solutions:
        """`outputs` are all values, or all derivatives. `until` leaves out the later times."""
        kind = "values" if outputs[0].along is None else "derivatives"
        solver = self._solvers[kind]
        details = list(dict.fromkeys(solver.detail.find(mu, self.measured.t_max)))
        t = self._times(details, rng)
        t = t[t <= (until or math.inf) * (1 + 1e-9)]
        space = self._axes
        if self.sizing.adds_thin_places:
            space = [np.union1d(x, self._thin_places(details)) for x in space]
        where, goals = EvaluationPoints.grid(t, *space), [_GOALS[kind]] * len(outputs)
        solved = solver.solve(
            mu, Task(where, outputs, goals, raise_if_cancelled, np.float32, self._modes)
        )
        results = {}
        for output, found in zip(outputs, solved.results, strict=True):
            values, error = found.value.reshape(len(mu), len(t), -1), found.error[:, 0]
            # The span may not count on times past the horizon, which a request need not reach.
            counts = t <= min(self.spec.horizon, self.region.t_max) * (1 + 1e-9)
            with np.errstate(all="ignore"):
                span = np.fmax(
                    guaranteed_span(values[:, counts], error[:, counts]),
                    self.floors.span(output, mu),
                )
            results[output] = Result(span, error, found.rms_error[:, 0], values)
        return Solutions(self, mu, where, results)

    def space_weights(self, where: EvaluationPoints) -> Float64[ndarray, " point"]:
        """For the mean over a grid's points."""
        gaps = reduce(np.outer, [np.gradient(x[0]) for x in where.space]).ravel()
        return gaps / gaps.sum()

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
        return np.unique(
            np.r_[edges, np.interp(between.ravel(), np.arange(count + 1), edges), added]
        )


def _fastest_rate(blueprint: Blueprint, box: Region) -> float:
    """At the box's corners: of the network's finest mode, and of all else in the equations."""
    spec, basis = blueprint.spec, blueprint.basis
    mu = ParameterBox(spec.parameters, box.mu).corners(np.random.default_rng(0))
    t = np.zeros((len(mu), 1))
    with np.errstate(all="ignore"):
        system = make_system(spec, basis, mu)
        state = system.to_state(initial_spectrum(spec, basis, mu)[:, None])
        rates = [system.linear, basis.rms(system.nonlinear(state, t)) / blueprint.magnitude]
        for field, order, factor in system.varying_factors(state, t):
            rates.append(abs(factor).max() * system.symbol(field, order))
    return max(
        blueprint.scales.rate, *(float(np.nan_to_num(abs(r), posinf=0).max()) for r in rates)
    )
