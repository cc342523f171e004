"""Narrow peaks of a formula in a field's value, such as the latent heat in a heat capacity.

A step or a cell that passes over one samples none of it, and no error estimate would notice.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from ...problem import (
    Call,
    Expression,
    Scan,
    TooIntricateError,
    WeakForm,
    evaluate,
    names,
    nonlinear_parts,
    scan_lines,
)
from ...support import Array, Rows
from ._solution import ElementRun

_THIN = 1 / 12  # Of the field's span.
_WIDTHS_IN_A_STEP, _WIDTHS_IN_A_CELL = 3.0, 6.0


class Level(NamedTuple):
    """A value of a field, near which a formula changes within a small `width`."""

    field: int
    value: float
    width: float


class LevelFinder:
    def __init__(self, weak: WeakForm) -> None:
        self._spec = spec = weak.spec
        formulas = [part for own in weak.equations for part in (own.source, *own.flux)]
        formulas += [formula for own in weak.conditions for _, formula in own.values()]
        variants = [variant for formula in formulas for variant in spec.pieces.variants(formula)]
        self._parts = [
            list(dict.fromkeys(p for own in variants for p in nonlinear_parts(own, {name})))
            for name in spec.fields
        ]

    def new_levels(
        self, run: ElementRun, rows: Rows, known: Sequence[Level]
    ) -> list[tuple[Level, ...]]:
        """For each of some rows of a run, the levels that its fields reach and `known` lacks."""
        found: list[list[Level]] = [[] for _ in rows]
        if not (len(rows) and any(self._parts)):
            return [()] * len(rows)
        spec, (system, u, *_) = self._spec, run.history
        values = system.assembly.at_quadrature.gather(u[rows, :: 1 + u.shape[1] // 64])
        values = values.reshape(-1, len(system.assembly.spaces), len(system.assembly.shares))
        ranges = np.c_[values.min(axis=(0, 2)), values.max(axis=(0, 2))]
        typical = dict(zip(spec.fields, ranges.mean(axis=1), strict=False))
        typical |= zip(spec.axes, np.mean(spec.domain.intervals, axis=1), strict=True)
        for field, (name, parts) in enumerate(zip(spec.fields, self._parts, strict=True)):
            low, high = ranges[field]
            given = {
                other: np.full(len(rows), typical.get(other, 0.0))
                for other in set().union(*map(names, parts))
            } | dict(zip(spec.parameters, system.mu[rows].T, strict=True))
            scans = []
            for part in parts if low < high else ():
                with suppress(TooIntricateError):  # So many peaks cannot all be passed over.
                    if not _is_singular(part, name, low, high, given):
                        scans.append(scan_lines(part, name, (low, high), given, len(rows)))
            for own, each in zip(found, zip(*scans, strict=True), strict=False):
                for value, width in Scan.join(each).thin_parts([]).tolist():
                    is_known = any(
                        level.field == field and abs(level.value - value) <= level.width < 2 * width
                        for level in (*known, *own)
                    )
                    if width < _THIN * (high - low) and not is_known:
                        own.append(Level(field, value, width))
        return [tuple(own) for own in found]


def _is_singular(
    part: Expression, name: str, low: float, high: float, given: Mapping[str, Array]
) -> bool:
    """Whether it has a pole or a root's end at the edge of the range, which undershoots reach."""
    ends = evaluate(part, {**given, name: np.array([[2 * low - high], [high]])})
    is_quotient = isinstance(part, Call) and part.function == "/"
    return bool(np.isnan(ends).any() or (is_quotient and (ends[0] * ends[1] < 0).any()))


def _overreach(levels: Sequence[Level], first: Array, second: Array, widths: float) -> Array:
    """[row, place]: how far apart two values [row, field, place] that straddle a level are."""
    found = np.zeros(first[:, 0].shape)
    for field, value, width in levels:
        one, other = first[:, field], second[:, field]
        straddles = (one < value) != (other < value)
        found = np.maximum(found, straddles * abs(one - other) / (widths * width))
    return found


def step_overreach(
    levels: Sequence[Level],
    before: Float64[ndarray, "mu field point"],
    after: Float64[ndarray, "mu field point"],
) -> Float64[ndarray, " mu"]:
    """Over 1 where a step takes some point past a level too quickly to see it."""
    return _overreach(levels, before, after, _WIDTHS_IN_A_STEP).max(axis=1)


def cell_overreach(levels: Sequence[Level], run: ElementRun) -> Float64[ndarray, "mu cell"]:
    """The same for the cells of a steady solution. In time, each point passes a level itself."""
    assembly, u = run.history.system.assembly, run.history.u[:, -1]
    values = assembly.at_quadrature.gather(u).reshape(
        len(u), len(assembly.spaces), assembly.mesh.count, -1
    )
    return _overreach(levels, values.min(axis=3), values.max(axis=3), _WIDTHS_IN_A_CELL)
