"""How projected dynamics compare with the solver's runs, and the margin that follows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float64, Int
from numpy import ndarray

from dldmf_model import Spec
from dldmf_model.problem import ERROR_FLOOR, Drive, EvaluationPoints, learned_outputs
from dldmf_model.serving import DEFAULT_TOLERANCE, LARGEST_ESTIMATE
from dldmf_model.solvers import Task
from dldmf_model.spaces import LEAST_MARGIN, Projection
from dldmf_model.support import Coordinates, Doubles

from ._driven_runs import DrivenRun

_MARGINS = (LEAST_MARGIN, 3.0, 4.5, 7.0)
_SAFETY, _LEAST_ERROR = 1.5, 1e-5


class RunErrors(NamedTuple):
    """One run's numbers at each time and place, as shares of their spans."""

    errors: Float64[ndarray, "time number"]
    distances: Float64[ndarray, "time number"]
    """From the checking solution, as a request for that one number would find it."""
    outputs: Int[ndarray, " number"]
    """Which of the `learned_outputs` each is of."""
    relative_l2: float


def run_errors(
    spec: Spec, projection: Projection, runs: Sequence[DrivenRun], x: Coordinates, shares: Doubles
) -> list[RunErrors]:
    """`shares` are each place's of the volume."""
    from dldmf_model.runtime.projected import ProjectedSurrogate

    checking = projection.truncated(projection.check_modes, projection.check_modes - 1)
    both, outputs = (
        [ProjectedSurrogate(spec, own) for own in (projection, checking)],
        learned_outputs(spec),
    )
    found = []
    for run in runs:
        tasks = [
            Task(EvaluationPoints.grid(run.t, *([] if own.is_flux else [x])), [own])
            for own in outputs
        ]
        answers, checks = (
            [
                values.reshape(len(run.t), -1)
                for values, _ in own.solve(
                    run.mu, tasks, Drive(run.signals), DEFAULT_TOLERANCE
                ).answers
            ]
            for own in both
        )
        errors, distances, relative = list[Doubles](), list[Doubles](), list[float]()
        for output, result, answer, check in zip(
            outputs, run.results, answers, checks, strict=True
        ):
            truth = result.value.reshape(answer.shape)
            span = max(result.span[0], ERROR_FLOOR * projection.spans[len(errors)])
            errors.append(np.nan_to_num(abs(answer - truth) / span, nan=np.inf))
            distances.append(np.nan_to_num(abs(answer - check) / span, nan=np.inf))
            if output.field not in spec.rate_fields:
                pooled = np.sqrt(distances[output.field] ** 2 @ shares)[:, None]
                distances[-1] = np.maximum(distances[-1], pooled)
            if output.field in spec.rate_fields:  # The solver has not resolved it, and will answer.
                errors[-1], distances[-1] = np.zeros((2, len(run.t), 0))
            elif not output.is_flux:
                size = min(np.sqrt(np.mean(truth**2 @ shares)), span) + 1e-300
                relative.append(np.sqrt(np.mean(errors[-1] ** 2 @ shares)) * span / size)
        owners = np.arange(len(outputs)).repeat([own.shape[1] for own in errors])
        found.append(
            RunErrors(np.hstack(errors), np.hstack(distances), owners, min(max(relative), 1e6))
        )
    return found


def calibrated(projection: Projection, held_out: Sequence[RunErrors]) -> Projection:
    """With the margin and the least errors that cover every error, and give small estimates."""
    errors = np.concatenate([run.errors for run in held_out])
    distances = np.concatenate([run.distances for run in held_out])
    typical, choices = min(np.median(distances.max(axis=1)), DEFAULT_TOLERANCE), []
    for margin in _MARGINS:
        counts = margin * distances < LARGEST_ESTIMATE
        uncovered = (_SAFETY * errors - margin * distances.clip(max=1)).max(
            axis=0, where=counts, initial=0
        )
        least = np.full(len(projection.spans), _LEAST_ERROR)
        least[np.setdiff1d(np.arange(len(least)), held_out[0].outputs)] = 1
        np.maximum.at(least, held_out[0].outputs, uncovered.clip(max=1))
        choices.append(replace(projection, margin=margin, least_errors=least))
    return min(choices, key=lambda own: own.margin * typical + own.least_errors.mean())


def trusted_share(projection: Projection, runs: Sequence[RunErrors]) -> float:
    """Of the times at which every number keeps the default tolerance."""
    distances = np.concatenate([run.distances for run in runs])
    estimates = projection.margin * distances + projection.least_errors[runs[0].outputs]
    return float(np.mean(estimates.max(axis=1) <= DEFAULT_TOLERANCE))
