"""A spectral solution's errors, from how far it lies from the one on the level before."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float64
from numpy import ndarray

from ...problem import Floors, Output, Reduction, Result, guaranteed_span
from ...spaces import Basis, largest
from ...support import Array, MuBatch, chunks
from ._discretiser import SpectralSolution
from ._resolution import constant_diffusivity

# At a kink the error falls only as fast as the modes grow, and so exceeds the last difference.
_POINTWISE_MARGIN = 2.0
_VALUES_AT_ONCE = 2**21


@dataclass
class EstimatedResult(Result):
    """Its value is a spectrum [mu, time, mode], or with a reduction [mu, time]."""

    change: Float64[ndarray, "mu time"]
    """The pointwise error that the last two levels alone suggest."""

    def require_three_levels(
        self, rows: Bool[ndarray, " mu"], before: "EstimatedResult | None"
    ) -> None:
        """A grid cuts an oblique jump at random, so in these rows three levels must agree."""
        least = np.fmin(np.inf if before is None else before.change / 4, self.span[:, None])
        self.error = np.where(rows[:, None], np.maximum(self.error, least), self.error)


class ErrorEstimator:
    """Compares two attempts at the same μ and times.

    `is_unresolved` [mu, time] marks unknown errors.
    """

    def __init__(
        self,
        floors: Floors,
        mu: MuBatch,
        t: Float64[ndarray, " time"],
        fine: SpectralSolution,
        coarse: SpectralSolution,
        is_unresolved: Bool[ndarray, "mu time"],
    ) -> None:
        self._floors, self._mu, self._t, self._fine, self._is_unresolved = (
            floors,
            mu,
            t,
            fine,
            is_unresolved,
        )
        basis, modes = fine.basis, (coarse.basis.modes,) * len(floors.spec.axes)
        self._changes = {
            output: series.spectrum - basis.resize(coarse.series[output].spectrum, modes)
            for output, series in fine.series.items()
        }
        self._growth = {output: self._unresolved_factor(output) for output in fine.series}
        self._rms = {output: self._rms_error(output) for output in fine.series}
        # No output is surer than the fields that it comes from.
        of_fields = [self._relative_rms(Output(i)) for i in range(len(floors.spec.fields))]
        self._of_fields = np.where(
            is_unresolved, np.inf, np.max([fine.sharpness, *of_fields], axis=0)
        )

    def results(
        self, spans: Mapping[Output, Float64[ndarray, " mu"]], reduction: Reduction | None
    ) -> list[EstimatedResult]:
        """For each of the outputs in `spans`, which holds what is already known of their spans."""
        found = [self._at_points(output, span) for output, span in spans.items()]
        if reduction is None:
            return found
        if reduction.sign:
            _take_extremes(self._fine.basis, reduction.sign, found)
            return found
        gain = reduction.gain(self._floors.spec.domain)
        return [self._mean(*pair, gain) for pair in zip(spans, found, strict=True)]

    def _unresolved_factor(self, output: Output) -> Array:
        """[mu, time]: by what factor the pointwise error may exceed the last change.

        At a kink a derivative can be a spike, whose spectrum stays flat until diffusion ends it.
        A basis that is too coarse shows only a small part of it.
        """
        if output.along is None:
            return 1.0
        basis, spectrum = self._fine.basis, self._fine.series[output].spectrum
        share = np.abs(basis.indices(self._t)).max(axis=0) / basis.modes
        last, before = (basis.rms(spectrum * ((s / 2 < share) & (share <= s))) for s in (1, 0.5))
        diffusivity = constant_diffusivity(self._floors.spec, self._mu).min(axis=1)
        width = np.sqrt(diffusivity[:, None] * self._t)
        spacing = basis.spacing(0, np.mean(basis.intervals[0]))
        return np.where((last > before) & (width > 0), np.maximum(spacing / width / np.pi, 1), 1)

    def _rms_error(self, output: Output) -> Float64[ndarray, "mu time"]:
        change = self._fine.basis.rms(self._changes[output]) * np.sqrt(self._growth[output])
        return change + self._fine.series[output].hidden_rms

    def _relative_rms(self, output: Output) -> Float64[ndarray, "mu time"]:
        size = self._fine.basis.rms(self._fine.series[output].spectrum)
        return self._rms[output] / np.maximum(size, self._floors.rms(output, self._mu, self._t))

    def _at_points(self, output: Output, span: Float64[ndarray, " mu"]) -> EstimatedResult:
        basis, series = self._fine.basis, self._fine.series[output]
        error = _POINTWISE_MARGIN * abs(basis.search_values(self._changes[output])).max(axis=-1)
        error = np.where(
            self._is_unresolved, np.inf, error * self._growth[output] + series.hidden_error
        )
        span = np.fmax(
            span,
            guaranteed_span(basis.search_values(series.spectrum), error, self._start_range(output)),
        )
        rms_error = np.maximum(self._relative_rms(output), self._of_fields)
        return EstimatedResult(span, error, rms_error, series.spectrum, error)

    def _start_range(self, output: Output) -> Float64[ndarray, "mu 2"] | None:
        """What is known of the output's values at t = 0."""
        spec = self._floors.spec
        if output.field >= len(spec.fields):
            return None
        if output.along is None:
            return self._fine.start_range[:, output.field]
        is_zero = output.along in spec.parameters and spec.has_fixed_start
        return np.zeros((len(self._mu), 2)) if is_zero else None

    def _mean(self, output: Output, whole: EstimatedResult, gain: float) -> EstimatedResult:
        """The first mode is the mean. The errors are the mean's, before any `gain`."""
        mean = whole.value[..., 0].real
        if output.along is None:
            error = np.where(
                self._is_unresolved, np.inf, np.minimum(whole.error, self._rms[output])
            )
            return EstimatedResult(whole.span, error, whole.rms_error, gain * mean, error)
        # A derivative may hold a spike of no width, and still have a mean.
        change = abs(self._changes[output][..., 0])
        error = _POINTWISE_MARGIN * change + self._fine.series[output].hidden_rms
        floor = self._floors.rms(output, self._mu, self._t).min(axis=1)
        return EstimatedResult(
            np.fmax(abs(mean).max(axis=1), floor), error, self._of_fields, gain * mean, error
        )


def _take_extremes(basis: Basis, sign: int, results: Sequence[Result]) -> None:
    """Replace spectra by their values where the first is at its extreme."""
    rows, times = results[0].error.shape
    found, added = np.empty((2, len(results), rows * times))
    spectra = sign * np.array([result.value.reshape(rows * times, -1) for result in results])
    sides = [len(axis) for axis in basis.search_axes(2)]
    for part in chunks(rows * times, _VALUES_AT_ONCE // math.prod(sides)):
        values = basis.search_values(spectra[:, part], 2).reshape(len(results), -1, *sides)
        found[:, part], added[:, part] = largest(basis, values, results[0].error.ravel()[part])
    for result, value, sampling in zip(results, found, added, strict=True):
        result.value = sign * value.reshape(rows, times)
        result.error = result.error + sampling.reshape(rows, times)
