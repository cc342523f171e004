"""Time integration by exponential Runge–Kutta steps, with a step size for each μ."""

from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
from jaxtyping import Float64, Inexact
from numpy import ndarray

from ...spaces import Eigenmodes, Spectra, SpectralSystem, cross_terms
from ...support import Array, Doubles, chunks, finite_difference
from .._budget import Budget

_TAYLOR_RADIUS = 0.05
_SMALLEST_STEP = 1e-11  # Of the time reached: below this the solution has blown up.
_GROWN = 3.0
# A copy's distance from its original is stepped this much more loosely than the solution, and
# counts as at least this share of the solution.
_LOOSER_FOR_COPIES, _LEAST_DISTANCE = 10.0, 1e-8
_OUTPUT_CHUNK = 2**15  # Modes that are carried to their output times at once.


def _phi(z: Array) -> tuple[Array, Array, Array]:
    """φ₁, φ₂ and φ₃, where φₙ(z) = Σ zʲ/(j + n)!. The closed forms cancel badly near 0."""
    small = np.abs(z) < _TAYLOR_RADIUS
    inverse = 1 / np.where(small, 1.0, z)
    first = (np.exp(z) - 1) * inverse
    second = (first - 1) * inverse
    series = 1 / 6 + z * (1 / 24 + z * (1 / 120 + z * (1 / 720 + z * (1 / 5040 + z / 40320))))
    third = np.where(small, series, (second - 1 / 2) * inverse)
    second = np.where(small, 1 / 2 + z * third, second)
    return np.where(small, 1 + z * second, first), second, third


def _linearise(
    system: SpectralSystem, u: Spectra, t: Float64[ndarray, "mu time"]
) -> tuple[Array, Array]:
    """The nonlinear term, and how strongly it damps each field's modes.

    A step treats that damping exactly, along with the linear part. Otherwise a reaction that has
    long come to rest would still hold the step to its own time scale, and a diffusivity that
    varies would hold it to that of the finest mode.
    """
    value = system.nonlinear(u, t)
    steps = 1e-7 * system.basis.rms(u)

    def mean_rate(field: int, by: Doubles) -> Array:
        moved = np.asarray(u, copy=True)
        moved[:, :, field, 0] += by
        return system.nonlinear(moved, t)[:, :, field, 0]

    damping = np.zeros_like(steps)
    for field, name in enumerate(system.spec.fields):
        if name in system.spec.equations[field].rest_names:
            unmoved = value[:, :, field, 0]
            response = finite_difference(partial(mean_rate, field), steps[:, :, field], unmoved)
            damping[:, :, field] = np.real(response)
    damping = np.where(damping < 0, damping, 0.0)[..., None]
    for field, order, factor in system.varying_factors(u, t):
        symbol = system.symbol(field, order)
        ends = (
            np.min(factor, axis=-1)[..., None] * symbol,
            np.max(factor, axis=-1)[..., None] * symbol,
        )
        chosen = np.arange(u.shape[2])[:, None] == field
        damping = damping + np.clip(np.minimum(*ends), max=0.0)[:, :, None] * chosen
    return value, damping


def step(
    system: SpectralSystem,
    u: Spectra,
    t: Float64[ndarray, "mu time"],
    size: Float64[ndarray, "mu time"],
) -> tuple[Spectra, Spectra]:
    """One fourth-order step of `size` [mu, time] from u at t (Krogstad, J. Comput. Phys. 2005).

    Also returns how far the result lies from the scheme's own second-order stage.
    """
    if not cross_terms(system.spec):
        return _step(system, u, t, size, *_linearise(system, u, t))
    modes = _eigenmodes(system)
    start = modes.to_modes(u)
    result, error = _step(modes, start, t, size, modes.nonlinear(start, t), 0.0)
    return modes.from_modes(result), modes.from_modes(error)


_eigenmodes = lru_cache(4)(Eigenmodes)


def _step(
    system: SpectralSystem | Eigenmodes,
    u: Array,
    t: Array,
    size: Array,
    value: Array,
    damping: Array,
) -> tuple[Array, Array]:
    first = value - damping * u

    def change(stage: Array, fraction: float) -> Array:
        return system.nonlinear(stage, t + fraction * size) - damping * stage - first

    h = size[..., None, None]
    z = h * (system.linear + damping)
    (half1, phi1), (half2, phi2), (_, phi3) = (h * phi for phi in _phi(np.stack([z / 2, z])))
    slope = system.linear * u + value
    midpoint, endpoint = u + half1 / 2 * slope, u + phi1 * slope
    second = change(midpoint, 0.5)
    third = change(midpoint + half2 * second, 0.5)
    rough = endpoint + 2 * phi2 * third
    fourth = change(rough, 1.0)
    result = endpoint + (2 * phi2 - 4 * phi3) * (second + third) + (4 * phi3 - phi2) * fourth
    return result, result - rough


@dataclass(frozen=True)
class StepControl:
    """What limits the steps. Arrays have a row for each of the system's."""

    accuracy: float
    """Of each step's second-order error, relative to the field's RMS or its span so far."""
    floor: Float64[ndarray, " field"]
    """The least that this counts as."""
    start_span: Float64[ndarray, "mu field"]
    stops: Float64[ndarray, "mu stop"]
    """Times that a step must end on, in order, and padded with inf."""
    longest: Float64[ndarray, "mu 1"]
    steps_between_stops: int
    """The fewest. If two solves took the same steps, their agreement would prove nothing."""
    copies: int
    """So many rows in a run are copies of the first, and all take the same steps."""


def integrate(
    system: SpectralSystem,
    start: Inexact[Array, "mu field mode"],
    t: Float64[ndarray, "mu time"],
    control: StepControl,
    budget: Budget,
) -> tuple[Spectra, Float64[ndarray, "mu time"]]:
    """States [mu, time, field, mode] at the times t [mu, time], in any order, from `start` at 0.

    A μ whose solution blows up gives NaN from then on, and does not disturb the others.

    Also returns, as [mu, time], the largest share that the finest modes have had until then. A
    front that outgrows the basis may be smoothed away, and leave no other trace.
    """
    basis, floor, copies, (rows, fields, modes) = (
        system.basis,
        control.floor,
        control.copies,
        start.shape,
    )

    def over_copies(values: Doubles) -> Doubles:
        return values.reshape(-1, copies).max(axis=1).repeat(copies)[:, None]

    def from_original(states: Array) -> Doubles:
        return basis.rms(states - states[::copies].repeat(copies, axis=0))

    # Outputs never shorten a step: each is reached afterwards, from the last state before it.
    origin = np.where((t == 0)[..., None, None], start[:, None], np.nan)
    origin_time, sharpness = np.zeros((2, *t.shape))
    is_fine = np.abs(basis.indices(t)).max(axis=0) > 0.75 * basis.modes
    at_first = (basis.rms(start * is_fine) / np.maximum(basis.rms(start), floor)).max(axis=-1)

    end = over_copies(t.max(axis=1))
    stops = np.minimum(np.c_[np.zeros(rows), control.stops, end], end)
    gaps = np.diff(stops, axis=1) / control.steps_between_stops
    longest = np.minimum(
        np.where(gaps > _SMALLEST_STEP * stops[:, 1:], gaps, np.inf), control.longest
    )

    active, marching, u = np.arange(rows), system, start[:, None]
    now, sharpest, passed = np.zeros((rows, 1)), np.zeros((rows, 1)), np.zeros(rows, int)
    wanted, span, distance = end / 32, control.start_span[:, None], from_original(u)
    going = end[:, 0] > 0
    while going.any():
        if not going.all():
            active, u, now, wanted, sharpest, passed, span, distance = (
                values[going]
                for values in (active, u, now, wanted, sharpest, passed, span, distance)
            )
            marching = marching.take(going)
        budget.spend(len(active) * fields * system.sampler.grid_size)
        stop = stops[active, passed + 1, None]
        size = np.minimum(np.minimum(wanted, longest[active, passed, None]), stop - now)
        after, local_error = step(marching, u, now, size)
        scale = np.maximum(basis.rms(u), floor)
        span = np.maximum(span, basis.rms(u - start[active, None]))
        error = basis.rms(local_error) / np.minimum(scale, np.maximum(span, floor))
        if copies > 1:
            # Or a derivative would go unwatched wherever the solution itself is at rest.
            distance = np.maximum(distance, from_original(u))
            apart = np.maximum(np.maximum(distance, from_original(after)), _LEAST_DISTANCE * scale)
            error = np.maximum(error, from_original(local_error) / (_LOOSER_FOR_COPIES * apart))
        error = error.max(axis=-1) / control.accuracy
        error = over_copies(np.where(np.isnan(error), np.inf, error))
        sharpest = np.maximum(sharpest, (basis.rms(u * is_fine) / scale).max(axis=-1))
        accepted = error <= 1
        reached = np.where(size < stop - now, np.minimum(now + size, stop), stop)

        row, time = np.nonzero(accepted & (now < t[active]) & (t[active] <= reached))
        origin[active[row], time], origin_time[active[row], time] = u[row, 0], now[row, 0]
        sharpness[active[row], time] = sharpest[row, 0]
        u, now = np.where(accepted[..., None, None], after, u), np.where(accepted, reached, now)
        passed += (now == stop)[:, 0]
        proposed = size / np.clip(1.15 * error ** (1 / 3), 0.25, 10.0)
        # A step that a stop cut short says nothing against a longer one.
        wanted = np.where(accepted & (size < wanted), np.maximum(wanted, proposed), proposed)
        going = ((now < end[active]) & (wanted > _SMALLEST_STEP * now) & (wanted > 0))[:, 0]

    for part in chunks(t.shape[1], _OUTPUT_CHUNK // (rows * fields * modes)):
        budget.raise_if_cancelled()
        since = origin_time[:, part]
        origin[:, part] = step(system, origin[:, part], since, t[:, part] - since)[0]
    # What the start already had is a kink or a jump, which refinement does see.
    return origin, np.where(sharpness > _GROWN * at_first[:, None], sharpness, 0.0)
