"""Measuring a finished network against the solver, on μ that it has never been shown."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import safetensors.numpy

from dldmf_model.problem import MOST_CORNERS, Errors, Output
from dldmf_model.runtime import Surrogate
from dldmf_model.serving import DEFAULT_TOLERANCE, log_error
from dldmf_model.solvers import transport_speeds
from dldmf_model.storage import Validation, modelled_outputs
from dldmf_model.support import Array, Doubles, MuBatch

from ._error_fit import Samples, fit_errors
from ._misses import find_misses
from ._sampling import draw
from ._solutions import CONVERGED, Solutions
from ._truth import Truth

# By the number of parameters that vary.
_SAMPLES = (32, 192, 768, 2048)
# A costly equation gets fewer samples, and with them a wider margin. With fewer than the fewest,
# its derivatives are left to the solver.
_MOST_SECONDS = 80
_SHARES_OF_TIME = {"values": 0.75, "derivatives": 0.25}
_FEWEST_SAMPLES, _FEWEST_BESIDE_CORNERS = 32, 16
_SHARE_FOR_DERIVATIVES = 1 / 3
_DIVERGED = 0.03
_BRIEF = 1e-3  # Of the horizon: an error that has died out by then does not count against a model.


@dataclass(frozen=True)
class Measurement:
    error_model: bytes
    validation: Validation


def sample_count(truth: Truth) -> int:
    varying = sum(low < high for low, high in truth.region.mu.values())
    count = _SAMPLES[min(varying, len(_SAMPLES) - 1)]
    return min(count, truth.sizing.most_samples)


def _fewest_samples(truth: Truth) -> int:
    """The corners of both boxes come first, and say little of the inside."""
    corners = 2 * min(2 ** len(truth.spec.parameters), MOST_CORNERS)
    return max(_FEWEST_SAMPLES, corners + _FEWEST_BESIDE_CORNERS)


def measuring_seconds(minutes: float) -> float:
    """What the solver may take to measure a network that is trained for so long."""
    return min(_MOST_SECONDS, 15 * minutes)


def expected_seconds(truth: Truth, seconds_for_a_row: float, most: float) -> float:
    whole = sample_count(truth) * seconds_for_a_row
    return sum(min(whole, share * most) for share in _SHARES_OF_TIME.values())


def measure(
    truth: Truth,
    surrogate: Surrogate,
    report: Callable[[float], None],
    samples: int | None = None,
    most_seconds: float = _MOST_SECONDS,
    failed: MuBatch | None = None,
) -> Measurement:
    """Fit the error model. With `samples`, so many μ are solved however long that takes.

    Nothing is trusted at the μ that the solver has already `failed` for.
    """
    spec, region = truth.spec, truth.region
    # A stream of its own, so that no μ here trained the network or stopped its training.
    rng = np.random.default_rng(np.random.SeedSequence(0, spawn_key=(1,)))
    mu = draw(spec, [region, truth.measured], samples or sample_count(truth), rng)
    box = np.transpose([truth.measured.mu[name] for name in spec.parameters]).copy()
    arrays = {"box": box, "bin_ends": truth.bin_ends}
    for done, (kind, outputs) in enumerate(modelled_outputs(spec).items()):
        seconds = np.inf if samples else _SHARES_OF_TIME[kind] * most_seconds
        if kind == "derivatives" and not region.is_point:
            mu = mu[: max(int(_SHARE_FOR_DERIVATIVES * len(mu)), _fewest_samples(truth) + 8)]
        found = sample_errors(
            truth, surrogate, outputs, mu, seconds, partial(_report_half, report, done)
        )
        if len(found.mu) < min(len(mu), _fewest_samples(truth)):
            continue
        weights = fit_errors(found.with_failures(failed), kind, is_point=region.is_point)
        arrays |= {f"{kind}.{key}": values for key, values in weights.items()}
        if kind == "values":
            validation = _summarise(truth, found, weights)
    return Measurement(safetensors.numpy.save(arrays), validation)


def _report_half(report: Callable[[float], None], halves_done: int, share: float) -> None:
    report((halves_done + share) / 2)


def sample_errors(
    truth: Truth,
    surrogate: Surrogate,
    outputs: Sequence[Output],
    mu: MuBatch,
    seconds: float,
    report: Callable[[float], None],
) -> Samples:
    """The errors at the first of these μ, for as many as there is time."""
    rng, parts, spent = np.random.default_rng(3), [], [0.0]
    needed = _fewest_samples(truth) if outputs[0].along is None else 0
    for solutions in truth.solve(
        mu, outputs, rng, seconds=seconds, needed=needed, report=spent.append
    ):
        parts.append((solutions.mu, *_by_bin(truth, solutions, surrogate)))
        report(max(spent[-1], sum(len(part[0]) for part in parts) / len(mu)))
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    return Samples(*columns or [mu[:0], *[np.zeros(0)] * 4])


def _by_bin(truth: Truth, solutions: Solutions, surrogate: Surrogate) -> tuple[Doubles, ...]:
    """The arrays of `Samples`, but for μ."""
    t, compared = solutions.t, solutions.compare(surrogate)
    edges: Array = np.searchsorted(t, np.r_[0, truth.bin_ends])
    # With no diffusion to heal it, a notch only narrows until it slips between the points.
    never_heals = np.isfinite(transport_speeds(truth.spec, solutions.mu))[:, None]
    in_region = ((t > 0) | truth.spec.is_steady) & (t <= truth.region.t_max * (1 + 1e-9))

    def by_bin(errors: Doubles) -> Doubles:
        errors = np.nan_to_num(errors, nan=np.inf, posinf=np.inf)
        return np.maximum(np.maximum.reduceat(errors, edges[:-1], axis=1), errors[:, edges[1:]])

    errors, worst = [], np.zeros(len(solutions.mu))
    for output, solver in solutions.results.items():
        own = compared[output].errors
        # Where the solver is unsure, so are we; where it failed, the surrogate is not trusted.
        bound = Errors(own.span, own.error + solver.error, own.rms_error + solver.rms_error)
        relative, absolute = by_bin(bound.relative_error), by_bin(bound.error)
        if output.along is None and truth.can_go_astray:
            # Once the network has diverged from the solution, a later agreement with the solver is
            # luck.
            telling = np.where(never_heals, relative, by_bin(np.nan_to_num(own.rms_error)))
            has_diverged = telling > np.maximum(_DIVERGED, 3 * telling[:, :1])
            relative, absolute = (
                np.maximum(values, np.maximum.accumulate(values * has_diverged, axis=1))
                for values in (relative.clip(max=1), np.minimum(absolute, own.span[:, None]))
            )
        errors.append(np.where(truth.is_unmeasured, np.inf, [relative, absolute]))
        counts = in_region & (solver.rms_error <= CONVERGED)
        if not output.is_flux:
            worst = np.maximum(worst, np.where(counts, own.relative_error, 0).max(axis=1))
    field_spans = np.transpose([result.span for result in solutions.results.values()])
    mean = np.max([own.mean_error for o, own in compared.items() if not o.is_flux], axis=0)
    return np.transpose(errors, (2, 0, 1, 3)), field_spans, mean, worst


def _summarise(truth: Truth, found: Samples, weights: dict[str, Doubles]) -> Validation:
    region = truth.region
    low, high = np.transpose([region.mu[name] for name in truth.spec.parameters])
    in_region: Array = ((low <= found.mu) & (found.mu <= high)).all(axis=1)
    judged = in_region & ~np.isnan(found.mean_error)
    logs = log_error(np, weights, found.mu[in_region]).reshape(-1, *found.errors.shape[1:])
    ends, fields = truth.bin_ends, len(truth.spec.outputs)
    # The first moments after a jump are like those after t = 0.
    jumps = np.r_[0, ends[:-1]][truth.is_unmeasured]
    age = ends - np.r_[0, jumps][jumps.searchsorted(ends)]
    counts = (
        (age >= _BRIEF * region.t_max) & (ends <= region.t_max * (1 + 1e-9)) & ~truth.is_unmeasured
    )
    is_missed = (logs[:, :fields, 0].max(axis=1) > np.log(DEFAULT_TOLERANCE)) & counts
    return Validation(
        region=region,
        measured=truth.measured,
        samples=int(in_region.sum()),
        unconverged=int(in_region.sum() - judged.sum()),
        mean_error=float(found.mean_error[judged].clip(max=1e9).mean()) if judged.any() else 1.0,
        worst_error=float(found.worst_error[judged].clip(max=1e9).max(initial=0)),
        trusted_share=float(1 - is_missed.any(axis=1).mean()),
        misses=find_misses(truth.spec, region, found.mu[in_region], ends, is_missed),
    )
