"""One spectral solution of some μ on one basis, and its errors against a coarser one."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float64, Inexact
from numpy import ndarray

from ...problem import Floors, Output, Scan, SpecDetail
from ...spaces import Basis, InitialCondition, make_system, panel_grid
from ...support import Array, Doubles, MuBatch
from .._budget import Budget
from .._sensitivities import Stencil
from ._resolution import Resolution, constant_diffusivity
from ._stepping import StepControl, integrate

_EPSILON = float(np.finfo(float).eps)
_NOISE = 1e-13


@dataclass(frozen=True)
class OutputSpectra:
    """An output as spectra [mu, time, mode], with the errors [mu, time] that refinement misses."""

    spectrum: Inexact[Array, "mu time mode"]
    hidden_rms: Float64[ndarray, "mu time"]
    hidden_error: Float64[ndarray, "mu time"]

    def take(self, rows: Array) -> "OutputSpectra":
        return OutputSpectra(self.spectrum[rows], self.hidden_rms[rows], self.hidden_error[rows])


@dataclass(frozen=True)
class SpectralSolution:
    """Some μ on one basis. `series` has every field with an equation, and the outputs asked for."""

    basis: Basis
    series: Mapping[Output, OutputSpectra]
    sharpness: Float64[ndarray, "mu time"]
    """The share of the finest modes, where a front has outgrown the basis."""
    start_range: Float64[ndarray, "mu field 2"]

    def has_blown_up(self) -> Bool[ndarray, " mu"]:
        return np.isnan(self.series[Output(0)].spectrum[..., 0]).any(axis=1)

    def samples(self, output: Output, row: int) -> Doubles:
        """One μ's last values, on an even grid that holds every mode."""
        basis, axes = self.basis, self.basis.domain.even_axes(2 * self.basis.modes)
        last = basis.to_coefficients(self.series[output].spectrum[row, -1])
        return basis.at(last[None, None, None], [x[None] for x in axes])[0, 0, 0]

    def take(self, rows: Array) -> "SpectralSolution":
        series = {output: found.take(rows) for output, found in self.series.items()}
        return SpectralSolution(self.basis, series, self.sharpness[rows], self.start_range[rows])


@dataclass(frozen=True)
class Discretiser:
    """Solves a spec's equations once, on whichever basis it is given."""

    floors: Floors
    initial: InitialCondition
    resolution: Resolution

    def attempt(
        self,
        basis: Basis,
        stencil: Stencil,
        details: Sequence[SpecDetail],
        t: Float64[ndarray, " time"],
        outputs: Sequence[Output],
        accuracy: float,
        refinement: int,
        budget: Budget,
    ) -> SpectralSolution:
        """`details` has an entry for each copy of each μ. `refinement` shortens the longest steps.

        This adapts the stencil's steps, for the next attempt.
        """
        spec, copies = self.floors.spec, stencil.copies
        groups = [tuple(details[i : i + copies]) for i in range(0, len(details), copies)]
        in_time = {group: Scan.join(d.in_time for d in group) for group in dict.fromkeys(groups)}
        before = {group: _before_jumps(group[0].in_time, t) for group in in_time}
        asked = np.array([before[group] for group in groups])
        mu, times = stencil.spread(asked)

        in_equations = list(dict.fromkeys(detail.equation for detail in details))
        panels = None
        if any(self.resolution.needs_panels(basis, detail) for detail in in_equations):
            scans = (Scan.join(d.scans[axis] for d in in_equations) for axis in spec.axes)
            panels = panel_grid(basis, [scan.breaks for scan in scans])
        system = make_system(spec, basis, mu, panels)
        start, start_range = self.initial.project(basis, mu)

        stops = np.full((len(groups), max(len(s.breaks) for s in in_time.values())), np.inf)
        for row, group in zip(stops, groups, strict=True):
            row[: len(in_time[group].breaks)] = in_time[group].breaks
        moving = [group[0].equation.oblique_widths["t"] for group in groups]
        control = StepControl(
            accuracy,
            np.array([self.floors.span(Output(i), mu[:1])[0] for i in range(len(spec.fields))]),
            np.ptp(start_range, axis=-1),
            stops.repeat(copies, axis=0),
            np.repeat(moving, copies)[:, None] / (2 + refinement),
            2 + refinement,
            copies,
        )
        state = system.to_state(start[:, None])[:, 0]
        states, sharpness = integrate(system, state, times, control, budget)
        # At t = 0 it is as it was given, even if it breaks a boundary condition.
        is_start = (times == 0)[..., None, None]
        spectrum = np.where(is_start, start[:, None], system.to_spectrum(states, times))
        spectrum, slip = system.at_rest(system.outputs(spectrum, times), times)

        by_copy = spectrum.reshape(-1, copies, *spectrum.shape[1:])
        wanted = dict.fromkeys([*map(Output, range(len(spec.fields))), *outputs])
        left_out = self._left_out(basis, start[0], stencil.mu, asked)
        series = {}
        for output in wanted:
            own, hidden = by_copy[:, :, :, output.field], slip[::copies, :, output.field]
            missed = left_out[..., output.field] if output.field < len(spec.fields) else 0 * hidden
            if output.along is None:
                series[output] = OutputSpectra(own[:, 0], hidden, 2 * hidden + missed)
            elif output.along in spec.axes:
                order = tuple(int(axis == output.along) for axis in spec.axes)
                slope = basis.apply(basis.derivative(order, mu), own[:, 0])
                series[output] = OutputSpectra(slope, 0 * hidden, missed * self.initial.finest_wave)
            else:
                series[output] = _difference(basis, stencil, output.along, own, asked)
        for name in stencil.variables:
            size = np.maximum(basis.rms(by_copy[:, 0, :, : len(spec.fields)]), control.floor)
            differences = stencil.differences(name, by_copy[:, :, :, : len(spec.fields)])
            first, second = ((basis.rms(d) / size).max(axis=(1, 2)) for d in differences)
            stencil.adapt(name, first, second, _NOISE, accuracy)

        return SpectralSolution(basis, series, sharpness[::copies], start_range[::copies])

    def _left_out(
        self, basis: Basis, start: Array, mu: MuBatch, t: Float64[ndarray, "mu time"]
    ) -> Float64[ndarray, "mu time field"]:
        """What is left of the part of a file's samples that the basis lacks."""
        wave = math.pi * basis.modes / max(basis.lengths)
        decay = constant_diffusivity(self.floors.spec, mu)[:, None] * wave**2 * t[..., None]
        return self.initial.left_out(basis, start) * np.exp(-decay)


def _difference(
    basis: Basis, stencil: Stencil, name: str, copies: Array, t: Float64[ndarray, "mu time"]
) -> OutputSpectra:
    step, (first, second) = stencil.shift(name, t), stencil.differences(name, copies)
    rounding = 4 * _EPSILON * basis.rms(copies[:, 0])
    return OutputSpectra(
        (first - second) / step[..., None],
        (basis.rms(second) + rounding) / abs(step),
        (abs(basis.search_values(second)).max(axis=-1) + rounding) / abs(step),
    )


def _before_jumps(scan: Scan, t: Float64[ndarray, " time"]) -> Float64[ndarray, " time"]:
    """At the very time of a switch, the solution is still the one that led up to it."""
    if not len(scan.jumps):
        return t
    before, after = scan.jumps[(np.searchsorted(scan.jumps[:, 0], t) - 1).clip(min=0)].T
    return np.where((before < t) & (t <= after), before, t)
