"""Saying why a μ has no answer: what failed, where and when, and what to change."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float64, Int
from numpy import ndarray

from ...problem import Spec, WeakForm, missing_conditions
from ...support import MuBatch
from ._comparison import Judged, Request
from ._first_mesh import LocalScales, TooThinError
from ._indicators import Indicators
from ._readers import FormulaReader
from ._solution import Run, State

_BLOWN_UP = 30.0  # Times the span that a field had for most of the run.
_CLEARLY_NEGATIVE = 0.1  # Of a guard's largest size.


def _where(spec: Spec, x: Float64[ndarray, " axis"], t: float) -> str:
    place = ", ".join(f"{axis} = {value:.4g}" for axis, value in zip(spec.axes, x, strict=True))
    return f"near {place}" if spec.is_steady else f"near {place} at t = {t:.4g}"


def refused_at_start(
    weak: WeakForm,
    scales: LocalScales,
    mu: MuBatch,
    x: Float64[ndarray, "point axis"],
    until: float,
) -> dict[int, str]:
    """For each μ that the formulas alone show to be ill-posed at the points x, the cause."""
    spec, (mass, diffusivity, *_) = weak.spec, scales.at(mu, x)
    found = {row: cause for row, (_, cause) in missing_conditions(weak, mu, until).items()}
    is_backward = np.sign(mass) * diffusivity < -1e-6 * abs(diffusivity).max(axis=2, keepdims=True)
    for row, field, point in np.argwhere(is_backward).tolist():
        found[row] = (
            f"backward diffusion: the diffusivity of {spec.fields[field]} is negative "
            f"{_where(spec, x[point], 0.0)}. Check the signs"
        )
    return found


def broken_guards(
    run: Run, guards: Sequence[tuple[FormulaReader, str]], copies: int
) -> dict[int, str]:
    """For each μ whose solution makes a `Guard` clearly negative, the cause."""
    system, found = run.history.system, {}
    points, steps = (
        system.assembly.points[None],
        slice(None, None, -1 - run.history.t.shape[1] // 64),
    )
    state = State(system, *(part[:, steps] for part in run.history[1:]))
    for reader, cause in guards:
        values = reader(state, points)[::copies].reshape(len(state.t) // copies, -1)
        for row in np.flatnonzero(
            values.min(axis=1) < -_CLEARLY_NEGATIVE * abs(values).max(axis=1)
        ):
            step, point = divmod(values[row].argmin(), len(points.x))
            where = _where(system.spec, points.x[point], state.t[row * copies, step])
            found[int(row)] = f"{cause} {where}. Check the equation, or keep it positive with max"
    return found


def _why_it_ended(run: Run, row: int) -> str:
    """For a row of the run that could not be continued."""
    system, u, _, t = run.history
    spec, assembly = system.spec, system.assembly
    x = assembly.points[None].x
    values = assembly.at_quadrature.gather(u[row]).reshape(t.shape[1], -1, len(x))[
        :, : len(spec.fields)
    ]
    alone = system.take(np.array([row]))
    integrands = alone.integrands(
        u[[row], -1:], np.zeros_like(u[[row], -1:]), t[[row], -1:] * (1 + 1e-6)
    )
    parts = assembly.parts(term.test for term in assembly.terms.terms)
    for term, part in zip(assembly.terms.terms, parts, strict=True):
        if not (is_finite := np.isfinite(integrands[0, 0, part])).all():
            side, name = term.test.side, assembly.terms.weak.unknowns[term.test.unknown]
            what = f"the equation of {name}" if side is None else f"a condition of {name}"
            where = _where(spec, assembly.points[side].x[is_finite.argmin()], t[row, -1])
            return f"{what} is not finite {where}. Check its divisions, roots and logarithms"
    if spec.is_steady:
        return (
            "no steady state was found. If one exists, give a first guess under [initial]; a "
            "problem in which no condition or reaction fixes the level has none of its own"
        )
    earlier = values[t[row] <= 0.9 * t[row, -1]]
    growth = abs(values[-1] - values[0]).max(axis=1) / (
        np.ptp(earlier, axis=(0, 2)) + abs(values[0]).max(axis=1) / 10 + 1e-300
    )
    field = growth.argmax()
    moved = abs(values[-1, field] - earlier[-1, field])
    name, where = spec.fields[field], _where(spec, x[moved.argmax()], t[row, -1])
    reached = values[-1, field, moved.argmax()]
    if growth[field] > _BLOWN_UP:
        return (
            f"the solution blows up by t = {t[row, -1]:.3g}: {name} reaches "
            f"{reached:.2g} {where}. Check the signs and the parameters, "
            "or ask for earlier times"
        )
    return (
        f"the steps shrink to nothing {where}, where {name} is {reached:.4g}. "
        "A formula is singular there or switches back and forth; smooth it, as with tanh"
    )


@dataclass
class Diagnosis:
    """What one pass found of its μ. A message is made only if it is needed."""

    run: Run
    indicators: Indicators
    guards: Mapping[int, str]
    """As `broken_guards` gives them."""
    too_wide: Int[ndarray, "mu cell"]
    """Positive where a cell is too wide for a thin part that crosses it."""
    thinnest: float
    judged: Sequence[tuple[Request, Judged]] = ()

    @cached_property
    def has_ended(self) -> Bool[ndarray, " mu"]:
        """Whether the run could not be continued to the last output."""
        return np.isfinite(self.run.failed_at).reshape(len(self.too_wide), -1).any(axis=1)

    @cached_property
    def is_broken(self) -> Bool[ndarray, " mu"]:
        found = self.has_ended.copy()
        found[list(self.guards)] = True
        return found

    def cause(self, request: Request, row: int, limit: str) -> str:
        """Why a μ has no answer, now that a `limit` is reached. `request` is the first one."""
        system, found = self.run.history.system, self.indicators
        spec, mesh = system.spec, system.assembly.mesh
        if row in self.guards:
            return self.guards[row]
        if self.has_ended[row]:
            return _why_it_ended(self.run, row * len(system.mu) // len(self.too_wide))
        if (is_wide := self.too_wide[row] > 0).any():
            place = mesh.centres[(found.pointwise[row] * is_wide).argmax(), 0]
            what, resolved = f"a part that passes x = {place:.4g}", mesh.sizes[is_wide].max() / 2
            return str(TooThinError(what, self.thinnest, resolved))
        cell, reached = found.lasting[row].argmax(), ""
        t = found.times[row, cell]
        if self.judged:
            request, own = max(
                self.judged, key=lambda pair: pair[1].errors.excess(pair[0].goal)[row].max()
            )
            if own.cell_excess[row].max() > found.lasting[row, cell]:
                cell, t = (
                    own.cell_excess[row].argmax(),
                    request.where.t.flat[own.errors.excess(request.goal)[row].argmax()],
                )
            if math.isfinite(error := own.errors.error[row].max()):
                tolerance = 2 * own.errors.relative_error[row].max()
                reached = (
                    f" Its error is still {error:.2g}, which is a tolerance of {tolerance:.2g}."
                )
        return (
            f"{request.output.name(spec)} is too sharp {_where(spec, mesh.centres[cell], t)}: "
            f"{limit} on {mesh.count:,} cells.{reached} Try a larger tolerance, other times, a "
            "point further from a jump, or some diffusion"
        )
