"""Finding a formula's jumps, kinks and narrow peaks by bisection with interval arithmetic."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from ...support import Array, Coordinates, Doubles, TooLargeError
from .._expression import INVERSE_LAPLACIAN, PIECEWISE, Call, Expression, evaluate, names
from .._series import Series
from ._enclosure import Encloser, Enclosure

Range = tuple[float, float]

FIRST_CELLS = 16
_MOST_CELLS = 2**15
_MOST_BOXES = 2**12
_PARTS_AT_A_SWITCH = 32
_EPSILON = float(np.finfo(float).eps)
# Two places that are nearer than this share of their size are one, but for rounding.
_SAME_PLACE = 256 * _EPSILON
_STEEP_SHARE = 1 / 16
_ANCHORS = 7


class TooIntricateError(TooLargeError):
    def __str__(self) -> str:
        return (
            "a formula has too many jumps or narrow peaks to resolve. Use fewer, or earlier times"
        )


def _none() -> Doubles:
    return np.empty((0, 2))


@dataclass(frozen=True, eq=False)
class Scan:
    """What some formulas do along one axis, for one μ."""

    edges: Coordinates = field(default_factory=lambda: np.empty(0))
    """Between these and the jumps, the formulas are smooth and hide no peak."""
    jumps: Float64[ndarray, "_jump 2"] = field(default_factory=_none)
    """[jump, before or after]: two floats a few roundings apart, around each jump or kink."""
    steep: Float64[ndarray, "_slope 2"] = field(default_factory=_none)
    """[slope, place or width]: a smooth part would cross its whole range within that width."""

    @classmethod
    def join(cls, scans: Iterable["Scan"]) -> "Scan":
        found = list({id(scan): scan for scan in scans if scan is not SMOOTH}.values())
        if len(found) < 2:
            return found[0] if found else SMOOTH
        return cls(
            np.unique(np.concatenate([scan.edges for scan in found])),
            _merged(np.concatenate([scan.jumps for scan in found])),
            np.concatenate([scan.steep for scan in found]),
        )

    @cached_property
    def breaks(self) -> Coordinates:
        """The edges, and both sides of each jump."""
        return np.union1d(self.edges, self.jumps)

    def thin_parts(self, ends: Iterable[float]) -> Float64[ndarray, "part 2"]:
        """[part, place or width]: the steep parts, and the gaps between jumps and `ends`."""
        if not len(self.jumps):
            return self.steep
        places = np.sort(np.concatenate([self.jumps[:, 0], list(ends)]))
        gaps, size = np.diff(places), np.maximum(abs(places[1:]), _EPSILON * np.ptp(places) * 16)
        return np.concatenate([self.steep, np.c_[places[:-1], gaps][gaps > _SAME_PLACE * size]])


SMOOTH = Scan()


def _merged(brackets: Float64[ndarray, "_jump 2"]) -> Doubles:
    """Sorted, with those that touch made one."""
    if not len(brackets):
        return brackets
    low, high = brackets[brackets[:, 0].argsort()].T
    first = np.flatnonzero(np.r_[True, low[1:] > np.maximum.accumulate(high)[:-1]])
    return np.c_[low[first], np.maximum.reduceat(high, first)]


def nonlinear_parts(formula: Expression, variables: set[str]) -> Iterator[Expression]:
    """The largest calls that are not polynomial in `variables`. Nothing else can be narrow.

    Each is scanned alone, so that neither a small factor nor a zero one hides it.
    """
    if not isinstance(formula, Call) or names(formula).isdisjoint(variables):
        return
    if formula.function == "/":
        top, bottom = formula.arguments
        yield from nonlinear_parts(top, variables)
        if not names(bottom).isdisjoint(variables):
            yield Call("/", (1.0, bottom))
    elif formula.function in ("+", "-", "*", INVERSE_LAPLACIAN) or formula.function[0] == PIECEWISE:
        for argument in formula.arguments:
            yield from nonlinear_parts(argument, variables)
    else:
        yield formula


def scan_lines(
    formula: Expression,
    axis: str,
    ends: Range,
    values: Mapping[str, Float64[ndarray, " line"]],
    lines: int,
) -> list[Scan]:
    """Scan along `axis` on each of so many lines, on which other names have `values` [line]."""
    bounds = np.linspace(*ends, FIRST_CELLS + 1)
    line = np.arange(lines).repeat(FIRST_CELLS)
    low, high = np.tile(bounds[:-1], lines), np.tile(bounds[1:], lines)
    encloser, edges, jumps = Encloser(lines), [np.empty((0, 2))], [np.empty((0, 3))]
    finest = _EPSILON**1.5 * (ends[1] - ends[0])
    while len(line):
        if np.bincount(line).max() > _MOST_CELLS * 2:
            raise TooIntricateError
        given = {name: Enclosure(value[line], value[line]) for name, value in values.items()}
        found = encloser.enclose(formula, given | {axis: Enclosure(low, high)}, line)
        is_coarse = np.broadcast_to(found.is_coarse, line.shape)
        rounding = np.maximum(4 * _EPSILON * np.maximum(-low, high), finest)
        is_open, is_tiny = is_coarse | found.may_switch, high - low <= rounding
        jumps.append(np.c_[line, low - rounding, high + rounding][is_open & is_tiny])
        for place in (low, (low + high) / 2, high):
            edges.append(np.c_[line, place][is_coarse & ~is_tiny])

        counts = np.where(is_coarse, 2, _PARTS_AT_A_SWITCH)
        counts = np.minimum(counts, np.ceil(2 * (high - low) / rounding).astype(int))
        parent = np.arange(len(line)).repeat(counts := counts * (is_open & ~is_tiny))
        index = np.arange(len(parent)) - (counts.cumsum() - counts)[parent]
        start, step, is_last = (
            low[parent],
            (high - low)[parent] / counts[parent],
            counts[parent] - 1,
        )
        low = start + index * step
        high, line = (
            np.where(index == is_last, high[parent], start + (index + 1) * step),
            line[parent],
        )

    all_edges, all_jumps = np.concatenate(edges), np.concatenate(jumps)
    scans = [SMOOTH] * lines
    for row in np.union1d(all_edges[:, 0], all_jumps[:, 0]).astype(int):
        own = np.unique(all_edges[all_edges[:, 0] == row, 1])
        if len(own) > _MOST_CELLS:
            raise TooIntricateError
        fixed = {name: value[row : row + 1] for name, value in values.items()}
        steep = _steep_parts(formula, axis, np.union1d(own, bounds), fixed) if len(own) else _none()
        scans[row] = Scan(own, _merged(all_jumps[all_jumps[:, 0] == row, 1:]).clip(*ends), steep)
    return scans


def scan_of(series: Series) -> Scan:
    """A series needs no search: it jumps or bends at its samples, and nowhere else."""
    t, rise = series.t, np.diff(series.value)
    if series.is_held:
        jumps = t[1:][(rise != 0) & (t[1:] > 0)]
        return Scan(jumps=np.outer(jumps, [1 - 8 * _EPSILON, 1 + 8 * _EPSILON]))
    whole, lengths = np.ptp(series.value), np.diff(t)
    bends = t[np.diff(rise / lengths, prepend=0.0, append=0.0) != 0]
    is_steep = abs(rise) > _STEEP_SHARE * whole
    widths = lengths[is_steep] * whole / abs(rise[is_steep])
    return Scan(bends[bends > 0], steep=np.c_[t[:-1][is_steep].clip(min=0), widths])


def _steep_parts(formula: Expression, axis: str, x: Doubles, fixed: Mapping[str, Array]) -> Doubles:
    """Of the formula and of every call within it, since each may be scaled up or down."""
    if not isinstance(formula, Call) or axis not in names(formula):
        return _none()
    found = [_steep_parts(argument, axis, x, fixed) for argument in formula.arguments]
    if formula.function not in ("+", "-", "*", "sign"):
        values = evaluate(formula, {**fixed, axis: x, INVERSE_LAPLACIAN: lambda v: v})
        x, values = x[np.isfinite(values)], values[np.isfinite(values)]
        whole, rise = np.ptp(values) if len(x) else 0.0, abs(np.diff(values))
        is_steep = rise > _STEEP_SHARE * whole
        widths = np.diff(x)[is_steep] * whole / rise[is_steep]
        # What is steep down to the last bit is a singular point, which refinement does see.
        if len(widths) and widths.min() > 16 * _SAME_PLACE * abs(x).max():
            found.append(np.c_[x[:-1][is_steep], widths])
    return np.concatenate(found)


def find_anchors(
    formula: Expression, box: Mapping[str, Range], values: Mapping[str, Doubles]
) -> Float64[ndarray, "point variable"]:
    """A few points [point, variable] on the finest detail of a formula of several variables.

    Lines through them cross a spot that lines at fixed places would miss. There are none if the
    formula is smooth on `FIRST_CELLS` cells along each side of the box.
    """
    origin, whole = np.array([(low, high - low) for low, high in box.values()]).T
    corners = np.array(list(product((0, 1), repeat=len(box))))
    size, encloser = whole / FIRST_CELLS, Encloser(1)
    low = origin + size * np.indices([FIRST_CELLS] * len(box)).reshape(len(box), -1).T
    given = {name: Enclosure(value[0], value[0]) for name, value in values.items()}
    centres = np.empty((0, len(box)))
    while len(low) and len(centres) < _MOST_BOXES and size[0] > _SAME_PLACE * whole[0]:
        cells = {name: Enclosure(low[:, i], low[:, i] + size[i]) for i, name in enumerate(box)}
        found = encloser.enclose(formula, given | cells, np.zeros(len(low), int))
        low = low[np.broadcast_to(found.is_coarse | found.may_switch, len(low))]
        size = size / 2
        if len(low):
            centres = low + size
        low = (low[:, None] + size * corners).reshape(-1, len(box))
    return np.random.default_rng(0).permutation(centres)[:_ANCHORS]
