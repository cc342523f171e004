"""The mean and the extremes of the initial condition, found on its formula and not on a basis."""

from functools import reduce

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from ..problem import Output, Reduction
from ..support import Coordinates, MuBatch, chunks
from ._discretise import make_basis
from ._initial import InitialCondition
from ._quadrature import gauss_rule

_ROWS_AT_ONCE = 64
_MODES_FOR_PANELS = 16
_ZOOM_POINTS, _ZOOMS = 9, 15


class StartReductions:
    def __init__(self, initial: InitialCondition) -> None:
        self._initial, self._spec = initial, initial.spec

    def _edges(self, mu: MuBatch, over: str | None = None) -> list[Coordinates]:
        domain, initial = self._spec.domain, self._initial
        even = make_basis(self._spec, _MODES_FOR_PANELS).panel_edges()
        edges = [*map(np.union1d, even, initial.breaks(initial.finder.find(mu)))]
        if over is None:
            return edges
        # A region's own ends belong to it, and not to its neighbours.
        inner = (np.nextafter(ends, ends[::-1]) for ends in domain.parts[over])
        return [np.unique(x.clip(*ends)) for x, ends in zip(edges, inner, strict=True)]

    def reduce(self, field: int, mu: MuBatch, reduction: Reduction) -> Float64[ndarray, " mu"]:
        """A field's extreme, or for a sum its mean."""
        if self._spec.has_fixed_start and len(mu) > 1:
            return self.reduce(field, mu[:1], reduction).repeat(len(mu))
        found = np.empty(len(mu))
        for rows in chunks(len(mu), _ROWS_AT_ONCE if len(self._spec.axes) == 1 else 1):
            if sign := reduction.sign:
                found[rows] = sign * self.peaks(field, mu[rows], sign, 8, reduction.over)[1].max(
                    axis=1
                )
                continue
            nodes, weights = zip(
                *map(gauss_rule, self._edges(mu[rows], reduction.over)), strict=True
            )
            shares = reduce(
                np.outer, weights[1:], weights[0] * self._spec.domain.volume_factor(nodes[0])
            )
            values = self._initial.values(Output(field), mu[rows], [x[None] for x in nodes])
            found[rows] = values.reshape(len(values), -1) @ shares.ravel() / shares.sum()
        return found

    def peaks(
        self, field: int, mu: MuBatch, sign: int, count: int, over: str | None = None
    ) -> tuple[Float64[ndarray, "mu peak"], Float64[ndarray, "mu peak"]]:
        """The highest local maxima of sign × a field: x [mu, peak], and their heights."""
        axes = [np.union1d(edges, gauss_rule(edges)[0]) for edges in self._edges(mu, over)]
        formula = self._initial.formula(Output(field))
        assert formula is not None
        values = sign * self._initial.values(Output(field), mu, [x[None] for x in axes])[:, 0]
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
            self._initial.named_parameters(mu.repeat(best.shape[1], axis=0)[None]),
            np.arange(best.size),
        )
        with np.errstate(all="ignore"):
            for _ in range(_ZOOMS):
                space = [np.linspace(*box, _ZOOM_POINTS, axis=1) for box in boxes]
                heights = sign * self._initial.evaluate(formula, parameters, space)[0]
                flat = np.where(np.isnan(heights), -np.inf, heights).reshape(best.size, -1)
                index = np.unravel_index(flat.argmax(axis=1), heights.shape[1:])
                boxes = [
                    (x[blocks, (i - 1).clip(min=0)], x[blocks, (i + 1).clip(max=_ZOOM_POINTS - 1)])
                    for x, i in zip(space, index, strict=True)
                ]
        return space[0][blocks, index[0]].reshape(best.shape), flat.max(axis=1).reshape(best.shape)
