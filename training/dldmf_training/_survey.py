"""A first look at a spec, in seconds: is it sound, how large are its fields, how sharp are they?"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from dldmf_model import Spec, SpecError
from dldmf_model.core import (
    Array,
    Basis,
    Blocks,
    Doubles,
    Region,
    Scales,
    Solver,
    System,
    evaluate,
    initial_spectrum,
    make_basis,
    make_system,
    mistake,
)

from ._sampling import corners, sample_mu

_SAMPLES = 64
_SOLVED_CORNERS = 8
_ACCURACY = 1e-4
_TIMES = np.linspace(0, 1, 17) ** 2
# A kink's high modes change at once and then vanish: they say nothing of the problem's pace.
_PACE_SETTING_MODES = 4
_MOST_TIME_SCALES = 1000
_LEAST_OFFSET = 8  # Times the largest variation around it.
_LADDER = (4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384)
# Polynomials are sparse in an interval's middle, so a front there needs more of them.
_MOST_MODES = {"line": 256, "plane": 32, "interval": 384}
_TAIL = 2e-5
# A tail that falls only as a power is not worth chasing below this.
_SLOW_TAIL = 2e-4


@dataclass(frozen=True)
class Corner:
    """The solver's try at one μ."""

    mu: dict[str, float]
    least: list[float]
    largest: list[float]
    error: float


@dataclass(frozen=True)
class Survey:
    scales: Scales
    modes: int
    truncation: float
    """The relative error that so many modes leave, at the worst corner."""
    focus: Literal["early", "even"]
    corners: list[Corner]


def survey(spec: Spec) -> Survey:
    """Raise a `SpecError` with the line and the cause if the problem cannot be solved."""
    with np.errstate(all="ignore"):
        rng = np.random.default_rng(0)
        mu = sample_mu(spec, Region.of(spec), _SAMPLES, rng)
        t = spec.horizon * rng.random((_SAMPLES, 1))
        chosen = np.concatenate([corners(spec, Region.of(spec), rng)[:_SOLVED_CORNERS], mu[:2]])
        coarse = make_basis(spec, 64 if len(spec.axes) == 1 else 16)
        _check_start(make_system(spec, coarse, np.concatenate([chosen, mu])))

        # Solved around the starting mean, so that a small variation on it is resolved too.
        mean = initial_spectrum(spec, coarse, mu)[..., 0].real.mean(axis=0)
        centred = spec.centred(mean.tolist())
        early, late, _ = _sizes(make_system(centred, coarse, mu), t)
        kind = "plane" if len(spec.axes) == 2 else "line" if spec.is_periodic else "interval"
        basis = make_basis(spec, 2 * _MOST_MODES[kind])
        u, errors = _solve(centred, basis, chosen, np.maximum(early, late))
        spectrum = basis.from_grid(u)
        count = len(spec.fields)
        is_flat = np.abs(mean) > _LEAST_OFFSET * basis.rms(spectrum[:count]).max(axis=(1, 2))
        offset = np.where(is_flat, mean, 0.0)
        spectrum[:count, ..., 0] += (mean - offset)[:, None, None]
        u[:count] += mean[:, None, None, None]

        typical = basis.rms(spectrum).mean(axis=(1, 2))
        early, _, rate = _sizes(make_system(spec.centred(offset.tolist()), coarse, mu), t)
        # The start's own size will do, unless the solution leaves it far behind.
        magnitude = np.where(early > typical / 10, early, np.where(typical > 0, typical, 1.0))
        fastest = float((rate / magnitude[:count]).max()) * spec.horizon
        modes, truncation = _choose_modes(spec, basis, spectrum, magnitude)
    return Survey(
        Scales(
            magnitude=magnitude.tolist(),
            offset=offset.tolist() if offset.any() else (),
            rate=min(max(fastest, 3), _MOST_TIME_SCALES) / spec.horizon,
        ),
        modes,
        truncation,
        _choose_focus(basis, spectrum),
        [
            Corner(
                _named(spec, row), u[:, i].min((1, 2)).tolist(), u[:, i].max((1, 2)).tolist(), error
            )
            for i, (row, error) in enumerate(zip(chosen, errors.tolist(), strict=True))
        ],
    )


def _named(spec: Spec, mu: Doubles) -> dict[str, float]:
    return dict(zip(spec.parameters, mu.tolist(), strict=True))


def _refuse(spec: Spec, place: str, cause: str, mu: Doubles) -> SpecError:
    at = ", ".join(f"{name}={value:g}" for name, value in _named(spec, mu).items())
    return mistake(spec.text, place, f"{cause} for {at}")


def _check_start(system: System) -> None:
    spec, mu = system.spec, system.mu
    start, t = initial_spectrum(spec, system.basis, mu)[:, None], np.zeros((len(mu), 1))

    def require(holds: Array, places: list[str], cause: str) -> None:
        """`holds` is [mu, 1, place, any]."""
        for row, place in np.argwhere(~holds.all(axis=(1, 3)))[:1]:
            raise _refuse(spec, places[place], cause, mu[row])

    equations = [f"equation.{field}_t" for field in spec.fields]
    require(
        np.isfinite(start),
        [f"initial.{f}" for f in spec.fields],
        "the initial condition is not finite everywhere",
    )
    if (miss := system.boundary_miss(start, t)) is not None:
        require(
            np.isfinite(miss), [f"boundary.{f}" for f in spec.fields], "a condition is not finite"
        )
    require(
        np.isfinite(system.outputs(start, t)),
        [f"derived.{f}" for f in spec.outputs],
        "it is not finite at t = 0",
    )
    require(np.isfinite(system.rate(start, t)), equations, "the equation is not finite at t = 0")

    # Far out, the highest derivative decides whether fine ripples die or explode.
    growth = np.zeros((len(mu), 1, len(spec.fields), system.basis.grid_size))
    wave = 1e6 / min(system.basis.lengths)
    terms = list(system.varying_factors(system.to_state(start), t)) + [
        (field, order, evaluate(factor, system.parameters))
        for field, equation in enumerate(spec.equations)
        for order, factor in equation.linear.items()
    ]
    for axis in range(len(spec.axes)):
        growth[:] = 0
        for field, order, factor in terms:
            if order[axis] == sum(order) in (2, 4):
                growth[:, :, field] += factor * (-(wave**2)) ** (order[axis] // 2)
        limit = 1e-6 * np.abs(growth).max(axis=-1, keepdims=True)
        require(
            growth <= limit,
            equations,
            "backward diffusion: the highest derivative has the wrong sign",
        )


def _sizes(system: System, t: Doubles) -> tuple[Doubles, Doubles, Doubles]:
    """Each output's RMS at the start and once sources have built up, and each field's rate."""
    spec, basis = system.spec, system.basis
    start = initial_spectrum(spec, basis, system.mu)[:, None]
    state = system.to_state(start)
    rate = (
        system.rate(start, t)
        if basis.is_periodic
        else system.linear * state + system.nonlinear(state, t)
    )
    built_up = system.to_spectrum(state + rate / (np.abs(system.linear) + 1 / spec.horizon), t)
    early, late = (
        np.nan_to_num(basis.rms(system.outputs(s, t))).mean(axis=(0, 1)) for s in (start, built_up)
    )
    is_low = np.abs(basis.indices(t)).max(axis=0) < _PACE_SETTING_MODES
    return early, late, np.nan_to_num(basis.rms(rate * is_low))


def _solve(spec: Spec, basis: Basis, mu: Doubles, size: Doubles) -> tuple[Doubles, Doubles]:
    """u [output, mu, time, grid] and each μ's error."""
    t = spec.horizon * _TIMES
    solver = Solver(
        spec, np.where(size > 0, size, 1.0).tolist(), basis.modes * (2 if basis.is_periodic else 1)
    )
    u, error = solver.solve(mu, Blocks.grid(t, *basis.axes(t)), range(len(spec.outputs)), _ACCURACY)
    for row, time in np.argwhere(~np.isfinite(error[:, 0]))[:1]:
        cause = (
            f"the solution blows up by t = {t[time]:.3g}" if time else "the solver runs out of work"
        )
        raise _refuse(spec, f"equation.{spec.fields[0]}_t", cause, mu[row])
    return u.reshape(*u.shape[:2], len(t), -1), error.max(axis=(1, 2))


def _choose_focus(basis: Basis, spectrum: Array) -> Literal["early", "even"]:
    """Early, if the solution has done most of its changing by a quarter of the horizon."""
    shape = np.abs(spectrum) if basis.is_periodic else spectrum  # Mere transport is no change.
    moves = basis.rms(np.diff(shape, axis=2)).sum(axis=0)
    late = moves[:, _TIMES[1:] > 0.25].sum(axis=1) / moves.sum(axis=1).clip(min=1e-300)
    return "even" if late.max() > 0.5 else "early"


def _choose_modes(
    spec: Spec, basis: Basis, spectrum: Array, magnitude: Doubles
) -> tuple[int, float]:
    index = np.abs(basis.indices(_TIMES)).max(axis=0)
    whole = np.trapezoid(basis.rms(spectrum) ** 2, _TIMES).clip(
        min=(0.01 * magnitude[:, None]) ** 2
    )

    def tail(modes: int) -> float:
        cut = np.trapezoid(basis.rms(spectrum * (index >= modes)) ** 2, _TIMES)
        return float(np.sqrt(cut / whole).max())

    def suffices(modes: int) -> bool:
        return tail(modes) <= (_SLOW_TAIL if tail(2 * modes) > tail(modes) / 5 else _TAIL)

    # An interval's ends use up modes, and a decoder of points can cheat on a coarse grid.
    fewest = 4 if basis.is_periodic and spec.network.decoder != "concat" else 12
    ladder = [modes for modes in _LADDER if fewest <= modes <= basis.modes // 2]
    modes = spec.network.modes or next(filter(suffices, ladder), ladder[-1])
    return modes, tail(modes)
