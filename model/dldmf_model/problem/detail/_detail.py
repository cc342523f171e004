"""A problem's fine detail: where its start, sources, coefficients and pulses jump or are narrow.

The solver's grids and steps are fitted to this, and it answers only once it resolves all of it.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ...support import Doubles, MuBatch, chunks
from .._calculus import is_derivative
from .._driven import signals_in
from .._expression import (
    MAX_LENGTH,
    Call,
    Expression,
    call,
    is_local,
    names,
    show,
    substitute,
    total,
)
from .._profile import Sampled
from .._spec import Spec
from ._scan import (
    FIRST_CELLS,
    SMOOTH,
    Range,
    Scan,
    find_anchors,
    nonlinear_parts,
    scan_lines,
    scan_of,
)

# Stands in for a field within a formula that is scanned. Any ordinary number would do.
_TYPICAL_FIELD = 0.618
_LINES_AT_ONCE = 32


@dataclass(frozen=True, eq=False)
class Detail:
    """What a group of formulas does for one μ. The mappings have an entry for each variable."""

    scans: Mapping[str, Scan]
    """Of the parts that hold one variable, and so stay in place."""
    oblique_widths: Mapping[str, float]
    """The least width of the parts that hold several: spots, rings and moving sources."""
    has_oblique_jumps: bool


@dataclass(frozen=True, eq=False)
class SpecDetail:
    start: Detail
    equation: Detail
    boundary: Detail

    @property
    def in_time(self) -> Scan:
        return Scan.join([self.equation.scans["t"], self.boundary.scans["t"]])


class DetailFinder:
    """Finds the detail of some formulas in `variables`. Rows that share it share an object."""

    def __init__(
        self, spec: Spec, formulas: Iterable[Expression], variables: Sequence[str]
    ) -> None:
        self._spec, self._variables, known = spec, variables, _fieldless_derived(spec)
        whole = (_undifferentiated(substitute(formula, known)) for formula in formulas)
        pieces = (p for f in whole for p in nonlinear_parts(f, set(variables)))
        variants = (variant for part in pieces for variant in spec.pieces.variants(part))
        parts = dict.fromkeys(p for f in variants for p in nonlinear_parts(f, set(variables)))
        self._parts = {part: [v for v in variables if v in names(part)] for part in parts}
        used = set().union(*map(names, parts))
        self._of_signals = Scan.join(scan_of(own.series) for own in signals_in(*parts))
        self._columns = [i for i, name in enumerate(spec.parameters) if name in used]
        self._fields = used - {*variables, *spec.parameters}
        self._for_any_mu = lru_cache(4)(lambda end: self._find(np.empty((1, 0)), end)[0])

    def find(self, mu: MuBatch, end: float = 0.0) -> list[Detail]:
        """For each μ, over the domain and from time 0 to `end`."""
        # Rounded up, so that most requests find the scan of an earlier one.
        horizon = self._spec.horizon or 1.0
        end = max(end, horizon * 2.0 ** math.ceil(math.log2(min(max(end / horizon, 1), 1e100))))
        if not self._columns:
            return [self._for_any_mu(end)] * len(mu)
        distinct, index = np.unique(mu[:, self._columns], axis=0, return_inverse=True)
        parts = chunks(len(distinct), _LINES_AT_ONCE)
        found = [detail for part in parts for detail in self._find(distinct[part], end)]
        return [found[i] for i in index.ravel()]

    def _find(self, mu: MuBatch, end: float) -> list[Detail]:
        spec, parameters = self._spec, list(self._spec.parameters)
        box = dict(zip(spec.axes, spec.domain.intervals, strict=True)) | {"t": (0.0, end)}
        values = {parameters[column]: mu[:, i] for i, column in enumerate(self._columns)}
        values |= dict.fromkeys(self._fields, np.full(len(mu), _TYPICAL_FIELD))
        scans: dict[str, list[list[Scan]]] = {name: [] for name in self._variables}
        scans.get("t", []).append([self._of_signals] * len(mu))
        found = []
        with np.errstate(all="ignore"):
            for part, (axis, *others) in self._parts.items():
                if not others:
                    scans[axis].append(scan_lines(part, axis, box[axis], values, len(mu)))
            for row in range(len(mu)):
                joined = {name: Scan.join(s[row] for s in each) for name, each in scans.items()}
                own = {name: value[row : row + 1] for name, value in values.items()}
                found.append(Detail(joined, *self._oblique(box, own, joined)))
        return found

    def _oblique(
        self, box: Mapping[str, Range], values: Mapping[str, Doubles], fixed: Mapping[str, Scan]
    ) -> tuple[dict[str, float], bool]:
        """Scan all such parts together, on lines through the finest detail of each."""
        parts = {part: held for part, held in self._parts.items() if len(held) > 1}
        widths, has_jumps = dict.fromkeys(self._variables, math.inf), False
        for part, held in parts.items():
            anchors = find_anchors(part, {name: box[name] for name in held}, values)
            if "t" in held:
                widths["t"] = min(widths["t"], 4 * box["t"][1] / FIRST_CELLS)
            if not (count := len(anchors)):
                continue
            through = {name: np.full(count, np.mean(ends)) for name, ends in box.items()}
            through |= {name: value.repeat(count) for name, value in values.items()}
            through |= dict(zip(held, anchors.T, strict=True))
            for axis in held:
                lines = [
                    scan_lines(other, axis, box[axis], through, count)
                    for other in parts
                    if axis in parts[other]
                ]
                has_jumps |= any(len(scan.jumps) for scans in lines for scan in scans)
                beside = Scan(jumps=fixed[axis].jumps) if fixed[axis] is not SMOOTH else SMOOTH
                thinnest = [
                    Scan.join([beside, *scans]).thin_parts(box[axis])[:, 1].min(initial=math.inf)
                    for scans in zip(*lines, strict=True)
                ]
                # A line that grazes a spot finds it thinner than it is.
                widths[axis] = min(widths[axis], float(np.median(thinnest)))
        return widths, has_jumps


class SpecDetailFinder:
    def __init__(self, spec: Spec) -> None:
        signals = signals_in(*spec.balances, *spec.boundary_formulas)
        self.samples = sum(len(own.series.t) for own in signals)
        """How many the signals have. Each takes a solver a few steps."""
        starts = [start for start in spec.initial if not isinstance(start, Sampled)]
        self.start = DetailFinder(spec, starts, spec.axes)
        self._equation = DetailFinder(
            spec, (*spec.balances, *spec.derived.values()), (*spec.axes, "t")
        )
        self._boundary = DetailFinder(spec, spec.boundary_formulas, ("t",))

    def find(self, mu: MuBatch, end: float) -> list[SpecDetail]:
        """For each μ. Rows with the same detail share one object."""
        groups = (finder.find(mu, end) for finder in (self.start, self._equation, self._boundary))
        rows = list(zip(*groups, strict=True))
        shared = {row: SpecDetail(*row) for row in dict.fromkeys(rows)}
        return [shared[row] for row in rows]


def _fieldless_derived(spec: Spec) -> dict[str, Expression]:
    """Those that only name a formula of position and time, written out."""
    known: dict[str, Expression] = {}
    for name, formula in spec.derived.items():
        whole = substitute(formula, known)
        is_plain = names(whole).isdisjoint(spec.derivatives) and is_local(whole)
        if is_plain and len(show(whole)) <= MAX_LENGTH:
            known[name] = whole
    return known


def _undifferentiated(formula: Expression) -> Expression:
    """A derivative has its jumps and peaks where what it differentiates does."""
    if not isinstance(formula, Call):
        return formula
    arguments = [_undifferentiated(part) for part in formula.arguments]
    return total(arguments) if is_derivative(formula) else call(formula.function, *arguments)
