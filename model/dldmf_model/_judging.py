"""A spectral solution's errors, from how far it lies from the one on the level before."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ._arrays import Array, Doubles
from ._basis import Basis
from ._blocks import spans
from ._extremes import largest
from ._output import Floors, Output, Result
from ._reduction import Reduction
from ._resolution import constant_diffusivity
from ._spectral import Attempt

# At a kink the error falls only as fast as the modes grow, and so exceeds the last difference.
_POINTWISE_MARGIN = 2.0
_VALUES_AT_ONCE = 2**21


@dataclass
class Judged(Result):
    """Its value is a spectrum [mu, time, mode], or with a reduction [mu, time]."""

    change: Doubles
    """The pointwise error that the last two levels alone suggest."""

    def doubt_chance_agreement(self, rows: Array, before: "Judged | None") -> None:
        """A grid cuts an oblique jump at random, so in these rows three levels must agree."""
        least = np.fmin(np.inf if before is None else before.change / 4, self.span[:, None])
        self.error = np.where(rows[:, None], np.maximum(self.error, least), self.error)


class Judge:
    """Compares two attempts at the same μ and times. `is_blind` [mu, time] marks unknown errors."""

    def __init__(
        self,
        floors: Floors,
        mu: Doubles,
        t: Doubles,
        fine: Attempt,
        coarse: Attempt,
        is_blind: Array,
    ) -> None:
        self._floors, self._mu, self._t, self._fine, self._is_blind = floors, mu, t, fine, is_blind
        basis, modes = fine.basis, (coarse.basis.modes,) * len(floors.spec.axes)
        self._changes = {
            output: series.spectrum - basis.resize(coarse.series[output].spectrum, modes)
            for output, series in fine.series.items()
        }
        self._growth = {output: self._still_to_come(output) for output in fine.series}
        # No output is surer than the fields that it comes from.
        of_fields = [self._relative_rms(Output(i)) for i in range(len(floors.spec.fields))]
        self._of_fields = np.where(is_blind, np.inf, np.max([fine.sharpness, *of_fields], axis=0))

    def results(self, spans: Mapping[Output, Doubles], reduction: Reduction | None) -> list[Judged]:
        """For each of the outputs in `spans`, which holds what is already known of their spans."""
        found = [self._at_points(output, span) for output, span in spans.items()]
        if reduction is None:
            return found
        if reduction.sign:
            _take_extremes(self._fine.basis, reduction.sign, found)
            return found
        return [self._mean(*pair, reduction.gain) for pair in zip(spans, found, strict=True)]

    def _still_to_come(self, output: Output) -> Array:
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

    def _rms(self, output: Output) -> Doubles:
        change = self._fine.basis.rms(self._changes[output]) * np.sqrt(self._growth[output])
        return change + self._fine.series[output].hidden_rms

    def _relative_rms(self, output: Output) -> Doubles:
        size = self._fine.basis.rms(self._fine.series[output].spectrum)
        return self._rms(output) / np.maximum(size, self._floors.rms(output, self._mu, self._t))

    def _at_points(self, output: Output, span: Doubles) -> Judged:
        basis, series = self._fine.basis, self._fine.series[output]
        error = _POINTWISE_MARGIN * abs(basis.search_values(self._changes[output])).max(axis=-1)
        error = np.where(self._is_blind, np.inf, error * self._growth[output] + series.hidden_error)
        span = np.fmax(
            span, sure_span(basis.search_values(series.spectrum), error, self._start_range(output))
        )
        rms_error = np.maximum(self._relative_rms(output), self._of_fields)
        return Judged(series.spectrum, span, error, rms_error, error)

    def _start_range(self, output: Output) -> Doubles | None:
        """What is known of the output's values at t = 0."""
        spec = self._floors.spec
        if output.field >= len(spec.fields):
            return None
        if output.along is None:
            return self._fine.start_range[:, output.field]
        is_zero = output.along in spec.parameters and spec.has_fixed_start
        return np.zeros((len(self._mu), 2)) if is_zero else None

    def _mean(self, output: Output, whole: Judged, gain: float) -> Judged:
        """The first mode is the mean. The errors are the mean's, before any `gain`."""
        mean = whole.value[..., 0].real
        if output.along is None:
            error = np.where(self._is_blind, np.inf, np.minimum(whole.error, self._rms(output)))
            return Judged(gain * mean, whole.span, error, whole.rms_error, error)
        # A derivative may hold a spike of no width, and still have a mean.
        change = abs(self._changes[output][..., 0])
        error = _POINTWISE_MARGIN * change + self._fine.series[output].hidden_rms
        floor = self._floors.rms(output, self._mu, self._t).min(axis=1)
        return Judged(
            gain * mean, np.fmax(abs(mean).max(axis=1), floor), error, self._of_fields, error
        )


def sure_span(values: Array, error: Doubles, known: Doubles | None = None) -> Doubles:
    """[mu]: what the errors leave sure of the span of values [mu, time, point]; NaN if nothing.

    `known` [mu, least or largest] are values that the field is known to take.
    """
    low = np.fmin.reduce(values.min(axis=-1) + error, axis=1)
    high = np.fmax.reduce(values.max(axis=-1) - error, axis=1)
    if known is not None:
        low, high = np.fmin(low, known[:, 0]), np.fmax(high, known[:, 1])
    return high - low


def _take_extremes(basis: Basis, sign: int, results: Sequence[Result]) -> None:
    """Replace spectra by their values where the first is at its extreme."""
    rows, times = results[0].error.shape
    found, added = np.empty((2, len(results), rows * times))
    spectra = sign * np.array([result.value.reshape(rows * times, -1) for result in results])
    sides = [len(axis) for axis in basis.search_axes(2)]
    for part in spans(rows * times, _VALUES_AT_ONCE // math.prod(sides)):
        values = basis.search_values(spectra[:, part], 2).reshape(len(results), -1, *sides)
        found[:, part], added[:, part] = largest(basis, values, results[0].error.ravel()[part])
    for result, value, sampling in zip(results, found, added, strict=True):
        result.value = sign * value.reshape(rows, times)
        result.error = result.error + sampling.reshape(rows, times)
