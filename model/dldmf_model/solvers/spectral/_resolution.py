"""Whether a basis is fine enough for a problem's thinnest parts.

Two solutions that both pass over a thin part agree, and are both wrong. So a solution counts only
if its basis could hold every such part. There is one exception. In a linear problem with
diffusion, an exactly projected start or source is as wide as it has had time to spread.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from ...problem import (
    Detail,
    Equation,
    Scan,
    Spec,
    SpecDetail,
    SpecDetailFinder,
    evaluate,
    is_local,
    names,
)
from ...spaces import Basis
from ...support import Array, Doubles, MuBatch


@dataclass(frozen=True)
class _ThinParts:
    """`widths` is [mu, time, part], or broadcasts to that."""

    what: str
    axis: int
    places: Doubles
    widths: Doubles


class Resolution:
    """The thin parts of one problem, for any μ."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        orders = {name: (index,) for index, name in enumerate(spec.derivatives)}
        splits = [Equation.split(rate, orders, spec.parameters) for rate in spec.rates]
        self._is_linear = all(
            names(split.rest).isdisjoint(orders) and is_local(split.rest) for split in splits
        )
        self._decays, known = [], list(spec.derivatives.values())
        for field, split in zip(spec.fields, splits, strict=True):
            for (index,), factor in split.linear.items():
                owner, order = known[index]
                if owner not in spec.fields or sum(order) > (2 if owner == field else 0):
                    self._is_linear = False
                elif not any(order):
                    self._decays.append(factor)

    def coarseness(
        self, basis: Basis, mu: MuBatch, detail: SpecDetail, t: Float64[ndarray, " time"]
    ) -> Float64[ndarray, "mu time"]:
        """[mu, time]: the basis's spacing over the width of the thinnest part. Above 1 it fails."""
        worst = np.zeros((len(mu), len(t)))
        for parts in self._thin_parts(mu, detail, t):
            ratios = basis.spacing(parts.axis, parts.places) / parts.widths
            worst = np.maximum(worst, ratios.max(axis=-1))
        return worst

    def explain(
        self, basis: Basis, mu: MuBatch, detail: SpecDetail, t: Float64[ndarray, " time"]
    ) -> str:
        """What is too thin for the basis, for one μ [1, parameter]."""
        found = []
        for parts in self._thin_parts(mu, detail, t):
            widths = parts.widths.reshape(-1, len(parts.places)).min(axis=0)
            spacing = basis.spacing(parts.axis, parts.places)
            i = (spacing / widths).argmax()
            what = parts.what.format(f"{self._spec.axes[parts.axis]} = {parts.places[i]:.6g}")
            text = (
                f"{what} is too thin: it is about {widths[i]:.2g} wide, and the solver resolves "
                f"{spacing[i]:.2g}. Widen it and keep its total, or shorten the domain"
            )
            found.append((spacing[i] / widths[i], text))
        return max(found)[1]

    def needs_panels(self, basis: Basis, detail: Detail) -> bool:
        """Whether the basis's own grid would misplace a jump, or pass over a peak."""
        scans = (detail.scans[axis] for axis in self._spec.axes)
        return any(
            len(scan.jumps) or (2 * basis.spacing(i, scan.steep[:, 0]) > scan.steep[:, 1]).any()
            for i, scan in enumerate(scans)
        )

    def _thin_parts(
        self, mu: MuBatch, detail: SpecDetail, t: Float64[ndarray, " time"]
    ) -> Iterator[_ThinParts]:
        spec = self._spec
        groups = (
            ("the initial condition", detail.start, t),
            ("a source or coefficient", detail.equation, _age(detail.equation.scans["t"], t)),
        )
        for axis, (name, ends) in enumerate(zip(spec.axes, spec.domain.intervals, strict=True)):
            for what, group, age in groups:
                places, widths = group.scans[name].thin_parts(ends).T
                if len(places):
                    # A derived field has no equation to spread it.
                    can_spread = group is detail.start or not spec.derived
                    spread = self._spread(mu, age * can_spread)[..., None]
                    label = f"a part of {what} near {{}}"
                    yield _ThinParts(label, axis, places, np.maximum(widths, spread))
                if (width := group.oblique_widths[name]) < math.inf:
                    label = f"a moving or slanting part of {what}"
                    yield _ThinParts(label, axis, np.array([np.mean(ends)]), np.array([width]))

    def _spread(self, mu: MuBatch, age: Float64[ndarray, " time"]) -> Float64[ndarray, "#mu #time"]:
        """[mu, time]: how far diffusion has carried a thin part, before decay stopped it."""
        if not self._is_linear:
            return np.zeros((1, 1))
        values = dict(zip(self._spec.parameters, mu.T, strict=True))
        decay = sum((abs(evaluate(factor, values)) for factor in self._decays), np.zeros(len(mu)))
        lasted = np.minimum(age, 1 / decay[:, None])
        return np.sqrt(constant_diffusivity(self._spec, mu).min(axis=1)[:, None] * lasted)


def constant_diffusivity(spec: Spec, mu: MuBatch) -> Float64[ndarray, "mu field"]:
    """[mu, field]: the factor of the field's second derivative along its slowest axis, or 0."""
    values = dict(zip(spec.parameters, mu.T, strict=True))
    orders = [tuple(row) for row in (2 * np.eye(len(spec.axes), dtype=int)).tolist()]
    factors: Array = [
        [evaluate(equation.linear.get(order, 0.0), values) + np.zeros(len(mu)) for order in orders]
        for equation in spec.equations
    ]
    return np.min(factors, axis=1).T.clip(min=0)


def _age(scan: Scan, t: Float64[ndarray, " time"]) -> Float64[ndarray, " time"]:
    """For how long a source has been much the same at each t."""
    begins, lengths = np.concatenate([scan.steep, [[0, 0]], scan.jumps[:, 1:] * [1, 0]]).T
    since = t[:, None] - begins
    return np.where(since > 0, np.maximum(lengths, since), t[:, None]).min(axis=1)


def is_too_coarse(spec: Spec, basis: Basis, mu: MuBatch) -> bool:
    """Whether the basis's own grid could pass over a part of the problem, for any of these μ."""
    resolution, details = Resolution(spec), SpecDetailFinder(spec).find(mu, spec.horizon)
    with np.errstate(all="ignore"):
        return any(
            resolution.coarseness(basis, row[None], detail, np.zeros(1)) > 1
            for row, detail in zip(mu, details, strict=True)
        )
