"""Deciding what to refine next: which cells to halve, and how much to shorten the steps."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float64, Int
from numpy import ndarray

from ...spaces import SimplexMesh
from ...support import Array
from ._comparison import Judged
from ._indicators import Indicators
from ._solution import Accuracy, ElementRun

_AIM = 0.3  # For an indicator, as a share of what is allowed.
# With diffusion, the estimate comes to about ten times the largest indicator, and a few more cells
# cost less than one more pass. These are for the indicators alone, and for the cells that are read.
_DAMPED_AIM, _READ_AIM = 0.08, 0.2
_HARMLESS_GROWTH = 8.0  # In powers of e.
_NEGLIGIBLE = 1e-4  # An indicator below this cannot be what fails.
_MOST_FALL = 30.0  # What one pass tries to bring an error down by.


class Refinements(NamedTuple):
    halvings: Int[ndarray, "mu cell"]
    tightening: Float64[ndarray, " mu"]
    """Of the accuracy in time."""


def _halvings(indicator: Float64[ndarray, "mu cell"], aim: Array) -> Int[ndarray, "mu cell"]:
    """How often to halve each cell, to bring its indicator down to the aim."""
    ratio = (indicator.T / (aim + 1e-300)).T
    return (ratio > 1).astype(int) + (ratio > 40) + (ratio > 4000)


def _largest(indicator: Float64[ndarray, "mu cell"], fall: Array) -> Int[ndarray, "mu cell"]:
    """The same, to bring its largest value down by a factor."""
    return _halvings(indicator, np.maximum(indicator.max(axis=1) / fall, _NEGLIGIBLE))


def by_indicators(found: Indicators, *, is_damped: bool) -> Refinements:
    """For μ whose indicators alone show the mesh to be too coarse."""
    halvings = _halvings(found.lasting, _DAMPED_AIM if is_damped else _AIM)
    if not is_damped:
        halvings = np.maximum(halvings, _largest(found.steady, 8))
    return Refinements(halvings, np.ones(len(halvings)))


def after_failure(found: Indicators) -> Int[ndarray, "mu cell"]:
    """For a run that broke down, which it may have done only for want of cells."""
    return np.maximum(found.lasting > 1, _largest(found.pointwise, 8))


def by_comparison(
    found: Indicators,
    judged: Sequence[Judged],
    excess: Float64[ndarray, " mu"],
    last_excess: float,
    *,
    is_damped: bool,
) -> Refinements:
    """For μ whose errors are `excess` times what is allowed, and were `last_excess` before."""
    read = np.max([own.cell_excess for own in judged], axis=0)
    fall = np.fmin(1.5 * np.where(np.isfinite(excess), excess, 4), _MOST_FALL)
    halvings = _halvings(read, _READ_AIM if is_damped else 0.5)
    if not is_damped:
        # The coarsest cell on a front's path sets its error, wherever that shows.
        halvings = np.maximum(halvings, _largest(found.steady, fall.clip(min=8)))
        return Refinements(halvings, fall.clip(max=3))
    # An error that no cell's own indicator explains comes from the steps, or builds up on the way.
    is_explained = np.maximum(found.lasting, read).max(axis=1) > excess.clip(max=10) / 3
    is_stuck = excess > last_excess / 2
    builds_up = ~is_explained & (is_stuck | (found.steady.max(axis=1) > excess / 4))
    by_rms = np.max([own.rms_excess for own in judged], axis=0)
    is_local = builds_up | (is_explained & (np.linalg.norm(by_rms, axis=1) > 1))
    halvings = np.maximum(halvings, _halvings(found.lasting, _AIM))
    for indicator, counts in (
        (found.lasting, is_local),
        (by_rms, is_local),
        (found.steady, builds_up),
        (read, builds_up),
    ):
        halvings = np.maximum(halvings, counts[:, None] * _largest(indicator, fall.clip(min=3)))
    is_idle = is_explained & ~halvings.any(axis=1)
    halvings = np.maximum(halvings, is_idle[:, None] * _largest(np.maximum(found.lasting, read), 2))
    # At first the cells' errors may hide those of the steps, which would then take another pass.
    tightening = 1.0 + (is_stuck | np.isinf(last_excess))
    return Refinements(halvings, np.where(is_explained, tightening, (2 * fall).clip(max=12)))


def where_start_is_rough(
    run: ElementRun, degree: int, accuracy: Accuracy
) -> Int[ndarray, "mu cell"]:
    """For one field. Quadrature misses some of a narrow peak's total, and that error stays."""
    assembly, copies = run.history.system.assembly, accuracy.copies
    values = assembly.at_quadrature.gather(run.history.u[::copies, 0])
    shape = (len(values), assembly.mesh.count, -1)
    missed = abs(values.reshape(shape) @ assembly.element.beyond(degree))
    shares = (missed * assembly.shares.reshape(shape[1:])).sum(axis=2)
    allowed = accuracy.rms[::copies] * (abs(values) @ assembly.shares)
    return (shares > allowed[:, None]).astype(int)


def to_hold(
    thinnest: float, found: Callable[[], Indicators], mesh: SimplexMesh, degree: int
) -> Int[ndarray, "_mu cell"]:
    """For cells that a thin part crosses unresolved. It would fade from both solutions alike."""
    too_wide = 2 * mesh.sizes / (degree * thinnest)
    if too_wide.max() <= 1:
        return np.zeros((1, mesh.count), int)
    return (found().pointwise > 1) * np.ceil(np.log2(too_wide.clip(1, 16))).astype(int)


def error_growth(
    scales: Float64[ndarray, "4 mu field cell"], until: float
) -> Float64[ndarray, "mu field cell"]:
    """How fast the start is unstable, as ahead of Fisher's front, or 0 if that is harmless."""
    mass, _, decay, _ = scales
    return np.where((-decay * until > _HARMLESS_GROWTH * mass) & (mass > 0), -decay / mass, 0.0)


def where_errors_grow(
    growth: Float64[ndarray, "mu field cell"],
    diffusivity: Float64[ndarray, "mu field cell"],
    mesh: SimplexMesh,
) -> Int[ndarray, "mu cell"]:
    """An error there is too small to show in any indicator, and yet grows to be the solution."""
    too_wide = np.where(diffusivity > 0, mesh.sizes * np.sqrt(growth / diffusivity), 1.0)
    return np.ceil(np.log2(too_wide.max(axis=1).clip(1, 8))).astype(int)


def at_least_one(halvings: Int[ndarray, "mu cell"], found: Indicators) -> Int[ndarray, "mu cell"]:
    """For each μ that has no cell to halve, those with the largest indicators."""
    is_large = found.pointwise >= found.pointwise.max(axis=1, keepdims=True) / 4
    return np.where(halvings.any(axis=1, keepdims=True), halvings, is_large)
