"""The initial condition itself: what is answered at t = 0, and what the solver starts from."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache, partial, reduce

import numpy as np

from ._arrays import Array, Doubles
from ._basis import Basis, Order
from ._blocks import Blocks, spans
from ._calculus import along_axis, by_name, differentiate
from ._detail import Detail, DetailFinder
from ._discretise import make_basis
from ._expression import Call, Expression, evaluate, is_local, names, substitute
from ._output import Output
from ._quadrature import gauss_rule, panel_grid
from ._spec import Spec
from ._system import project_samples

_VALUES_AT_ONCE = 2**20
_ROWS_AT_ONCE = 64
_MODES_FOR_PANELS = 16
# A hole, such as that of sin(x)/x at 0, is filled from this share of the domain to either side.
_BESIDE_A_HOLE = 1e-7
_ZOOM_POINTS, _ZOOMS = 9, 15
_LONGEST_FORMULA = 20_000


class InitialCondition:
    """Evaluates the start, its derivatives and the fields derived from it, with no basis between.

    A start from a file is the spline through its samples, or on a periodic domain their waves.
    """

    def __init__(self, spec: Spec, finder: DetailFinder) -> None:
        self._spec, self._finder = spec, finder
        starts = dict(zip(spec.fields, spec.initial, strict=True))
        self._samples = {f: start for f, start in starts.items() if isinstance(start, np.ndarray)}
        counts = [max(samples.shape) for samples in self._samples.values()]
        shortest = min(right - left for left, right in spec.domain.intervals)
        self.finest_wave = math.pi * max(counts, default=0) / shortest
        """The highest wavenumber that a file could hold."""
        self.formula = cache(self._formula)
        self._interpolant = cache(self._interpolate)
        self._fixed_projection = lru_cache(16)(self._project)

    def _formula(self, output: Output) -> Expression | None:
        """In the parameters, the axes and the files' fields. None if there is no such formula."""
        spec, along = self._spec, output.along
        of_files = {name for name, (field, _) in spec.derivatives.items() if field in self._samples}

        def at_start(formula: Expression) -> Expression:
            if not is_local(formula):
                raise LookupError
            held = names(formula) & spec.derivatives.keys() - of_files
            return _short(substitute(formula, {"t": 0.0, **{name: of(name) for name in held}}))

        def of(name: str) -> Expression:
            field, order = spec.derivatives[name]
            if field in spec.derived:
                found = at_start(spec.derived[field])
            else:
                start = spec.initial[spec.fields.index(field)]
                found = field if isinstance(start, np.ndarray) else start
            return self._along_axes(found, order)

        def in_time(name: str) -> Expression:
            if name not in spec.derivatives:
                return float(name == "t")
            field, order = spec.derivatives[name]
            if field in spec.fields:
                return self._along_axes(spec.rates[spec.fields.index(field)], order)
            return self._along_axes(differentiate(spec.derived[field], in_time), order)

        field = spec.outputs[output.field]
        try:
            if along == "t":
                return at_start(in_time(field))
            start = of(field)
            if along is None:
                return start
            return differentiate(
                start, along_axis(spec, along) if along in spec.axes else by_name(along)
            )
        except (LookupError, ValueError):  # Not local, too long, past fourth order, or not finite.
            return None

    def _along_axes(self, formula: Expression, order: Order) -> Expression:
        for axis, count in zip(self._spec.axes, order, strict=True):
            for _ in range(count):
                if not names(formula).isdisjoint(self._fourth_derivatives()):
                    raise LookupError
                formula = _short(differentiate(formula, along_axis(self._spec, axis)))
        return formula

    def _fourth_derivatives(self) -> list[str]:
        return [name for name, (_, order) in self._spec.derivatives.items() if sum(order) == 4]

    def depends_on_mu(self, output: Output) -> bool:
        return not names(self.formula(output) or 0.0).isdisjoint(self._spec.parameters)

    def values(self, output: Output, mu: Doubles, space: Sequence[Doubles]) -> Doubles:
        """[mu, block, *point] on the axes [block, point]; one row if μ does not matter."""
        formula = self.formula(output)
        assert formula is not None
        if not self.depends_on_mu(output):
            mu = mu[:1]
        where = Blocks(np.zeros((len(space[0]), 1)), space)
        found = np.empty((len(mu), *where.shape))
        with np.errstate(all="ignore"):
            for place, tile in where.tiles(_VALUES_AT_ONCE, 1024):
                for rows in spans(len(mu), _VALUES_AT_ONCE // math.prod(tile.shape)):
                    at = partial(self.evaluate, formula, self._named(mu[rows, None]))
                    found[rows, *place][:, :, 0] = self._fill_holes(at, tile.space)
        return found[:, :, 0]

    def _named(self, mu: Doubles) -> dict[str, Doubles]:
        """From μ [mu, block, parameter], to broadcast against [mu, block, *point]."""
        spread = mu.reshape(*mu.shape[:2], *[1] * len(self._spec.axes), -1)
        return {name: spread[..., i] for i, name in enumerate(self._spec.parameters)}

    def evaluate(
        self, formula: Expression, parameters: Mapping[str, Array], space: Sequence[Doubles]
    ) -> Doubles:
        """[mu or 1, block, *point]. A periodic coordinate wraps."""
        spec, values = self._spec, dict(parameters)
        inside = [
            np.where((left <= x) & (x < right), x, left + (x - left) % (right - left))
            if spec.is_periodic
            else x.clip(left, right)
            for x, (left, right) in zip(space, spec.domain.intervals, strict=True)
        ]
        spread = inside if len(inside) == 1 else [inside[0][:, :, None], inside[1][:, None]]
        values |= zip(spec.axes, spread, strict=True)
        for name in names(formula) & spec.derivatives.keys():
            values[name] = self._interpolant(*spec.derivatives[name])(inside)
        return evaluate(formula, values) + np.zeros((1, *np.broadcast(*spread, 0).shape))

    def _fill_holes(
        self, at: Callable[[Sequence[Doubles]], Doubles], space: Sequence[Doubles]
    ) -> Doubles:
        found = at(space)
        if np.isfinite(found).all():
            return found

        def beside(share: float) -> Doubles:
            ends = zip(space, self._spec.domain.intervals, strict=True)
            return at([x + share * (right - left) for x, (left, right) in ends])

        for share in (_BESIDE_A_HOLE, -_BESIDE_A_HOLE):
            near, far = beside(share), beside(2 * share)
            is_hole = ~np.isfinite(found) & np.isclose(near, far, rtol=1e-3, atol=1e-4)
            found = np.where(is_hole, 2 * near - far, found)
        return found

    def _interpolate(self, field: str, order: Order) -> Callable[[Sequence[Doubles]], Doubles]:
        samples = self._samples[field]
        if not self._spec.is_periodic:
            from scipy.interpolate import CubicSpline

            spline = CubicSpline(np.linspace(*self._spec.domain.x, len(samples)), samples)
            return lambda space: spline(space[0], order[0])
        basis = make_basis(self._spec, max(samples.shape) // 2 + 1)
        spectrum = project_samples(basis, samples) * basis.derivative(order, samples)
        coefficients = basis.to_coefficients(spectrum)

        def at(space: Sequence[Doubles]) -> Doubles:
            where = Blocks(np.zeros((len(space[0]), 1)), space)
            found = np.empty(where.shape)
            for place, tile in where.tiles(_VALUES_AT_ONCE, _VALUES_AT_ONCE // basis.feature_count):
                features = [basis.features(i, x, np.float64) for i, x in enumerate(tile.space)]
                each = np.broadcast_to(coefficients, (1, *tile.t.shape, basis.size))
                found[place] = basis.evaluate(each, features)[0]
            return found[:, 0]

        return at

    def breaks(self, details: Sequence[Detail]) -> list[Doubles]:
        """For each axis, where panels must end to suit all of these μ, and the files."""
        found = []
        for i, (axis, ends) in enumerate(
            zip(self._spec.axes, self._spec.domain.intervals, strict=True)
        ):
            places = [detail.scans[axis].breaks for detail in dict.fromkeys(details)]
            places += [np.linspace(*ends, s.shape[i] // 4 + 2) for s in self._samples.values()]
            if (width := min(detail.oblique_widths[axis] for detail in details)) < math.inf:
                places.append(np.linspace(*ends, int(min(np.ptp(ends) / width, 128)) + 2))
            found.append(np.unique(np.concatenate(places)))
        return found

    def project(self, basis: Basis, mu: Doubles) -> tuple[Array, Doubles]:
        """The exact projection [mu, field, mode], and the range [mu, field, least or largest]."""
        if not self._spec.has_fixed_start:
            return self._project(basis, mu)
        spectrum, ends = self._fixed_projection(basis)
        return spectrum.repeat(len(mu), axis=0), ends.repeat(len(mu), axis=0)

    def _project(self, basis: Basis, mu: Doubles | None = None) -> tuple[Array, Doubles]:
        spec = self._spec
        mu = np.zeros((1, len(spec.parameters))) if mu is None else mu
        panels = panel_grid(basis, self.breaks(self._finder.find(mu)))
        spectra, ends = [], []
        for index, field in enumerate(spec.fields):
            if spec.is_periodic and field in self._samples:
                values = self._samples[field].reshape(1, -1)
                spectrum = project_samples(basis, self._samples[field])
            else:
                values = self.values(Output(index), mu, [x[None] for x in panels.axes])
                spectrum = panels.from_grid(values := values.reshape(len(values), -1))
            spectra.append(np.broadcast_to(spectrum, (len(mu), spectrum.shape[-1])))
            ends.append(np.broadcast_to(np.c_[values.min(1), values.max(1)], (len(mu), 2)))
        return np.stack(spectra, axis=1), np.stack(ends, axis=1)

    def left_out(self, basis: Basis, spectrum: Array) -> Doubles:
        """[field]: how far the projection [field, mode] of a file is from any of its samples."""
        found = np.zeros(len(self._spec.fields))
        for field, samples in self._samples.items():
            index = self._spec.fields.index(field)
            if self._spec.is_periodic:
                whole = make_basis(self._spec, max(basis.modes, max(samples.shape) // 2 + 1))
                kept = whole.resize(spectrum[index], (basis.modes,) * samples.ndim)
                found[index] = abs(whole.to_grid(project_samples(whole, samples) - kept)).max()
            else:
                series = spectrum[index] * np.sqrt(2 * np.arange(basis.modes) + 1)
                kept = np.polynomial.legendre.legval(np.linspace(-1, 1, len(samples)), series)
                found[index] = abs(kept - samples).max()
        return found

    def _edges(self, mu: Doubles) -> list[Doubles]:
        even = make_basis(self._spec, _MODES_FOR_PANELS).panel_edges()
        return [*map(np.union1d, even, self.breaks(self._finder.find(mu)))]

    def reduce(self, field: int, mu: Doubles, kind: str) -> Doubles:
        """[mu]: the mean, `min` or `max` of a field over the domain."""
        if self._spec.has_fixed_start and len(mu) > 1:
            return self.reduce(field, mu[:1], kind).repeat(len(mu))
        found = np.empty(len(mu))
        for rows in spans(len(mu), _ROWS_AT_ONCE if len(self._spec.axes) == 1 else 1):
            if kind in ("mean", "integral"):
                nodes, weights = zip(*map(gauss_rule, self._edges(mu[rows])), strict=True)
                values = self.values(Output(field), mu[rows], [x[None] for x in nodes])
                found[rows] = values.reshape(len(values), -1) @ reduce(np.outer, weights).ravel()
            else:
                sign = -1 if kind.startswith("min") else 1
                found[rows] = sign * self.peaks(field, mu[rows], sign, 8)[1].max(axis=1)
        return found

    def peaks(self, field: int, mu: Doubles, sign: int, count: int) -> tuple[Doubles, Doubles]:
        """The highest local maxima of sign × a field: x [mu, peak], and their heights."""
        axes = [np.union1d(edges, gauss_rule(edges)[0]) for edges in self._edges(mu)]
        formula = self.formula(Output(field))
        assert formula is not None
        values = sign * self.values(Output(field), mu, [x[None] for x in axes])[:, 0]
        is_peak = np.ones(values.shape, bool)
        for axis in range(1, values.ndim):
            is_peak &= np.diff(values, axis=axis, prepend=-np.inf) > 0
            is_peak &= np.diff(values, axis=axis, append=-np.inf) <= 0
        ranked = np.where(is_peak, -values, np.inf).reshape(len(values), -1).argsort(axis=1)
        best = np.broadcast_to(ranked[:, :count], (len(mu), min(count, ranked.shape[1])))

        # Each peak is a block of its own, which closes in on it.
        boxes = [
            (x[(i - 1).clip(min=0)], x[(i + 1).clip(max=len(x) - 1)])
            for x, i in zip(axes, np.unravel_index(best.ravel(), values.shape[1:]), strict=True)
        ]
        parameters, blocks = (
            self._named(mu.repeat(best.shape[1], axis=0)[None]),
            np.arange(best.size),
        )
        with np.errstate(all="ignore"):
            for _ in range(_ZOOMS):
                space = [np.linspace(*box, _ZOOM_POINTS, axis=1) for box in boxes]
                heights = sign * self.evaluate(formula, parameters, space)[0]
                flat = np.where(np.isnan(heights), -np.inf, heights).reshape(best.size, -1)
                index = np.unravel_index(flat.argmax(axis=1), heights.shape[1:])
                boxes = [
                    (x[blocks, (i - 1).clip(min=0)], x[blocks, (i + 1).clip(max=_ZOOM_POINTS - 1)])
                    for x, i in zip(space, index, strict=True)
                ]
        return space[0][blocks, index[0]].reshape(best.shape), flat.max(axis=1).reshape(best.shape)


def _short(formula: Expression) -> Expression:
    """Each derivative copies parts of a formula, so a few could otherwise make a vast one."""
    pending, count = [formula], 0
    while pending:
        if (count := count + 1) > _LONGEST_FORMULA:
            raise LookupError
        if isinstance(part := pending.pop(), Call):
            pending += part.arguments
    return formula
