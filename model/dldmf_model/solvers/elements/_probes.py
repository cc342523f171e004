"""The kinds of `Output` on finite elements: values at points, means, extremes and fluxes."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial, reduce
from typing import NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Bool, Float64
from numpy import ndarray

from ...problem import ERROR_FLOOR, EvaluationPoints, Output, over, times
from ...spaces import Assembly, CellPoints
from ...support import Array, chunks
from ._readers import FormulaReader
from ._solution import State

_LATTICE_PARTS = {1: 64, 2: 16, 3: 6}
_POINTS_AT_ONCE = 2**16
LEAST_FLUX_SPAN = 0.1  # Of its size: a steady flux has no span of its own.

Read: TypeAlias = Callable[[State], Array]
"""Gives [copy, time, ...] of a state."""


class Compared(NamedTuple):
    """An output's field on the check points, from the answering and from the checking solution."""

    values: Float64[ndarray, "mu time cell point"]
    cell_errors: Float64[ndarray, "mu time cell"]
    both: Callable[[Read], tuple[Array, Array]]
    """Any other reading of the answering solution, and its error."""


class Probe(ABC):
    """One output on one mesh, for the times of a tile."""

    def __init__(
        self, assembly: Assembly, reader: FormulaReader, output: Output, tile: EvaluationPoints
    ) -> None:
        self._assembly, self._reader, self._output, self._tile = assembly, reader, output, tile
        self._mesh, self._over = assembly.mesh, output.reduction and output.reduction.over

    @abstractmethod
    def read(self, state: State) -> Float64[ndarray, "mu time point"]:
        """The output's values."""

    @abstractmethod
    def errors(
        self, found: Compared
    ) -> tuple[Float64[ndarray, "mu time"], Bool[ndarray, "#mu #time cell"]]:
        """The largest error of those values, and the cells that they are read from."""

    def span(self, found: Compared) -> Float64[ndarray, " mu"] | None:
        """Its own span, if it is not judged against its field's."""
        return None

    def _part(self, volume: CellPoints) -> CellPoints:
        """The points of `volume` in the reduction's region, or else those of its boundary."""
        if self._over in self._mesh.domain.boundaries:
            points = self._assembly.points[self._over]
            assert points.weights is not None
            return replace(
                points, weights=points.weights * self._mesh.domain.volume_factor(points.x[:, 0])
            )
        if self._over is None:
            return volume
        is_in = self._mesh.domain.is_within(self._over, self._mesh.centres)[volume.cells]
        weights = None if volume.weights is None else volume.weights[is_in]
        return CellPoints(volume.cells[is_in], volume.local[is_in], volume.x[is_in], weights)

    def _holding(self, points: CellPoints) -> Array:
        return np.bincount(points.cells, minlength=self._mesh.count)[None, None] > 0


class _AtPoints(Probe):
    @cached_property
    def _points(self) -> list[CellPoints]:
        x = self._tile.coordinates(self._mesh.domain)
        return [self._assembly.locate(x[part]) for part in chunks(len(x), _POINTS_AT_ONCE)]

    def read(self, state: State) -> Float64[ndarray, "mu time point"]:
        if len(self._tile.t) > 1:
            return self._reader.in_pairs(state, self._points[0])
        return np.concatenate([self._reader(state, points) for points in self._points], axis=2)

    def errors(
        self, found: Compared
    ) -> tuple[Float64[ndarray, "mu time"], Bool[ndarray, "#mu #time cell"]]:
        """Two solutions cross at some points by chance, so the whole cell counts."""
        if len(self._tile.t) > 1:
            is_read = self._points[0].cells[None, :, None] == np.arange(self._mesh.count)
        else:
            is_read = reduce(np.logical_or, map(self._holding, self._points))
        return found.cell_errors.max(axis=2, where=is_read, initial=0), is_read


class _Sum(Probe):
    @cached_property
    def _points(self) -> CellPoints:
        return self._part(self._assembly.check_points)

    def read(self, state: State) -> Float64[ndarray, "mu time point"]:
        weights, reduction = self._points.weights, self._output.reduction
        assert weights is not None
        assert reduction is not None
        gain = reduction.gain(self._mesh.domain) / weights.sum()
        return (self._reader(state, self._points) @ (gain * weights))[..., None]

    def errors(
        self, found: Compared
    ) -> tuple[Float64[ndarray, "mu time"], Bool[ndarray, "#mu #time cell"]]:
        """That of a mean is at most the mean of the errors' sizes."""
        points, is_read = self._points, self._holding(self._points)
        assert points.weights is not None
        if self._over in self._mesh.domain.boundaries:
            return found.cell_errors.max(axis=2, where=is_read, initial=0), is_read
        errors = found.both(partial(self._reader, points=points))[1]
        return errors @ (points.weights / points.weights.sum()), np.zeros_like(is_read)


class _Extreme(Probe):
    """It is sought on a fine lattice in each cell."""

    @cached_property
    def _points(self) -> CellPoints:
        lattice = self._assembly.element.lattice(_LATTICE_PARTS[self._mesh.dimension])
        return self._part(self._mesh.in_cells(lattice))

    def read(self, state: State) -> Float64[ndarray, "mu time point"]:
        assert self._output.reduction is not None
        sign = self._output.reduction.sign
        return sign * (sign * self._reader(state, self._points)).max(axis=2, keepdims=True)

    def errors(
        self, found: Compared
    ) -> tuple[Float64[ndarray, "mu time"], Bool[ndarray, "#mu #time cell"]]:
        assert self._output.reduction is not None
        parts, is_read = _LATTICE_PARTS[self._mesh.dimension], self._holding(self._points)
        ranges = np.ptp(found.values, axis=3)
        if self._output.along is not None:  # The extreme's place is known to half a lattice step.
            errors = found.cell_errors + ranges / parts
        else:
            errors = found.cell_errors + ranges * (4 / parts**2)
            tops = (self._output.reduction.sign * found.values).max(axis=3)
            best = (tops - found.cell_errors).max(
                axis=2, where=is_read, initial=-np.inf, keepdims=True
            )
            is_read = is_read & ~(tops + found.cell_errors + ranges / 8 < best)
        return errors.max(axis=2, where=is_read, initial=0), is_read


class _Flux(Probe):
    @cached_property
    def _sides(self) -> list[str]:
        return [self._over] if self._over else list(self._mesh.domain.boundaries)

    def read(self, state: State) -> Float64[ndarray, "mu time point"]:
        assembly = state.system.assembly
        weak, integrands = (
            assembly.terms.weak,
            state.system.integrands(state.u, state.rate, state.t),
        )
        equation = weak.carriers[self._output.field]
        factor = FormulaReader(
            weak.spec, times(weak.signs[equation], weak.equations[equation].flux_factor)
        )
        return sum(
            (integrands @ assembly.inflow_weights(equation, side))[..., None]
            / factor(state, assembly.points[side]).mean(axis=2, keepdims=True)
            for side in self._sides
            if self._mesh.domain.measure(side)
        ) + np.zeros((*state.t.shape, 1))

    def errors(
        self, found: Compared
    ) -> tuple[Float64[ndarray, "mu time"], Bool[ndarray, "#mu #time cell"]]:
        self._values, errors = found.both(self.read)
        is_read = reduce(
            np.logical_or, (self._holding(self._assembly.points[s]) for s in self._sides)
        )
        # The two solutions may cross at one time by chance, but hardly at the next too.
        errors = errors[..., 0]
        beside = np.maximum(np.roll(errors, 1, axis=1), np.roll(errors, -1, axis=1))
        return np.fmax(errors, np.fmin(beside / 8, 8 * errors)), is_read

    def span(self, found: Compared) -> Float64[ndarray, " mu"] | None:
        weak = self._assembly.terms.weak
        equation = weak.equations[weak.carriers[self._output.field]]
        inside = FormulaReader(weak.spec, over(equation.flux[0], equation.flux_factor))
        within = found.both(partial(inside, points=self._assembly.points[None]))[0]
        area = max(self._mesh.domain.measure(side) for side in self._mesh.domain.boundaries)
        values = self._values[..., 0]
        sizes = np.fmax(LEAST_FLUX_SPAN * abs(values), ERROR_FLOOR * area * abs(within).max(axis=2))
        return np.fmax(
            np.fmax.reduce(values, axis=1) - np.fmin.reduce(values, axis=1),
            np.fmax.reduce(sizes, axis=1),
        )


def probe_for(
    assembly: Assembly, reader: FormulaReader, output: Output, tile: EvaluationPoints
) -> Probe:
    kinds: dict[object, type[Probe]] = {
        None: _AtPoints,
        "mean": _Sum,
        "integral": _Sum,
        "flux": _Flux,
    }
    return kinds.get(output.reduction and output.reduction.kind, _Extreme)(
        assembly, reader, output, tile
    )
