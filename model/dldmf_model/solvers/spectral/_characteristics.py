"""Solving along characteristics, where an equation is no more than an ODE at each point.

Without diffusion a reaction can sharpen a front past any basis. Such rows need none.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from ...problem import (
    EvaluationPoints,
    Expression,
    Floors,
    Goal,
    Output,
    Reduction,
    Result,
    Sampled,
    Spec,
    SpecDetail,
    along_axis,
    by_name,
    differentiate,
    evaluate,
    is_local,
    names,
    plus,
    show,
    substitute,
    times,
)
from ...spaces import InitialCondition, StartReductions
from ...support import Array, Doubles, MuBatch
from .._budget import Budget

_FIRST_STEPS = 4
_SIDE_AT_ONCE = 1024
_VALUES_AT_ONCE = 2**14
_MOST_PEAKS = 64
_FIRST_PANELS = 32
_SIMPSON, _FINER_SIMPSON = np.array([1, 0, 4, 0, 1]) / 6, np.array([1, 4, 2, 4, 1]) / 12


def transport_speeds(spec: Spec, mu: MuBatch) -> Float64[ndarray, " mu"]:
    """For each μ, the speed at which the field moves; NaN if anything else couples its points."""
    speeds = np.full(len(mu), np.nan)
    if spec.axes != ("x",) or not spec.domain.is_periodic:
        return speeds
    if len(spec.outputs) > 1 or isinstance(spec.initial[0], Sampled):
        return speeds
    (equation,), values = spec.equations, dict(zip(spec.parameters, mu.T, strict=True))
    if equation.rest_names <= {*spec.fields, *values, "t"} and is_local(equation.rest):
        speeds[:] = -evaluate(equation.linear.get((1,), 0.0), values)
        for (order,), factor in equation.linear.items():
            speeds[(order > 1) & (evaluate(factor, values) + np.zeros(len(mu)) != 0)] = np.nan
    return speeds


def can_follow(spec: Spec, outputs: Sequence[Output]) -> bool:
    """Exact derivatives leave out the spike at a jump, which a reduction or a later time feels."""
    if all(output.along is None for output in outputs):
        return True
    return outputs[0].reduction is None and "sign(" not in show(spec.rates[0])


class Characteristics:
    """The ODEs along one μ's characteristics: for u, its slopes and its sensitivities.

    Every point is stepped to its own time by the classical Runge–Kutta method, with twice the
    steps until two results agree.
    """

    def __init__(
        self,
        initial: InitialCondition,
        floors: Floors,
        mu: Float64[ndarray, " parameter"],
        detail: SpecDetail,
        outputs: Sequence[Output],
        goals: Sequence[Goal],
        budget: Budget,
    ) -> None:
        self._spec = spec = floors.spec
        self._initial, self._mu, self._detail = initial, mu[None], detail
        self._outputs, self._goals, self._budget = outputs, goals, budget
        self._spans = self._least = np.array([floors.span(o, self._mu) for o in outputs])
        self._speed = transport_speeds(spec, self._mu)[0]
        self._parameters = dict(zip(spec.parameters, mu, strict=True))

        (field,), (equation,), (rate,) = spec.fields, spec.equations, spec.rates
        reaction = plus(equation.rest, times(equation.linear.get((0,), 0.0), field))
        start = initial.formula(Output(0))
        assert start is not None
        self._odes: dict[str, tuple[Expression, Expression]] = {field: (start, reaction)}
        self._asked: list[Expression] = []
        for output in outputs:
            if output.along and output.along in spec.parameters:
                name, rule = output.name(spec), by_name(output.along)
                growth = times(differentiate(reaction, by_name(field)), name)
                self._odes[name] = (
                    differentiate(start, rule),
                    plus(growth, differentiate(rate, rule)),
                )
                self._asked.append(name)
            else:
                idle = {name: 0.0 for name, (_, (n,)) in spec.derivatives.items() if n > 1}
                by_variable = {None: field, "x": f"{field}_x", "t": substitute(rate, idle)}
                self._asked.append(by_variable[output.along])
        used = set().union(*map(names, (*self._asked, *(ode for _, ode in self._odes.values()))))
        highest = max(
            order for name, (_, (order,)) in spec.derivatives.items() if name in used | {field}
        )
        for order in range(1, highest + 1):
            start, reaction = (
                differentiate(f, along_axis(spec.derivatives, "x")) for f in (start, reaction)
            )
            self._odes[f"{field}_{'x' * order}"] = (start, reaction)

    def solve(self, where: EvaluationPoints, reduction: Reduction | None) -> list[Result]:
        """With a `reduction` over the domain, `where` gives only the times."""
        values = np.empty((len(self._outputs), *where.shape))
        errors = np.zeros((2, len(self._outputs), *where.t.shape))
        (left, right), precision = (
            self._spec.domain.intervals[0],
            min(goal.rms for goal in self._goals),
        )
        if reduction is not None:
            for time, t in enumerate(where.t[0]):
                values[:, 0, time], errors[:, :, 0, time] = self._reduce(reduction, t)
        elif abs(self._speed) * where.t.max() * np.finfo(float).eps > 1e-3 * precision * (
            right - left
        ):
            errors[:] = np.inf  # float64 cannot say where the characteristics began.
        else:
            times_at_once = _VALUES_AT_ONCE // min(where.points, _SIDE_AT_ONCE)
            for place, tile in where.tiles(times_at_once, _SIDE_AT_ONCE):
                t = tile.t[..., None]
                values[:, *place], found = self._follow(tile.space[0][:, None] - self._speed * t, t)
                errors[:, :, *place[:2]] = np.maximum(errors[:, :, *place[:2]], found.max(axis=-1))

        return [
            Result(span, error[None], relative[None], value[None])
            for value, span, error, relative in zip(values, self._spans, *errors, strict=True)
        ]

    def _follow(self, origin: Doubles, t: Doubles) -> tuple[Doubles, Doubles]:
        """The outputs [output, ...] at t, and their errors [absolute or relative, output, ...]."""
        origin, t = np.broadcast_arrays(origin, t)
        at = [origin.reshape(1, -1)]
        start = np.array(
            [
                self._initial.evaluate(f, self._parameters, at).ravel()
                for f, _ in self._odes.values()
            ]
        )
        fine, steps = self._march(start, t.ravel(), _FIRST_STEPS), _FIRST_STEPS
        relative_goal = np.array([[min(goal.rms, goal.pointwise)] for goal in self._goals])
        absolute_goal = np.array([[goal.absolute] for goal in self._goals])
        while True:
            steps *= 2
            coarse, fine = fine, self._march(start, t.ravel(), steps)
            error = abs(fine - coarse)
            # The RMS is not known, so each value is held to its own size, or to the span if less.
            spans = np.fmax(self._spans, np.ptp(fine, axis=1, keepdims=True))
            errors = np.array([error, error / np.fmax(np.minimum(abs(fine), spans), self._least)])
            is_met = (errors[0] <= absolute_goal) & (errors[1] <= relative_goal)
            if is_met.all() or not np.isfinite(start).all():
                self._spans = spans
                return fine.reshape(-1, *t.shape), errors.reshape(2, -1, *t.shape)

    def _march(
        self, state: Float64[ndarray, "ode point"], t: Float64[ndarray, " point"], steps: int
    ) -> Float64[ndarray, "output point"]:
        def named(state: Doubles, now: Doubles) -> dict[str, Array]:
            return self._parameters | dict(zip(self._odes, state, strict=True)) | {"t": now}

        def rate(state: Doubles, now: Doubles) -> Doubles:
            values, found = named(state, now), np.empty_like(state)
            for row, (_, ode) in zip(found, self._odes.values(), strict=True):
                row[:] = evaluate(ode, values)
            return found

        stops = self._detail.in_time.breaks
        for begin, end in pairwise([0.0, *stops[(stops > 0) & (stops < t.max())], t.max()]):
            first = np.minimum(t, begin)
            h = (np.minimum(t, end) - first) / steps
            for index in range(steps):
                self._budget.spend(state.size // 8)  # A step here takes no transforms.
                k1 = rate(state, first + index * h)
                k2 = rate(state + h / 2 * k1, first + (index + 0.5) * h)
                k3 = rate(state + h / 2 * k2, first + (index + 0.5) * h)
                k4 = rate(state + h * k3, first + (index + 1) * h)
                state = state + h / 6 * (k1 + 2 * (k2 + k3) + k4)
        return np.array([evaluate(asked, named(state, t)) + 0 * t for asked in self._asked])

    def _reduce(self, reduction: Reduction, t: float) -> tuple[float, Doubles]:
        """The value at one time, and its errors [absolute or relative, 1].

        Characteristics keep their order. So u's extremes lie where the start's did, and between
        those u is monotonic, where no peak can hide from Simpson's rule.
        """
        peaks = StartReductions(self._initial).peaks
        (lows, _), (highs, _) = (peaks(0, self._mu, s, _MOST_PEAKS) for s in (-1, 1))
        if reduction.sign:
            (u,), errors = self._follow((highs if reduction.sign > 0 else lows)[0], np.array(t))
            return reduction.sign * (reduction.sign * u).max(), errors.max(axis=-1)

        left, right = self._spec.domain.intervals[0]
        ends = [*np.linspace(left, right, _FIRST_PANELS + 1), np.nextafter(right, left)]
        edges = np.unique([*ends, *lows[0], *highs[0], *self._detail.start.scans["x"].breaks])
        low, high, total, errors = edges[:-1], edges[1:], 0.0, np.zeros((2, 1))
        (goal,), floor = self._goals, self._least.item()
        allowed = min(min(goal.rms, goal.pointwise) * floor, goal.absolute) / 4
        quadrature_error = 0.0
        while len(low):
            (u,), found = self._follow(np.linspace(low, high, 5, axis=1), np.array(t))
            shares, errors = (
                (high - low) / (right - left),
                np.maximum(errors, found.max(axis=(2, 3))),
            )
            error = shares * abs(u @ (_FINER_SIMPSON - _SIMPSON))
            is_done = ~(error > allowed * (shares + 1e-3))
            total += shares[is_done] @ u[is_done] @ _FINER_SIMPSON
            quadrature_error += error[is_done].sum() / 4
            parts = np.linspace(low[~is_done], high[~is_done], 5)
            low, high = parts[:-1].ravel(), parts[1:].ravel()
        errors = np.maximum(errors, [[quadrature_error], [quadrature_error / floor]])
        return total * reduction.gain(self._spec.domain), errors
