"""Time integration of a `System` by exponential Runge–Kutta steps, each μ at its own pace."""

from array_api_compat import array_namespace, device

from ._arrays import Array
from ._system import System

_TAYLOR_RADIUS = 0.05
_SMALLEST_STEP = 1e-11  # Of the time reached: below this the solution has blown up.
_OUTPUT_CHUNK = 2**16  # Modes that are carried to their output times at once.


class OutOfWorkError(Exception):
    """The work budget is spent."""


class Budget:
    """Counts work in grid values, so that a request's fate does not depend on the machine."""

    _STEP_OVERHEAD = 2_000

    def __init__(self, work: float) -> None:
        self.work = work

    def spend(self, values: int) -> None:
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
    """The nonlinear term, and how strongly it damps each field on average.

    A step treats that damping exactly, along with the linear part. Otherwise a reaction that has
    long come to rest would still hold the step to its own time scale.
    """
    xp = array_namespace(u)
    value = system.nonlinear(u, t)
    nudge = 1e-7 * system.basis.rms(u)
    damping = xp.zeros_like(nudge)
    for field in range(u.shape[2]):
        nudged = xp.asarray(u, copy=True)
        nudged[:, :, field, 0] += nudge[:, :, field]
        response = (system.nonlinear(nudged, t) - value)[:, :, field, 0]
        damping[:, :, field] = xp.real(response) / nudge[:, :, field]
    return value, xp.where(damping < 0, damping, 0.0)[..., None]


def step(system: System, u: Array, t: Array, size: Array) -> Array:
    """One fourth-order step of `size` [mu, time] from u at t (Krogstad, J. Comput. Phys. 2005)."""
    xp = array_namespace(u)
    value, damping = _linearise(system, u, t)

    def rest(stage: Array, fraction: float) -> Array:
        return system.nonlinear(stage, t + fraction * size) - damping * stage

    h = size[..., None, None]
    linear = system.linear + damping
    z = h * linear
    (half1, phi1), (half2, phi2), (_, phi3) = (h * phi for phi in _phi(xp.stack([z / 2, z])))
    first = value - damping * u
    slope = system.linear * u + value
    midpoint, endpoint = u + half1 / 2 * slope, u + phi1 * slope
    second = rest(midpoint, 0.5) - first
    third = rest(midpoint + half2 * second, 0.5) - first
    fourth = rest(endpoint + 2 * phi2 * third, 1.0) - first
    return endpoint + (2 * phi2 - 4 * phi3) * (second + third) + (4 * phi3 - phi2) * fourth


def integrate(
    system: System, start: Array, t: Array, *, accuracy: float, floor: Array, budget: Budget
) -> Array:
    """Spectra [mu, time, field, mode] at the times t, in any order, from `start` at time 0.

    Each step is checked against two half steps, to `accuracy` relative to each field's RMS or its
    `floor`. A μ whose solution blows up gives NaN from then on, and does not disturb the others.
    """
    xp = array_namespace(start)
    rows, end = start.shape[0], float(xp.max(t))
    # Outputs never shorten a step: each is reached afterwards, from the last state before it.
    origin = xp.full(
        (rows, t.shape[0], *start.shape[1:]), xp.nan, dtype=start.dtype, device=device(t)
    )
    origin_time = xp.zeros((rows, t.shape[0]), dtype=t.dtype, device=device(t))
    origin[:, t == 0] = start[:, None]

    active, marching, u = xp.arange(rows, device=device(t)), system, start[:, None]
    now = xp.zeros_like(origin_time[:, :1])
    size = now + end / 8
    while end > 0 and active.shape[0]:
        budget.spend(active.shape[0] * start.shape[1] * system.basis.grid_size)
        size = xp.minimum(size, end - now)
        both = step(
            marching,
            xp.concat([u, u], axis=1),
            xp.concat([now, now], axis=1),
            xp.concat([size, size / 2], axis=1),
        )
        halves = step(marching, both[:, 1:], now + size / 2, size / 2)
        scale = xp.maximum(system.basis.rms(u), floor)
        error = xp.max(system.basis.rms(halves - both[:, :1]) / scale, axis=-1) / accuracy
        error = xp.where(xp.isnan(error), xp.inf, error)
        accepted = error <= 1
        reached = xp.where(size < end - now, now + size, end)

        row, time = xp.nonzero(accepted & (now < t) & (t <= reached))
        origin[active[row], time], origin_time[active[row], time] = u[row, 0], now[row, 0]
        u, now = xp.where(accepted[..., None, None], halves, u), xp.where(accepted, reached, now)
        size = size * xp.clip(0.85 * error**-0.2, 0.1, 4.0)

        going = ((now < end) & (size > _SMALLEST_STEP * now) & (size > 0))[:, 0]
        if not xp.all(going):
            active, u, now, size = active[going], u[going], now[going], size[going]
            marching = marching.take(going)

    chunk = max(1, _OUTPUT_CHUNK // (rows * start.shape[1] * start.shape[2]))
    for first in range(0, t.shape[0], chunk):
        part = slice(first, first + chunk)
        since = origin_time[:, part]
        origin[:, part] = step(system, origin[:, part], since, t[part] - since)
    return origin
