"""Solving along characteristics, where an equation is no more than an ODE at each point.

Without diffusion a reaction can sharpen a front past any basis. Such rows need none.
"""

import numpy as np

from ._arrays import Array, Doubles
from ._blocks import Blocks
from ._expression import evaluate, is_local
from ._spec import Spec
from ._stepping import DRIVEN_STEPS, Budget
from ._stops import stops

_FIRST_STEPS = 8
_SIDE_AT_ONCE = 1024
_VALUES_AT_ONCE = 2**14


def transport_speed(spec: Spec, mu: Doubles, end: float) -> float | None:
    """For one μ, the speed at which the field moves, if nothing else couples its points."""
    if spec.axes != ("x",) or not spec.is_periodic:
        return None
    if len(spec.outputs) > 1 or isinstance(spec.initial[0], np.ndarray):
        return None
    (equation,), parameters = spec.equations, dict(zip(spec.parameters, mu, strict=True))
    factors = {order: evaluate(factor, parameters) for (order,), factor in equation.linear.items()}
    is_pointwise = equation.rest_names <= {*spec.fields, *parameters, "t"} and is_local(
        equation.rest
    )
    if not is_pointwise or any(factor for order, factor in factors.items() if order > 1):
        return None
    if spec.is_driven and stops(spec, mu[None], end).size > 1:
        return None  # Even steps could pass over a pulse.
    return -float(factors.get(1, 0.0))


def follow(
    spec: Spec,
    mu: Doubles,
    speed: float,
    where: Blocks,
    accuracy: float,
    floor: float,
    budget: Budget,
) -> tuple[Doubles, float]:
    """u at `where` for one μ, and its largest relative error at any point.

    Every point's ODE is stepped to its own time by the classical Runge–Kutta method, with twice
    the steps until two results agree.
    """
    (left, right), (field,) = spec.domain.x, spec.fields
    parameters = dict(zip(spec.parameters, mu, strict=True))
    still = parameters | dict.fromkeys(spec.derivatives, 0.0)

    def march(u: Array, t: Array, steps: int) -> Array:
        def rate(u: Array, now: Array) -> Array:
            return evaluate(spec.rates[0], still | {field: u, "t": now})

        h = t / steps
        for index in range(steps):
            budget.spend(u.size // 8)  # A step here takes no transforms.
            first = rate(u, index * h)
            second = rate(u + h / 2 * first, (index + 0.5) * h)
            third = rate(u + h / 2 * second, (index + 0.5) * h)
            fourth = rate(u + h * third, (index + 1) * h)
            u = u + h / 6 * (first + 2 * (second + third) + fourth)
        return u

    def start(x: Array) -> Array:
        wrapped = left + (x - left) % (right - left)
        return evaluate(spec.initial[0], parameters | {"x": wrapped}) + 0 * x  # type: ignore[arg-type]

    u, worst = np.empty(where.shape), 0.0
    times = _VALUES_AT_ONCE // min(where.points, _SIDE_AT_ONCE)
    for place, tile in where.tiles(times, _SIDE_AT_ONCE):
        t = tile.t[..., None]
        if not abs(speed) * t.max() * np.finfo(float).eps < 1e-3 * accuracy * (right - left):
            return u, np.inf  # float64 cannot say where the characteristics began.
        origin, steps = start(tile.space[0][:, None] - speed * t), _FIRST_STEPS
        if spec.is_driven:
            steps += int(min(DRIVEN_STEPS * t.max() / spec.horizon, 1e9))
        fine, error = march(origin, t, steps), np.inf
        while not error <= accuracy:
            steps *= 2
            coarse, fine = fine, march(origin, t, steps)
            error = np.max(abs(fine - coarse) / np.maximum(abs(fine), floor))
        u[place], worst = fine, max(worst, error)
    return u, worst
