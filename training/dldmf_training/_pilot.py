"""A few runs that show what a network which is fitted to runs will have to hold."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from jaxtyping import Float
from numpy import ndarray

from dldmf_model import Spec
from dldmf_model.problem import (
    ERROR_FLOOR,
    EvaluationPoints,
    Goal,
    Output,
    Scales,
    Scan,
    SpecDetail,
    TooIntricateError,
    interior_points,
    spec_error_at,
    start_values,
)
from dldmf_model.solvers import SolverJob, SolverRecipe, Task, solver_from
from dldmf_model.spaces import make_basis, volume_weights
from dldmf_model.support import Coordinates, Doubles, MuBatch, chunks

from ._corners import Corner, corners_of, named, refusal
from ._nodes import choose_nodes, probe_points
from ._sampling import sample_mu
from ._solutions import CONVERGED, has_converged, time_weights
from ._workers import Workers

_SAMPLES, _ROWS_AT_ONCE, _FEWEST_SAMPLES, _MOST_SECONDS = 12, 2, 4, 8
_GOAL = Goal(1e-3, 2e-3)
_EARLIEST = 2e-4  # Of the horizon.
_EVEN_TIMES, _EARLY_TIMES = 96, 8
_MOST_RESTARTS, _PULSE = 12, 0.02
_SWINGING = 1.2  # A pulse that passes once makes one cycle.
_MOST_TIME_SCALES = 1000
LEAST_OFFSET = 8
"""A field is taken less its mean if that is so many times the largest variation around it."""


@dataclass(frozen=True)
class Pilot:
    scales: Scales
    nodes: Coordinates
    corners: list[Corner]


def run_pilot(spec: Spec, workers: Workers) -> Pilot:
    """Raises a `SpecError` if the solver fails for every μ that it tries."""
    rng = np.random.default_rng(0)
    inside = sample_mu(spec, spec.region, _SAMPLES, rng)
    shown = corners_of(spec, inside, rng)
    mu = np.concatenate([shown, inside[2:]])
    _check_start(spec, mu)
    recipe = SolverRecipe.of(spec, None, 2 * make_basis(spec, 2).sizing.survey_modes)
    try:
        details = list(dict.fromkeys(solver_from(recipe).detail.find(mu, spec.horizon)))
    except TooIntricateError as error:
        raise spec_error_at(spec.text, spec.places[0], error) from None
    restarts, pieces = _restarts(spec, details), _pieces(spec, details)
    t, x = _times(spec, restarts), np.concatenate(pieces)
    outputs = [Output(field) for field in range(len(spec.outputs))]
    task = Task(
        EvaluationPoints.grid(t, x), outputs, [_GOAL] * len(outputs), network_modes=math.inf
    )
    jobs = (SolverJob(recipe, mu[rows], [task]) for rows in chunks(len(mu), _ROWS_AT_ONCE))

    corners, runs = list[Corner](), []
    for job, (solved,) in workers.run(jobs, _MOST_SECONDS, _FEWEST_SAMPLES):
        for row, own in enumerate(job.mu):
            u = np.array([result.value[row, 0] for result in solved.results])
            errors = np.max([result.rms_error[row, 0] for result in solved.results], axis=0)
            is_good = (errors <= CONVERGED) & np.isfinite(u).all(axis=(0, 2))
            failure = None
            if has_converged(
                np.where(is_good, 0, np.inf)[None], time_weights(t, spec.horizon)
            ).item():
                runs.append((t[is_good], u[:, is_good]))
            else:
                failure, is_good = (
                    solved.failures.get(row, "it is too sharp"),
                    np.ones_like(is_good),
                )
            least, largest = (end(u[:, is_good], axis=(1, 2)).tolist() for end in (np.min, np.max))
            corners.append(
                Corner(named(spec, own), least, largest, float(errors[is_good].max()), failure)
            )
    if not runs:
        raise refusal(spec, spec.places[0], "the solver fails", mu[0], str(corners[0].failure))

    scales = scales_of(spec, weights := volume_weights(spec.domain, x), runs, restarts)
    cycles = np.array([_cycles(u[: len(spec.fields)], weights) for _, u in runs])
    has_run = [corner.failure is None for corner in corners]
    scales = _with_exponents(spec, scales, mu[: len(corners)][has_run], cycles)
    floor = ERROR_FLOOR * np.array(scales.magnitude)[:, None, None]
    by_span = [u / np.maximum(np.ptp(u, axis=(1, 2), keepdims=True), floor) for _, u in runs]
    nodes = choose_nodes(pieces, np.concatenate([u.reshape(-1, len(x)) for u in by_span]))
    return Pilot(scales, nodes, corners[: len(shown)])


def _check_start(spec: Spec, mu: MuBatch) -> None:
    values = start_values(spec, mu, points := interior_points(spec.domain))
    for field in spec.fields:
        is_finite = np.isfinite(np.broadcast_to(values[field], (len(mu), len(points)))).all(axis=1)
        if not is_finite.all():
            cause = "the initial condition is not finite everywhere"
            raise refusal(spec, f"initial.{field}", cause, mu[is_finite.argmin()])


def _in_all(places: Iterable[Coordinates]) -> Coordinates:
    """Those that every μ has, but for rounding."""
    rounded = (np.array([float(f"{place:.12g}") for place in own]) for own in places)
    return np.unique(reduce(np.intersect1d, rounded))


def _restarts(spec: Spec, details: Sequence[SpecDetail]) -> tuple[float, ...]:
    """The jumps in time, and the beginnings of narrow pulses."""

    def of(scan: Scan) -> Coordinates:
        times, widths = scan.steep[scan.steep[:, 1] < _PULSE * spec.horizon].T
        order = times.argsort()
        is_first = np.diff(times[order], prepend=-np.inf) > 8 * widths[order]
        return np.r_[scan.jumps.mean(axis=1), (times - 3 * widths)[order][is_first]]

    found, gap = _in_all(of(detail.in_time) for detail in details), 4 * _EARLIEST * spec.horizon
    found = found[(np.diff(found, prepend=0) > gap) & (found > gap) & (found < spec.horizon - gap)]
    return tuple(found.tolist()) if len(found) <= _MOST_RESTARTS else ()


def _pieces(spec: Spec, details: Sequence[SpecDetail]) -> list[Coordinates]:
    scans = [Scan.join([detail.start.scans["x"], detail.equation.scans["x"]]) for detail in details]
    edges, jumps = spec.pieces.edges[0], _in_all(scan.jumps.mean(axis=1) for scan in scans)
    is_new = abs(jumps[:, None] - edges).min(axis=1) > 1e-9 * spec.domain.lengths[0]
    peaks = Scan.join(scans).edges
    return probe_points(np.union1d(edges, jumps[is_new]), peaks[:: 1 + len(peaks) // 2000])


def _times(spec: Spec, restarts: Sequence[float]) -> Coordinates:
    if spec.is_steady:
        return np.zeros(1)
    delays = spec.horizon * np.geomspace(_EARLIEST, 0.02, _EARLY_TIMES)
    early = np.add.outer([0, *restarts], delays).ravel()
    even = spec.horizon * np.r_[(np.arange(_EVEN_TIMES) + 0.618) / _EVEN_TIMES, 1]
    return np.union1d(early[early < spec.horizon], even)


def scales_of(
    spec: Spec,
    weights: Doubles,
    runs: Sequence[tuple[Coordinates, Doubles]],
    restarts: tuple[float, ...],
) -> Scales:
    """Each run has its times, and u [output, time, point]. `weights` give a mean over points."""
    count = len(spec.fields)
    every = np.concatenate([u for _, u in runs], axis=1)
    mean = (every @ weights).mean(axis=1)
    variation = np.sqrt((every - mean[:, None, None]) ** 2 @ weights).max(axis=1)
    if not np.ptp(every[:count], axis=(1, 2)).any():
        raise spec_error_at(spec.text, spec.places[0], "the solution never changes, at any μ tried")
    offset = np.where(
        (abs(mean) > LEAST_OFFSET * variation) & (np.arange(len(mean)) < count), mean, 0
    )
    typical = np.sqrt((every - offset[:, None, None]) ** 2 @ weights).mean(axis=1)
    magnitude = np.where(typical > 0, typical, 1.0)
    found = Scales(
        magnitude=magnitude.tolist(), offset=offset[:count].tolist() if offset.any() else (), rate=1
    )
    if spec.is_steady:
        return found
    rates = []
    for t, u in runs:
        moves = abs(np.diff(u[:count], axis=1)) @ weights
        path = (moves / magnitude[:count, None]).sum(axis=0).cumsum()
        rates.append(1 / t[1 + path.searchsorted(path[-1] / 2)])
    cycles = [_cycles(u[:count], weights) for _, u in runs]
    return found.model_copy(
        update={
            "rate": float(np.clip(np.median(rates) * spec.horizon, 3, _MOST_TIME_SCALES))
            / spec.horizon,
            "restarts": restarts,
            "earliest": _EARLIEST * spec.horizon,
            "cycles": float(max(cycles)) if max(cycles) > _SWINGING + len(restarts) / 2 else 0.0,
        }
    )


def _cycles(u: Float[ndarray, "field time point"], weights: Doubles) -> float:
    """How often a field swings through its range and back."""
    moves = abs(np.diff(u, axis=1)).sum(axis=1) @ weights
    return float(np.nan_to_num(moves / (2 * np.ptp(u, axis=1) @ weights)).max())


def _with_exponents(spec: Spec, scales: Scales, mu: MuBatch, cycles: Doubles) -> Scales:
    """A power law for the cycles, in the positive parameters. It is 1 where each is largest."""
    low, high = np.transpose([parameter.range for parameter in spec.parameters.values()])
    if not scales.cycles or len(mu) < len(low) + 3 or not cycles.all():
        return scales
    logs = np.c_[np.log(np.where(low > 0, mu / high, 1)), np.ones(len(mu))]
    *exponents, at_largest = np.linalg.lstsq(logs, np.log(cycles))[0]
    # The laws of physics mostly have halves for powers.
    halves = (np.round(2 * np.array(exponents)) / 2).tolist()
    if not any(halves):
        return scales
    return scales.model_copy(
        update={"exponents": tuple(halves), "cycles": float(np.exp(at_largest))}
    )
