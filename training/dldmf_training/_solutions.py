"""True solutions for a few μ, and another solver's errors against them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from jaxtyping import Bool, Float64
from numpy import ndarray

from dldmf_model.problem import Errors, EvaluationPoints, Floors, Output, Result
from dldmf_model.runtime import Surrogate
from dldmf_model.solvers import Task
from dldmf_model.support import Array, MuBatch

CONVERGED = 2.5e-3
"""The solver's largest relative RMS error at which a solution counts as the truth."""

_CONVERGED_SHARE = 0.9  # Of the horizon. Right after a jump, no solver converges.


def time_weights(t: Float64[ndarray, " time"], horizon: float) -> Float64[ndarray, " time"]:
    """The trapezoidal rule's for the mean up to `horizon`, and 0 past it."""
    if len(t) == 1:
        return np.ones(1)
    gaps = np.diff(t) * (t[1:] <= horizon * (1 + 1e-9))
    return (np.pad(gaps, (0, 1)) + np.pad(gaps, (1, 0))) / (2 * gaps.sum())


def has_converged(
    rms_error: Float64[ndarray, "mu time"], weights: Float64[ndarray, " time"]
) -> Bool[ndarray, " mu"]:
    """For each μ, whether the solver's errors [mu, time] let a network be judged by it."""
    return (rms_error <= CONVERGED) @ weights >= _CONVERGED_SHARE


def tasks_for(where: EvaluationPoints, outputs: Sequence[Output]) -> list[Task]:
    """One for the outputs at the points, and one for each flux with its derivatives."""
    return [
        Task(
            EvaluationPoints.grid(where.t[0]) if reduction else where,
            [output for output in outputs if output.reduction == reduction],
        )
        for reduction in dict.fromkeys(output.reduction for output in outputs)
    ]


@dataclass(frozen=True)
class Comparison:
    """A network's own errors in one output."""

    errors: Errors
    mean_error: Float64[ndarray, " mu"]
    """[mu]: relative L2 over the region's space and time; NaN where the solver failed."""


@dataclass(frozen=True)
class Solutions:
    """The truth for a few μ, on one grid. Its errors are [mu, time]."""

    mu: MuBatch
    where: EvaluationPoints
    results: dict[Output, Result]
    """Their values are [mu, time, point]. A flux has one point."""
    floors: Floors
    horizon: float
    """Of the times that a mean error covers."""

    @property
    def t(self) -> Float64[ndarray, " time"]:
        return self.where.t[0]

    @cached_property
    def space_weights(self) -> Float64[ndarray, " point"]:
        """For the mean over the grid's points."""
        first, *others = (x[0] for x in self.where.space)
        along_x = np.gradient(first) * self.floors.spec.domain.volume_factor(first)
        gaps = reduce(np.outer, map(np.gradient, others), along_x).ravel()
        return gaps / gaps.sum()

    def compare(self, surrogate: Surrogate) -> dict[Output, Comparison]:
        """Its errors in each output."""
        answers: dict[Output, Array] = {}
        for task in tasks_for(self.where, list(self.results)):
            if task.outputs[0].is_flux and not surrogate.can_reduce(task.outputs[0]):
                answers |= dict.fromkeys(task.outputs, np.full(len(self.mu) * len(self.t), np.nan))
            else:
                answers |= zip(task.outputs, surrogate.solve(self.mu, task).values, strict=True)
        return {
            output: self._compare(output, answers[output].reshape(result.value.shape))
            for output, result in self.results.items()
        }

    def rms(self, output: Output) -> Float64[ndarray, "mu time"]:
        """What an RMS error is relative to. For a flux that is its span."""
        result = self.results[output]
        if output.is_flux:
            return np.broadcast_to(result.span[:, None], result.error.shape)
        size = np.sqrt(np.square(result.value, dtype=float) @ self.space_weights)
        return np.maximum(size, self.floors.rms(output, self.mu, self.t))

    def mean_errors(self, surrogate: Surrogate | None) -> Float64[ndarray, " mu"]:
        """[mu]: of the worst field. With no surrogate, of keeping the start for ever."""
        if surrogate is None:
            found = [self._compare(o, result.value[:, :1]) for o, result in self.results.items()]
        else:
            found = list(self.compare(surrogate).values())
        pairs = zip(self.results, found, strict=True)
        return np.max([own.mean_error for output, own in pairs if not output.is_flux], axis=0)

    def _compare(self, output: Output, answer: Array) -> Comparison:
        result, in_time = self.results[output], time_weights(self.t, self.horizon)
        weights = np.ones(1) if output.is_flux else self.space_weights
        with np.errstate(all="ignore"):
            error = abs(answer - result.value)
            squared = np.square(error, dtype=float) @ weights
            size = self.rms(output) ** 2
            counts = result.rms_error <= CONVERGED
            total, whole = (np.where(counts, v, 0) @ in_time for v in (squared, size))
            mean = np.sqrt(np.nan_to_num(total, nan=np.inf, posinf=np.inf) / whole)
        errors = Errors(result.span, error.max(axis=-1), np.sqrt(squared / size))
        return Comparison(errors, np.where(has_converged(result.rms_error, in_time), mean, np.nan))
