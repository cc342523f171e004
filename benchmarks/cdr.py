"""The CDR benchmark protocol, and true solutions that share no code with the product."""

from collections.abc import Callable

import numpy as np

X = np.linspace(0, 2 * np.pi, 256, endpoint=False)
IN_T = np.linspace(0, 1, 100)

# Which of β, ν and ρ are active.
TYPES = {
    "convection": (1, 0, 0),
    "diffusion": (0, 1, 0),
    "reaction": (0, 0, 1),
    "convection–diffusion": (1, 1, 0),
    "convection–reaction": (1, 0, 1),
    "reaction–diffusion": (0, 1, 1),
    "all three": (1, 1, 1),
}

_FINE_POINTS = 1024

Initial = Callable[[np.ndarray], np.ndarray]


def gaussian(x: np.ndarray) -> np.ndarray:
    return np.exp(-((x % (2 * np.pi) - np.pi) ** 2) / (2 * (np.pi / 2) ** 2))


def sine(x: np.ndarray) -> np.ndarray:
    return 1 + np.sin(x)


def draw(kind: str, count: int, rng: np.random.Generator, top: float = 20) -> np.ndarray:
    return rng.uniform(1, top, (count, 3)) * TYPES[kind]


def draw_mixed(count: int, rng: np.random.Generator) -> np.ndarray:
    """The seven types in turn."""
    return rng.uniform(1, 20, (count, 3)) * np.resize(list(TYPES.values()), (count, 3))


def truth(
    mu: np.ndarray,
    t: np.ndarray,
    initial: Initial = gaussian,
    *,
    x: np.ndarray = X,
    points: int = _FINE_POINTS,
    first_step: float = 1e-4,
    start_points: int = 0,
) -> np.ndarray:
    """u [mu, t, x] for increasing t, on an even grid `x` whose size divides `points`.

    With ν = 0 it is the logistic curve along characteristics. Otherwise it is float64 Strang
    splitting on so many points, in steps that grow with t from `first_step`. The start is
    sampled on them, or projected from `start_points`, which keeps its kink from aliasing.
    """
    mu, t = np.asarray(mu, float), np.asarray(t, float)
    beta, nu, rho = mu.T[:, :, None, None]
    u = _logistic(initial(x - beta * t[:, None]), rho * t[:, None])
    if (diffusing := nu.ravel() > 0).any():
        samples = initial(np.linspace(0, 2 * np.pi, start_points or points, endpoint=False))
        start = np.fft.irfft(np.fft.rfft(samples, norm="forward"), points, norm="forward")
        fine = _split(mu[diffusing], t, start if start_points else samples, first_step)
        u[diffusing] = fine[..., :: points // len(x)]
    return u


def jacobian(mu: np.ndarray, t: np.ndarray, initial: Initial = gaussian, **options) -> np.ndarray:
    """∂u/∂μ [mu, t, x, parameter] for ν > 0, by central differences on the same steps."""
    steps = np.c_[np.full(len(mu), 1e-6), 1e-4 * mu[:, 1], np.full(len(mu), 1e-5)]
    moved = mu[:, None, None] + np.array([1, -1])[:, None, None] * steps[:, None, None] * np.eye(3)
    options |= {"start_points": 2**20}
    u = truth(moved.reshape(-1, 3), t, initial, **options).reshape(len(mu), 2, 3, len(t), -1)
    return np.moveaxis(u[:, 0] - u[:, 1], 1, -1) / (2 * steps[:, None, None])


def _logistic(u: np.ndarray, growth: np.ndarray) -> np.ndarray:
    return u / (u + (1 - u) * np.exp(-np.minimum(growth, 700)))


def _split(mu: np.ndarray, t: np.ndarray, start: np.ndarray, first_step: float) -> np.ndarray:
    beta, nu, rho = mu.T[:, :, None]
    k, u = np.arange(len(start) // 2 + 1), np.tile(start, (len(mu), 1))
    frames, now = [], 0.0
    for stop in t:
        while now < stop:
            step = min(first_step + now / 200, stop - now)
            u = np.fft.irfft(np.fft.rfft(_logistic(u, rho * step / 2)) * np.exp(-nu * k**2 * step))
            u = _logistic(u, rho * step / 2)
            now += step
        frames.append(np.fft.irfft(np.fft.rfft(u) * np.exp(-1j * k * beta * stop)))
    return np.stack(frames, axis=1)


def relative_l2(u: np.ndarray, exact: np.ndarray) -> np.ndarray:
    """One figure for each μ."""
    axes = tuple(range(1, exact.ndim))
    return np.sqrt(((u - exact) ** 2).sum(axes) / (exact**2).sum(axes))
