"""Cases of tests/data/cases by finite volumes, for any μ. They share no code with dldmf."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
from scipy.integrate import odeint
from scipy.interpolate import CubicSpline
from scipy.optimize import brentq

Formula = Callable[[np.ndarray, float], np.ndarray | Sequence[float]]


def _solve(
    faces: np.ndarray,
    x: np.ndarray,
    t: np.ndarray,
    start: np.ndarray | Sequence[float],
    diffusivity: float,
    inflows: Formula = lambda u, t: [0, 0],
    *,
    held: tuple[Callable[[float], float] | None, ...] = (None, None),
    speed: float = 0.0,
    source: Formula = lambda u, t: 0 * u,
    power: int = 0,
    jumps: Sequence[float] = (),
    size: float = 1.0,
) -> np.ndarray:
    """[field, t, x] of u_t = div(diffusivity grad u − speed u) + source, with u [cell, field].

    `inflows` gives the fluxes in at both ends from the values there, unless an end is `held`.
    """
    centres, volumes = (faces[1:] + faces[:-1]) / 2, np.diff(faces ** (power + 1)) / (power + 1)
    gaps, state = np.diff(centres)[:, None], np.zeros((len(centres), 1)) + start
    share, count = (faces[1:-1] - centres[:-1])[:, None] / gaps, state.shape[1]
    halves, flux = np.diff(faces)[[0, -1]] / 2, np.empty((len(faces), count))

    def rate(flat: np.ndarray, now: float) -> np.ndarray:
        u = flat.reshape(-1, count)
        rises = np.diff(u, axis=0)
        flux[1:-1] = speed * (u[:-1] + share * rises) - diffusivity * rises / gaps
        # The end cells are so thin that their values are those at the ends.
        entering = list(inflows(u[[0, -1]], now))
        for end, value in enumerate(held):
            if value:
                carried = speed * value(now) * (end == 0)
                entering[end] = carried + diffusivity * (value(now) - u[-end]) / halves[end]
        flux[0], flux[-1] = entering[0], -entering[1]
        net = -np.diff(flux * faces[:, None] ** power, axis=0)
        return (net / volumes[:, None] + source(u, now)).ravel()

    options = {"ml": count, "mu": count, "rtol": 1e-8, "atol": 1e-8 * size, "mxstep": 10**6}
    frames, flat = [], state.ravel()
    for begin, end in pairwise([0, *jumps, np.inf]):
        own = t[(t > begin) & (t <= end)]
        times = np.r_[begin * (1 + 1e-12), own * (1 - 1e-12), min(end, t[-1]) * (1 - 1e-12)]
        *found, flat = odeint(rate, flat, times, tcrit=times[-1:], **options)[1:]
        frames += found
    by_cell = np.reshape(frames, (len(t), -1, count))
    return CubicSpline(centres, by_cell, axis=1)(x).transpose(2, 0, 1)


def _faces(*edges: float, cells: int = 1200) -> np.ndarray:
    """They crowd towards each edge."""
    shares = (1 - np.cos(np.linspace(0, np.pi, cells // (len(edges) - 1) + 1))) / 2
    return np.append([low + (high - low) * shares[:-1] for low, high in pairwise(edges)], edges[-1])


def reactor(mu: np.ndarray, x: np.ndarray, t: np.ndarray) -> np.ndarray:
    inlet, speed = mu

    def source(u: np.ndarray, _: float) -> np.ndarray:
        rate = 1e9 * np.exp(-7e4 / (8.314 * u[:, 1])) * u[:, 0]
        return np.c_[-rate, rate / 40 - (u[:, 1] - 330) / 40]

    def inflows(u: np.ndarray, _: float) -> np.ndarray:
        return speed * np.array([[2000, inlet], -u[1]])

    return _solve(
        _faces(0, 5, cells=2000),
        x,
        t,
        [0, 330],
        0.005,
        inflows,
        speed=speed,
        source=source,
        size=100,
    )


def column(mu: np.ndarray, x: np.ndarray, t: np.ndarray) -> np.ndarray:
    v, dispersivity, retardation, decay = mu
    speed, diffusivity = v / retardation, (dispersivity * v + 1e-9) / retardation
    return _solve(
        _faces(0, 1, cells=3000),
        x,
        t,
        [0],
        diffusivity,
        lambda u, _: [0, -speed * u[1]],
        held=(lambda _: 1e-3, None),
        speed=speed,
        source=lambda u, _: -decay * u,
        size=1e-3,
    )


def brake(mu: np.ndarray, x: np.ndarray, t: np.ndarray) -> np.ndarray:
    def inflows(u: np.ndarray, now: float) -> list[float]:
        return [mu[0] * (now < 10) / 3.8e6, 50 * (293 - u[1]) / 3.8e6]

    return _solve(_faces(0, 0.05), x, t, [293], mu[1] / 3.8e6, inflows, jumps=[10], size=100)


def particle(mu: np.ndarray, x: np.ndarray, t: np.ndarray) -> np.ndarray:
    faces = _faces(0, 8.5e-6, cells=600)
    return _solve(faces, x, t, [25458], mu[0], lambda *_: [0, mu[1]], power=2, size=1e4)


def box_start(mu: np.ndarray, x: np.ndarray, t: np.ndarray) -> np.ndarray:
    faces = _faces(-1, -0.2, 0.3, 1)
    return _solve(faces, x, t, 1.0 * (abs(faces[1:] + faces[:-1] - 0.1) < 0.5)[:, None], mu[0])


def switch_on(mu: np.ndarray, x: np.ndarray, t: np.ndarray) -> np.ndarray:
    held = (None, lambda now: float(now > 5))
    return _solve(
        _faces(0, 1, cells=400), x, t, [0], 1, held=held, source=lambda u, _: -mu[0] * u, jumps=[5]
    )


def biofilm(mu: np.ndarray, x: np.ndarray, t: np.ndarray) -> np.ndarray:
    faces = _faces(0, 2.7e-4, 3e-4, cells=800)
    centres = (faces[1:] + faces[:-1])[:, None] / 2

    def uptake(u: np.ndarray, _: float) -> np.ndarray:
        return -1000 * mu[0] * (centres > 2.7e-4) * u / (abs(u) + 5.8e-4)

    return _solve(faces, x, t, 1 - centres / 3e-4, 1e-4, held=(lambda _: 1, None), source=uptake)


def nafems_t2(mu: np.ndarray, x: np.ndarray, _: np.ndarray) -> np.ndarray:
    """It is a straight line, whose far end balances conduction and radiation."""
    end = brentq(lambda u: 556 * (1000 - u) + mu[0] * 5.67e-8 * (300**4 - u**4), 300, 1000)
    return (1000 + (end - 1000) * x / 0.1)[None, None]


TRUTHS = {
    truth.__name__.replace("_", "-"): truth
    for truth in (reactor, column, brake, particle, box_start, switch_on, biofilm, nafems_t2)
}
