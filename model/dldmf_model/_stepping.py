"""Time integration of a `System` by exponential Runge–Kutta steps, each μ at its own pace."""

from collections.abc import Callable

import numpy as np
from array_api_compat import array_namespace, device

from ._arrays import Array
from ._blocks import spans
from ._stops import stops
from ._system import System

DRIVEN_STEPS = 200
"""The fewest in a horizon where t is in the problem: a long step could miss a moving source."""

_TAYLOR_RADIUS = 0.05
_SMALLEST_STEP = 1e-11  # Of the time reached: below this the solution has blown up.
_GROWN = 3.0
_OUTPUT_CHUNK = 2**15  # Modes that are carried to their output times at once.


class OutOfWorkError(Exception):
    """The work budget is spent."""


class Budget:
    """Counts work in grid values, so that a request's fate does not depend on the machine.

    `check` is called between steps, and may raise to stop the work.
    """

    _STEP_OVERHEAD = 3_000

    def __init__(self, work: float, check: Callable[[], None] = lambda: None) -> None:
        self.work, self.check = work, check

    def spend(self, values: int) -> None:
        self.check()
        self.work -= values + self._STEP_OVERHEAD
        if self.work < 0:
            raise OutOfWorkError


def _phi(z: Array) -> tuple[Array, Array, Array]:
    """φ₁, φ₂ and φ₃, where φₙ(z) = Σ zʲ/(j + n)!. The closed forms cancel badly near 0."""
    xp = array_namespace(z)
    small = xp.abs(z) < _TAYLOR_RADIUS
    inverse = 1 / xp.where(small, 1.0, z)
    first = (xp.exp(z) - 1) * inverse
    second = (first - 1) * inverse
    series = 1 / 6 + z * (1 / 24 + z * (1 / 120 + z * (1 / 720 + z * (1 / 5040 + z / 40320))))
    third = xp.where(small, series, (second - 1 / 2) * inverse)
    second = xp.where(small, 1 / 2 + z * third, second)
    return xp.where(small, 1 + z * second, first), second, third


def _linearise(system: System, u: Array, t: Array) -> tuple[Array, Array]:
    """The nonlinear term, and how strongly it damps each field's modes.

    A step treats that damping exactly, along with the linear part. Otherwise a reaction that has
    long come to rest would still hold the step to its own time scale, and a diffusivity that
    varies would hold it to that of the finest mode.
    """
    xp = array_namespace(u)
    value = system.nonlinear(u, t)
    nudge = 1e-7 * system.basis.rms(u)
    damping = xp.zeros_like(nudge)
    for field, name in enumerate(system.spec.fields):
        if name in system.spec.equations[field].rest_names:
            nudged = xp.asarray(u, copy=True)
            nudged[:, :, field, 0] += nudge[:, :, field]
            response = (system.nonlinear(nudged, t) - value)[:, :, field, 0]
            damping[:, :, field] = xp.real(response) / nudge[:, :, field]
    damping = xp.where(damping < 0, damping, 0.0)[..., None]
    for field, order, factor in system.varying_factors(u, t):
        symbol = system.symbol(field, order)
        ends = (
            xp.min(factor, axis=-1)[..., None] * symbol,
            xp.max(factor, axis=-1)[..., None] * symbol,
        )
        chosen = xp.arange(u.shape[2], device=device(u))[:, None] == field
        damping = damping + xp.clip(xp.minimum(*ends), max=0.0)[:, :, None] * chosen
    return value, damping


def step(system: System, u: Array, t: Array, size: Array) -> tuple[Array, Array]:
    """One fourth-order step of `size` [mu, time] from u at t (Krogstad, J. Comput. Phys. 2005).

    Also returns how far the result lies from the scheme's own second-order stage.
    """
    xp = array_namespace(u)
    value, damping = _linearise(system, u, t)
    first = value - damping * u

    def change(stage: Array, fraction: float) -> Array:
        return system.nonlinear(stage, t + fraction * size) - damping * stage - first

    h = size[..., None, None]
    z = h * (system.linear + damping)
    (half1, phi1), (half2, phi2), (_, phi3) = (h * phi for phi in _phi(xp.stack([z / 2, z])))
    slope = system.linear * u + value
    midpoint, endpoint = u + half1 / 2 * slope, u + phi1 * slope
    second = change(midpoint, 0.5)
    third = change(midpoint + half2 * second, 0.5)
    rough = endpoint + 2 * phi2 * third
    fourth = change(rough, 1.0)
    result = endpoint + (2 * phi2 - 4 * phi3) * (second + third) + (4 * phi3 - phi2) * fourth
    return result, result - rough


def integrate(
    system: System, start: Array, t: Array, *, accuracy: float, floor: Array, budget: Budget
) -> tuple[Array, Array]:
    """States [mu, time, field, mode] at the times t, in any order, from `start` at time 0.

    Each step keeps its second-order error within `accuracy` of each field's RMS or its `floor`.
    A μ whose solution blows up gives NaN from then on, and does not disturb the others.

    Also returns, as [mu, time], the largest share that the finest modes have had until then. A
    front that outgrows the basis may be smoothed away, and leave no other trace.
    """
    xp, basis = array_namespace(start), system.basis
    (rows, fields, modes), end, place = start.shape, float(xp.max(t)), device(t)
    # Outputs never shorten a step: each is reached afterwards, from the last state before it.
    origin = xp.full((rows, t.shape[0], fields, modes), xp.nan, dtype=start.dtype, device=place)
    origin_time = xp.zeros((rows, t.shape[0]), dtype=t.dtype, device=place)
    origin[:, t == 0] = start[:, None]

    active, marching, u = xp.arange(rows, device=place), system, start[:, None]
    now = xp.zeros_like(origin_time[:, :1])
    sharpness, sharpest = xp.zeros_like(origin_time), now
    is_fine = xp.max(xp.abs(xp.stack(basis.indices(t))), axis=0) > 0.75 * basis.modes
    at_first = xp.max(basis.rms(start * is_fine) / xp.maximum(basis.rms(start), floor), axis=-1)
    size = now + end / 32
    spec, longest, barriers = system.spec, end, now + end
    if spec.is_driven:
        longest = spec.horizon / DRIVEN_STEPS
        barriers = xp.asarray(stops(spec, np.array(system.mu.tolist()), end), device=place)
    while end > 0:
        budget.spend(active.shape[0] * fields * basis.grid_size)
        barrier = xp.min(xp.where(barriers > now, barriers, end), axis=1, keepdims=True)
        size = xp.minimum(xp.clip(size, max=longest), barrier - now)
        after, doubt = step(marching, u, now, size)
        scale = xp.maximum(basis.rms(u), floor)
        error = xp.max(basis.rms(doubt) / scale, axis=-1) / accuracy
        sharpest = xp.maximum(sharpest, xp.max(basis.rms(u * is_fine) / scale, axis=-1))
        error = xp.where(xp.isnan(error), xp.inf, error)
        accepted = error <= 1
        reached = xp.where(size < barrier - now, now + size, barrier)

        row, time = xp.nonzero(accepted & (now < t) & (t <= reached))
        origin[active[row], time], origin_time[active[row], time] = u[row, 0], now[row, 0]
        sharpness[active[row], time] = sharpest[row, 0]
        u, now = xp.where(accepted[..., None, None], after, u), xp.where(accepted, reached, now)
        size = size / xp.clip(1.15 * error ** (1 / 3), 0.25, 10.0)

        going = ((now < end) & (size > _SMALLEST_STEP * now) & (size > 0))[:, 0]
        if not xp.any(going):
            break
        if not xp.all(going):
            active, u, now, size = active[going], u[going], now[going], size[going]
            marching, sharpest, barriers = marching.take(going), sharpest[going], barriers[going]

    for part in spans(t.shape[0], _OUTPUT_CHUNK // (rows * fields * modes)):
        budget.check()
        since = origin_time[:, part]
        origin[:, part] = step(system, origin[:, part], since, t[part] - since)[0]
    # What the start already had is a kink or a jump, which refinement does see.
    return origin, xp.where(sharpness > _GROWN * at_first[:, None], sharpness, 0.0)
