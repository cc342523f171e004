"""Saying why a μ has no answer: what failed, where and when, and what to change."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float64, Int
from numpy import ndarray

from ...problem import Spec, WeakForm, calls, missing_conditions, names
from ...spaces import WeakTerms
from ...support import MuBatch
from ._comparison import Judged, Request
from ._first_mesh import LocalScales, TooThinError
from ._indicators import Indicators
from ._readers import FormulaReader
from ._solution import ElementRun, State

_BLOWN_UP = 30.0  # Times the span that a field had for most of the run.
_SUDDEN = 0.1  # Of the change in the last tenth of the run: what comes in its last millionth.
_UNDERSHOOT = 4.0  # Times what the higher half of a cell's polynomials hold.
_CLEARLY_NEGATIVE = 0.1  # Of a guard's largest size.


def describe_place(spec: Spec, x: Float64[ndarray, " axis"], t: float) -> str:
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
    for row, field, point in zip(*(own.tolist() for own in is_backward.nonzero()), strict=True):
        found[row] = (
            f"backward diffusion: the diffusivity of {spec.fields[field]} is negative "
            f"{describe_place(spec, x[point], 0.0)}. Check the signs"
        )
    return found


def broken_guards(
    run: ElementRun, guards: Sequence[tuple[FormulaReader, str]], copies: int
) -> dict[int, str]:
    """For each μ whose solution makes a `Guard` clearly negative, the cause."""
    if not guards:
        return {}
    system, found = run.history.system, {}
    points, steps = (
        system.assembly.points[None],
        slice(None, None, -1 - run.history.t.shape[1] // 64),
    )
    state = State(system, *(part[:, steps] for part in run.history[1:]))
    beyond = system.assembly.element.beyond(system.assembly.element.degree // 2)
    for reader, cause in guards:
        values = reader(state, points)[::copies].reshape(-1, len(beyond))
        # An undershoot in a cell that is not yet resolved says nothing of the solution.
        slack = _UNDERSHOOT * abs(values @ beyond).max(axis=1, keepdims=True)
        values = np.where(values < 0, np.minimum(values + slack, 0), values)
        values = values.reshape(len(state.t) // copies, -1)
        for row in np.flatnonzero(
            values.min(axis=1) < -_CLEARLY_NEGATIVE * abs(values).max(axis=1)
        ):
            by_step = values[row].reshape(-1, len(points.x))  # The last step comes first.
            step = np.flatnonzero(by_step.min(axis=1) < values[row].min() / 100)[-1]
            point = by_step[step].argmin()
            where = describe_place(system.spec, points.x[point], state.t[row * copies, step])
            found[int(row)] = f"{cause} {where}. Check the signs, or keep it positive with max"
    return found


def _why_not_steady(terms: WeakTerms) -> str:
    if terms.is_linear:
        return (
            "it has no unique steady state: no condition or reaction fixes the level, or a source "
            "is at resonance. Give a value at one end, or a flux that depends on the field"
        )
    return (
        "no steady state was found. There may be none, as in a runaway. If one exists, give a "
        f"first guess under [initial]{likely_cause(terms.weak)}"
    )


def likely_cause(weak: WeakForm) -> str:
    """A sentence to append, if the equations are of a kind that is known to fail."""
    if any(
        part.function == "sign" and not names(part).isdisjoint(weak.derivatives)
        for equation in weak.equations
        for part in calls(equation.source)
    ):
        return ". A formula switches with the solution; smooth its step, as with tanh"
    if weak.may_shock:
        return ". The speed depends on the solution, so a shock can form; add some diffusion"
    return ""


def _why_it_ended(run: ElementRun, row: int) -> str:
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
    for term, part in zip(assembly.terms.terms, assembly.term_parts, strict=True):
        if not (is_finite := np.isfinite(integrands[0, 0, part])).all():
            side, name = term.test.side, assembly.terms.weak.unknowns[term.test.unknown]
            what = f"the equation of {name}" if side is None else f"a condition of {name}"
            where = describe_place(spec, assembly.points[side].x[is_finite.argmin()], t[row, -1])
            return f"{what} is not finite {where}. Check its divisions, roots and logarithms"
    if spec.is_steady:
        return _why_not_steady(assembly.terms)
    earlier = values[t[row] <= 0.9 * t[row, -1]]
    growth = abs(values[-1] - values[0]).max(axis=1) / (
        np.ptp(earlier, axis=(0, 2)) + abs(values[0]).max(axis=1) / 10 + 1e-300
    )
    field = growth.argmax()
    moved = abs(values[-1, field] - earlier[-1, field])
    name, where = spec.fields[field], describe_place(spec, x[moved.argmax()], t[row, -1])
    reached = values[-1, field, moved.argmax()]
    # In a thermal runaway the value grows only as a logarithm, but its rate has no bound.
    before = max(t[row].searchsorted(t[row, -1] * (1 - 1e-6)) - 1, 0)
    is_sudden = abs(values[-1, field] - values[before, field]).max() > _SUDDEN * moved.max() > 0
    hint = likely_cause(assembly.terms.weak)
    if not hint and (growth[field] > _BLOWN_UP or is_sudden):
        return (
            f"the solution blows up by t = {t[row, -1]:.3g}: {name} reaches {reached:.2g} {where}, "
            "ever faster. Check the signs and the parameters, or ask for earlier times"
        )
    hint = hint or ". A formula is singular there, or switches back and forth; smooth it"
    return f"the steps shrink to nothing {where}, where {name} is {reached:.4g}{hint}"


@dataclass
class Diagnosis:
    """What one pass found of its μ. A message is made only if it is needed."""

    run: ElementRun
    indicators: Callable[[], Indicators]
    """They are found only once, and not at all for a run that needs none."""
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

    @cached_property
    def is_sound(self) -> Bool[ndarray, " mu"]:
        """Whether a comparison with the checking solution can tell its error."""
        return ~self.is_broken & ~self.too_wide.any(axis=1)

    def cause(self, request: Request, row: int, limit: str) -> str:
        """Why a μ has no answer, now that a `limit` is reached. `request` is the first one."""
        system, found = self.run.history.system, self.indicators()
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
            # An error can spread from a cell that is not resolved, and then that cell is to blame.
            by_cell = np.fmax(own.cell_excess[row], own.rms_excess[row])
            if found.pointwise[row].max() > 1 and system.assembly.terms.weak.is_parabolic:
                cell = found.pointwise[row].argmax()
                t = found.times[row, cell]
            elif by_cell.any():
                cell = by_cell.argmax()
                t = request.where.t.flat[own.errors.excess(request.goal)[row].argmax()]
            if math.isfinite(error := own.errors.relative_error[row].max()):
                reached = f" It keeps a tolerance of {2 * error:.2g} so far."
        where = describe_place(spec, mesh.centres[cell], t)
        return (
            f"{request.output.name(spec)} is too sharp {where}: {limit} on {mesh.count:,} cells."
            f"{reached} Try a larger tolerance, other times, a point further from a jump, or some "
            f"diffusion{likely_cause(system.assembly.terms.weak)}"
        )
