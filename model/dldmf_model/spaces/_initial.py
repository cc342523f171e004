"""The initial condition itself: what is answered at t = 0, and what the solver starts from."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache, partial

import numpy as np
from jaxtyping import Float64, Inexact
from numpy import ndarray

from ..problem import (
    Detail,
    DetailFinder,
    EvaluationPoints,
    Expression,
    Order,
    Output,
    Profile,
    Sampled,
    Spec,
    StartFormulas,
    evaluate,
    names,
)
from ..support import Array, Coordinates, Doubles, MuBatch, chunks
from ._basis import Basis, Interpolant
from ._discretise import make_basis
from ._quadrature import panel_grid

_VALUES_AT_ONCE = 2**20
# A hole, such as that of sin(x)/x at 0, is filled from this share of the domain to either side.
_BESIDE_A_HOLE = 1e-7


class InitialCondition:
    """Evaluates the start, its derivatives and the fields derived from it, with no basis between.

    A start from a file is the spline through its samples, or on a periodic domain their waves.
    """

    def __init__(self, spec: Spec, finder: DetailFinder) -> None:
        self.spec, self.finder = spec, finder
        starts = dict(zip(spec.fields, spec.initial, strict=True))
        self._samples = {f: start for f, start in starts.items() if isinstance(start, np.ndarray)}
        self._profiles = {f: start for f, start in starts.items() if isinstance(start, Profile)}
        counts = [max(samples.shape) for samples in self._samples.values()]
        shortest = min(right - left for left, right in spec.domain.intervals)
        self.finest_wave = math.pi * max(counts, default=0) / shortest
        """The highest wavenumber that a file could hold."""
        self.formula = cache(StartFormulas(spec).formula)
        self._interpolant = cache(self._interpolate)
        self._fixed_projection = lru_cache(16)(self._project)

    def sample_edges(self, field: int) -> list[Coordinates] | None:
        """For a start that is no formula: the places on each axis between which it is smooth."""
        start = self.spec.initial[field]
        if isinstance(start, np.ndarray):
            return self.spec.domain.even_axes(max(start.shape))
        return [start.edges] if isinstance(start, Profile) else None

    def depends_on_mu(self, output: Output) -> bool:
        return not names(self.formula(output) or 0.0).isdisjoint(self.spec.parameters)

    def values(
        self, output: Output, mu: MuBatch, space: Sequence[Float64[ndarray, "block _points"]]
    ) -> Float64[ndarray, "#mu block *point"]:
        """[mu, block, *point] on the axes [block, point]; one row if μ does not matter."""
        formula = self.formula(output)
        assert formula is not None
        if not self.depends_on_mu(output):
            mu = mu[:1]
        where = EvaluationPoints(np.zeros((len(space[0]), 1)), space)
        found = np.empty((len(mu), *where.shape))
        with np.errstate(all="ignore"):
            for place, tile in where.tiles(_VALUES_AT_ONCE, 1024):
                for rows in chunks(len(mu), _VALUES_AT_ONCE // math.prod(tile.shape)):
                    at = partial(self.evaluate, formula, self.named_parameters(mu[rows, None]))
                    found[rows, *place][:, :, 0] = self._fill_holes(at, tile.space)
        return found[:, :, 0]

    def at_points(
        self, field: int, mu: MuBatch, points: Float64[ndarray, "point axis"]
    ) -> Float64[ndarray, "#mu point"]:
        """A field's start, or its first guess."""
        start = self.spec.initial[field]
        formula = self.spec.fields[field] if isinstance(start, Sampled) else start
        rows = mu[:1] if self.spec.has_fixed_start else mu
        at = partial(self.evaluate, formula, self.named_parameters(rows[:, None]))
        return self._fill_holes(at, list(points.T[..., None])).reshape(-1, len(points))

    def named_parameters(self, mu: Float64[ndarray, "mu block parameter"]) -> dict[str, Doubles]:
        """From μ [mu, block, parameter], to broadcast against [mu, block, *point]."""
        spread = mu.reshape(*mu.shape[:2], *[1] * len(self.spec.axes), -1)
        return {name: spread[..., i] for i, name in enumerate(self.spec.parameters)}

    def evaluate(
        self,
        formula: Expression,
        parameters: Mapping[str, Array],
        space: Sequence[Float64[ndarray, "block _points"]],
    ) -> Float64[ndarray, "mu block *point"]:
        """[mu or 1, block, *point]. A periodic coordinate wraps."""
        spec, values = self.spec, dict(parameters)
        inside = [spec.domain.fold(axis, x) for axis, x in enumerate(space)]
        spread = inside if len(inside) == 1 else [inside[0][:, :, None], inside[1][:, None]]
        values |= zip(spec.axes, spread, strict=True)
        values |= spec.pieces.at(spread)
        for name in names(formula) & spec.derivatives.keys():
            values[name] = self._interpolant(*spec.derivatives[name])(inside)
        return evaluate(formula, values) + np.zeros((1, *np.broadcast(*spread, 0).shape))

    def _fill_holes(
        self,
        at: Callable[[Sequence[Doubles]], Doubles],
        space: Sequence[Float64[ndarray, "block _points"]],
    ) -> Doubles:
        found = at(space)
        if np.isfinite(found).all():
            return found

        def beside(share: float) -> Doubles:
            ends = zip(space, self.spec.domain.intervals, strict=True)
            return at([x + share * (right - left) for x, (left, right) in ends])

        for share in (_BESIDE_A_HOLE, -_BESIDE_A_HOLE):
            near, far = beside(share), beside(2 * share)
            is_hole = ~np.isfinite(found) & np.isclose(near, far, rtol=1e-3, atol=1e-4)
            found = np.where(is_hole, 2 * near - far, found)
        return found

    def _interpolate(self, field: str, order: Order) -> Interpolant:
        if profile := self._profiles.get(field):
            return lambda axes: profile.at(axes[0], *order)
        return make_basis(self.spec, 2).interpolate_samples(self._samples[field], order)

    def breaks(self, details: Sequence[Detail]) -> list[Coordinates]:
        """For each axis, where panels must end to suit all of these μ, and the files."""
        found = []
        for i, (axis, ends) in enumerate(
            zip(self.spec.axes, self.spec.domain.intervals, strict=True)
        ):
            places = [detail.scans[axis].breaks for detail in dict.fromkeys(details)]
            places.append(self.spec.pieces.edges[i][1:-1])
            places += [np.linspace(*ends, s.shape[i] // 4 + 2) for s in self._samples.values()]
            places += [profile.edges for profile in self._profiles.values()]
            if (width := min(detail.oblique_widths[axis] for detail in details)) < math.inf:
                places.append(np.linspace(*ends, int(min(np.ptp(ends) / width, 128)) + 2))
            found.append(np.unique(np.concatenate(places)))
        return found

    def project(
        self, basis: Basis, mu: MuBatch
    ) -> tuple[Inexact[Array, "mu field mode"], Float64[ndarray, "mu field 2"]]:
        """The exact projection [mu, field, mode], and the range [mu, field, least or largest]."""
        if not self.spec.has_fixed_start:
            return self._project(basis, mu)
        spectrum, ends = self._fixed_projection(basis)
        return spectrum.repeat(len(mu), axis=0), ends.repeat(len(mu), axis=0)

    def _project(self, basis: Basis, mu: MuBatch | None = None) -> tuple[Array, Doubles]:
        spec = self.spec
        mu = np.zeros((1, len(spec.parameters))) if mu is None else mu
        panels = panel_grid(basis, self.breaks(self.finder.find(mu)))
        spectra, ends = [], []
        for index, field in enumerate(spec.fields):
            if field in self._samples:
                values = self._samples[field].reshape(1, -1)
                spectrum = basis.project_samples(self._samples[field])
            else:
                values = self.values(Output(index), mu, [x[None] for x in panels.axes])
                spectrum = panels.from_grid(values := values.reshape(len(values), -1))
            spectra.append(np.broadcast_to(spectrum, (len(mu), spectrum.shape[-1])))
            ends.append(np.broadcast_to(np.c_[values.min(1), values.max(1)], (len(mu), 2)))
        return np.stack(spectra, axis=1), np.stack(ends, axis=1)

    def left_out(
        self, basis: Basis, spectrum: Inexact[Array, "field mode"]
    ) -> Float64[ndarray, " field"]:
        """[field]: how far the projection [field, mode] of a file is from any of its samples."""
        found = np.zeros(len(self.spec.fields))
        for field, samples in self._samples.items():
            index = self.spec.fields.index(field)
            whole = make_basis(self.spec, max(basis.modes, max(samples.shape) // 2 + 1))
            kept = whole.resize(spectrum[index], (basis.modes,) * samples.ndim)
            found[index] = abs(whole.to_grid(whole.project_samples(samples) - kept)).max()
        return found
