"""Classical solvers for CDR on t ≤ 1, tuned as a careful user would tune them.

Each takes a grid size and a number of steps between outputs, and gives a function from μ
[mu, 3] to u [mu, t, x] in float32. The times must be evenly spaced from 0.
"""

from collections.abc import Callable

import numpy as np

from . import cdr

Solve = Callable[[np.ndarray], np.ndarray]


def _start(points: int) -> np.ndarray:
    """The initial condition's own low modes, which beat sampling its kink on a coarse grid."""
    spectrum = np.fft.rfft(cdr.gaussian(np.linspace(0, 2 * np.pi, 4096, endpoint=False))) / 4096
    return np.fft.irfft(spectrum[: points // 2], points, norm="forward").astype(np.float32)


def _waves(points: int, x: np.ndarray) -> np.ndarray:
    """[mode, x], such that the real part of rfft(u) @ waves is u at x."""
    k = np.arange(points // 2)[:, None]
    return np.where(k, 2, 1) * np.exp(1j * k * x) / points


def strang(points: int, substeps: int, t: np.ndarray, x: np.ndarray) -> Solve:
    """Batched numpy Strang splitting: exact reaction, then exact convection and diffusion."""
    k = np.arange(points // 2 + 1, dtype=np.float32)
    start, step = _start(points), np.float32(t[1] / substeps)
    to_x = (np.fft.rfft(np.eye(points))[:, :-1] @ _waves(points, x)).real.astype(np.float32)

    def solve(mu: np.ndarray) -> np.ndarray:
        beta, nu, rho = np.float32(mu).T[:, :, None]
        linear = np.exp((-nu * k**2 - 1j * beta * k) * step)
        decay = np.exp(-rho * step / 2)
        rest = 1 - decay
        frames = np.empty((len(mu), len(t), points), np.float32)
        frames[:, 0] = u = start
        for frame in range(1, len(t)):
            for _ in range(substeps):
                u = np.fft.irfft(np.fft.rfft(u / (decay + rest * u)) * linear)
                u /= decay + rest * u
            frames[:, frame] = u
        return (frames.reshape(-1, points) @ to_x).reshape(len(mu), len(t), -1)

    return solve


def exponax(points: int, substeps: int, t: np.ndarray, x: np.ndarray) -> Solve:
    """Jitted and vmapped ETDRK2, in the moving frame, where it keeps its order."""
    import exponax
    import jax
    import jax.numpy as jnp

    start, waves = jnp.fft.rfft(_start(points))[None], _waves(points, x)
    to_x = jnp.concatenate([waves.real, -waves.imag])
    travel = jnp.outer(t, jnp.arange(points // 2))

    def one(mu: jax.Array) -> jax.Array:
        stepper = exponax.stepper.reaction.FisherKPP(
            1,
            2 * np.pi,
            points,
            t[1] / substeps,
            diffusivity=mu[1],
            reactivity=mu[2],
            order=2,
            dealiasing_fraction=1.0,  # By default the top modes grow, with nothing to limit them.
        )
        advance = exponax.repeat(stepper.step_fourier, substeps)
        spectra = exponax.rollout(advance, len(t) - 1, include_init=True)(start)[:, 0, :-1]
        moved = spectra * jnp.exp(-1j * mu[0] * travel)
        return jnp.concatenate([moved.real, moved.imag], axis=1) @ to_x

    batched = jax.jit(jax.vmap(one))
    return lambda mu: np.asarray(batched(np.float32(mu)))
