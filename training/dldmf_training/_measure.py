"""Measuring a finished network against the solver, on μ that it has never been shown."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import safetensors.numpy

from dldmf_model import Spec
from dldmf_model.problem import Errors, Region
from dldmf_model.runtime import Surrogate
from dldmf_model.serving import DEFAULT_TOLERANCE, log_error
from dldmf_model.solvers import transport_speeds
from dldmf_model.storage import Misses, Validation, modelled_outputs
from dldmf_model.support import Array, Doubles, MuBatch

from ._error_fit import Samples, fit_errors
from ._misses import find_misses
from ._solutions import CONVERGED, Solutions
from ._trial import Trial
from ._truth import Truth

_DIVERGED = 0.03
_BRIEF = 1e-3  # Of the horizon: an error that has died out by then does not count against a model.


@dataclass(frozen=True)
class Measurement:
    error_model: bytes
    validation: Validation


def measure(
    trial: Trial,
    surrogate: Surrogate,
    report: Callable[[float], None],
    failed: MuBatch | None = None,
) -> Measurement:
    """Fit the error model. Nothing is trusted at the μ that the solver has already `failed` for."""
    truth = trial.truth
    box = np.transpose([truth.measured.mu[name] for name in truth.spec.parameters]).copy()
    arrays = {"box": box, "bin_ends": truth.bin_ends}
    for done, kind in enumerate(modelled_outputs(truth.spec)):
        solved = trial.solutions(kind, partial(_report_half, report, done))
        parts = [(own.mu, *_by_bin(truth, own, surrogate)) for own in solved]
        if sum(len(part[0]) for part in parts) < trial.fewest[kind]:
            continue
        found = Samples(*map(np.concatenate, zip(*parts, strict=True)))
        weights = fit_errors(found.with_failures(failed), kind, is_point=truth.region.is_point)
        arrays |= {f"{kind}.{key}": values for key, values in weights.items()}
        if kind == "values":
            validation = _summarise(truth, found, weights)
    return Measurement(safetensors.numpy.save(arrays), validation)


def _report_half(report: Callable[[float], None], halves_done: int, share: float) -> None:
    report((halves_done + share) / 2)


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
    ends = truth.bin_ends
    # The first moments after a jump are like those after t = 0.
    jumps = np.r_[0, ends[:-1]][truth.is_unmeasured]
    age = ends - np.r_[0, jumps][jumps.searchsorted(ends)]
    counts = (
        (age >= _BRIEF * region.t_max) & (ends <= region.t_max * (1 + 1e-9)) & ~truth.is_unmeasured
    )
    share, misses = trusted(truth.spec, region, found.mu[in_region], weights, ends, counts)
    return Validation(
        region=region,
        measured=truth.measured,
        samples=int(in_region.sum()),
        unconverged=int(in_region.sum() - judged.sum()),
        mean_error=float(found.mean_error[judged].clip(max=1e9).mean()) if judged.any() else 1.0,
        worst_error=float(found.worst_error[judged].clip(max=1e9).max(initial=0)),
        trusted_share=share,
        misses=misses,
    )


def trusted(
    spec: Spec,
    region: Region,
    mu: MuBatch,
    weights: dict[str, Doubles],
    bin_ends: Doubles,
    counts: Array,
) -> tuple[float, Misses]:
    """The share of these μ that keep the default tolerance in every bin that `counts`."""
    logs = log_error(np, weights, mu).reshape(len(mu), -1, 2, len(bin_ends))
    is_missed = (logs[:, : len(spec.outputs), 0].max(axis=1) > np.log(DEFAULT_TOLERANCE)) & counts
    return float(1 - is_missed.any(axis=1).mean()), find_misses(
        spec, region, mu, bin_ends, is_missed
    )
