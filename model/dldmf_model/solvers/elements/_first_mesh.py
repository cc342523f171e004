"""The mesh that refinement starts from. It is built so that no thin part can go unseen.

It has an edge on every region's end and every jump, and cells as small as every narrow peak. Away
from those and from the boundary, cells grow from the width of the thinnest layer that can form.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from ...problem import (
    Detail,
    Profile,
    Scan,
    Spec,
    SpecDetail,
    Tape,
    TooIntricateError,
    WeakForm,
    names,
    start_values,
)
from ...spaces import SimplexMesh
from ...support import Array, Coordinates, MuBatch

_BASE_CELLS = 3
_CELL_IN_LAYERS, _CELL_IN_PEAKS, _GROWTH = 3.0, 3.0, 4.0
_CACHED = 8
_SLIVER = 0.2  # Of a cell.
_SMALLEST_CELL = 1e-12  # Of the domain.


class LocalScales:
    """An equation's coefficients, from which the sizes of its layers follow."""

    def __init__(self, weak: WeakForm) -> None:
        self._weak, fields = weak, weak.transport[: len(weak.spec.fields)]
        formulas = [part for t in fields for part in (t.mass, t.diffusivity, t.decay, *t.velocity)]
        self._tape, self._signs = Tape(formulas), np.array(weak.signs[: len(fields)])[:, None]
        given = {*weak.spec.parameters, *weak.spec.axes}
        self._needs_start = not all(names(formula) <= given for formula in formulas)

    def at(
        self,
        mu: MuBatch,
        points: Float64[ndarray, "point axis"],
        fields: Float64[ndarray, "field mu point"] | None = None,
    ) -> Float64[ndarray, "4 mu field point"]:
        """The mass, the diffusivity, the decay and the speed. The `fields` replace the start."""
        spec = self._weak.spec
        if self._needs_start:
            given = start_values(spec, mu, points)
        else:
            given = spec.pieces.at(list(points.T))
            given |= zip((*spec.parameters, *spec.axes), (*mu.T[..., None], *points.T), strict=True)
        if fields is not None:
            given |= zip(spec.fields, fields, strict=False)
        values = self._tape.bind(given)()
        found: Array = np.empty((len(values), len(mu), len(points)))
        for row, own in zip(found, values, strict=True):
            row[:] = own
        found = found.reshape(len(spec.fields), -1, len(mu), len(points)).transpose(1, 2, 0, 3)
        found *= self._signs
        found[3] = abs(found[3:]).max(axis=0)
        return np.where(np.isfinite(found[:4]), found[:4], 0.0)


def youngest_age(scan: Scan, t: Coordinates) -> float:
    """The least time for which anything has acted at one of these times, from its jump or pulse."""
    t = t[t > 0]
    begins = np.concatenate([[0.0], scan.jumps[:, 1]])
    since = t - begins[begins.searchsorted(t * (1 - 1e-14)) - 1]
    for begin, length in scan.steep[:: 1 + len(scan.steep) // 64]:
        since = np.where(t > begin, np.minimum(since, np.maximum(length, t - begin)), since)
    return float(since.min(initial=np.inf))


class FirstMeshes:
    """It keeps the last few, and their fixed edges, since nearby μ mostly share both."""

    def __init__(self, spec: Spec, scales: LocalScales, most_cells: int) -> None:
        self._spec, self._scales, self._most_cells = spec, scales, most_cells
        self._places = lru_cache(_CACHED)(self._find_places)
        self._mesh = lru_cache(_CACHED)(
            lambda *edges: SimplexMesh.of_edges(spec.domain, list(map(np.array, edges)))
        )

    def find(self, mu: MuBatch, details: Sequence[SpecDetail], age: float) -> SimplexMesh:
        """One mesh for all of these μ. `age` is the least of their `youngest_age`s.

        Raises:
            TooIntricateError: It would have more than `most_cells`.
        """
        groups = tuple(dict.fromkeys(g for own in details for g in (own.start, own.equation)))
        edges, most_cells = [], self._most_cells
        for axis, name in enumerate(self._spec.axes):
            length, (places, probes) = self._spec.domain.lengths[axis], self._places(axis, groups)
            layers = _layer_widths(self._scales.at(mu, probes), age)
            layers = np.maximum(layers / length, 1e3 * _SMALLEST_CELL)
            layers = _CELL_IN_LAYERS * length * 2.0 ** np.floor(np.log2(layers))
            moving = min(group.oblique_widths[name] for group in groups)
            if (largest := min(length / _BASE_CELLS, 2 * moving)) * most_cells < length:
                raise TooThinError(
                    "a moving or slanting part of a formula", moving, length / most_cells
                )
            edges.append(self._with_start(_graded(places, layers.reshape(-1, 2), largest)))
        if math.prod(map(len, edges)) > most_cells:
            raise TooIntricateError
        return self._mesh(*edges)

    def _with_start(self, edges: tuple[float, ...]) -> tuple[float, ...]:
        """With the cells that an earlier solution, which this one carries on from, still needs."""
        for start in self._spec.initial:
            for low, high in start.rough_cells().tolist() if isinstance(start, Profile) else ():
                for edge in (low, high):
                    at = bisect_left(edges, edge)
                    nearest = min(abs(edge - other) for other in edges[max(at - 1, 0) : at + 1])
                    if nearest > _SLIVER * (high - low):
                        edges = (*edges[:at], edge, *edges[at:])
        return edges

    def _find_places(
        self, axis: int, groups: Sequence[Detail]
    ) -> tuple[Coordinates, Float64[ndarray, "point axis"]]:
        """The edges that the formulas ask for, and a point just inside both ends of each gap."""
        spec = self._spec
        (left, right), length = spec.domain.intervals[axis], spec.domain.lengths[axis]
        scan = Scan.join(group.scans[spec.axes[axis]] for group in groups)
        places = _with_edges(
            spec.pieces.edges[axis], scan.jumps.mean(axis=1), _SMALLEST_CELL * length
        )
        if len(scan.steep):
            # Cells of a power of two give nearby μ the same mesh.
            sizes = length * 2.0 ** np.floor(np.log2(_CELL_IN_PEAKS * scan.steep[:, 1:] / length))
            around = left + sizes * (np.floor((scan.steep[:, :1] - left) / sizes) + np.arange(2))
            around = around[(sizes < length / _BASE_CELLS)[:, 0]]
            places = _with_edges(
                places, around[(around > left) & (around < right)], sizes.min() / 8
            )
        probes = np.tile(np.mean(spec.domain.intervals, axis=1), (2 * len(places) - 2, 1))
        probes[:, axis] = (
            places[:-1, None] + np.diff(places)[:, None] * np.array([1e-3, 1 - 1e-3])
        ).ravel()
        return places, probes


class TooThinError(TooIntricateError):
    def __init__(self, what: str, width: float, resolved: float) -> None:
        super().__init__(what, width, resolved)

    def __str__(self) -> str:
        return (
            "{} is too thin: it is about {:.2g} wide, and the solver resolves {:.2g} along its "
            "whole path. Widen it and keep its total, or shorten the domain"
        ).format(*self.args)


def _with_edges(edges: Coordinates, more: Coordinates, nearest: float) -> Coordinates:
    """Both, sorted, but for any of `more` that is as good as on another edge."""
    if not len(more):
        return edges
    more = np.sort(more)
    more = more[np.diff(more, prepend=-np.inf) > nearest]
    after = edges.searchsorted(more).clip(1, len(edges) - 1)
    is_new = np.minimum(more - edges[after - 1], edges[after] - more) > nearest
    return np.union1d(edges, more[is_new])


def _layer_widths(
    scales: Float64[ndarray, "4 mu field point"], age: float
) -> Float64[ndarray, " point"]:
    """How far diffusion reaches: in that time, before decay ends it, or against a flow."""
    mass, diffusivity, decay, speed = scales
    reach = np.sqrt(diffusivity / (mass / age + abs(decay) / 4))
    widths = np.fmin(reach, 16 * diffusivity / speed)
    # With no diffusion, what a flow brings in reaches as far as it has been carried.
    widths = np.where(diffusivity > 0, widths, speed * age / mass)
    return np.where(widths > 0, widths, np.inf).min(axis=(0, 1))


def _graded(
    places: Coordinates, first_cells: Float64[ndarray, "gap 2"], largest: float
) -> tuple[float, ...]:
    """Edges that grow from both ends of each gap between the places, and then cut it evenly."""
    edges = [places[0]]
    for (low, high), (from_low, from_high) in zip(
        pairwise(places.tolist()), first_cells.tolist(), strict=True
    ):
        rising, falling, reach = [low], [high], min(0.4 * (high - low), largest)
        while from_low < reach:
            rising.append(low + from_low)
            from_low *= _GROWTH
        while from_high < reach:
            falling.append(high - from_high)
            from_high *= _GROWTH
        parts = math.ceil((gap := falling[-1] - rising[-1]) / largest - 1e-6)
        edges += [
            *rising[1:],
            *(rising[-1] + gap * k / parts for k in range(1, parts)),
            *falling[::-1],
        ]
    return tuple(edges)
