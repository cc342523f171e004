"""The Navier–Stokes benchmark protocol, and its independent solution by exponax."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

import dldmf_model

X = np.arange(64) / 64
T = np.linspace(0, 20, 41)

_INITIAL = Path(dldmf_model.__file__).parent / "specs/initial_vorticity.npy"


def draw(count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.uniform(500, 1500, count)


def _waves(points: int, x: np.ndarray) -> np.ndarray:
    """[x, grid point], which interpolates from `points` even ones, without their Nyquist mode."""
    k = np.arange(1 - points // 2, points // 2)
    return (
        np.cos(2 * np.pi * (x[:, None, None] - np.arange(points)[:, None] / points) * k).sum(-1)
        / points
    )


def exponax(
    points: int, substeps: int, t: np.ndarray, order: int = 2, x: np.ndarray = X
) -> Callable[[float], np.ndarray]:
    """A jitted function from Re to the vorticity [t, x, y] on `x`, for evenly spaced t from 0."""
    import exponax
    import jax
    import jax.numpy as jnp

    grid, samples = np.arange(points) / points, np.load(_INITIAL)
    to_grid, to_x = _waves(len(samples), grid), jnp.asarray(_waves(points, x))
    start = jnp.fft.rfft2(to_grid @ samples @ to_grid.T)[None]
    phase = 2 * np.pi * (grid[:, None] + grid)
    forcing = jnp.fft.rfft2(0.1 * (np.sin(phase) + np.cos(phase)))[None]

    class Forced(exponax.nonlin_fun.VorticityConvection2d):
        def __call__(self, spectrum: jax.Array) -> jax.Array:
            return super().__call__(spectrum) + forcing

    class Stepper(exponax.stepper.NavierStokesVorticity):
        def _build_nonlinear_fun(self, derivative_operator: jax.Array) -> Forced:
            # Its stream function has the opposite sign to the protocol's.
            return Forced(
                2,
                points,
                convection_scale=-1,
                derivative_operator=derivative_operator,
                dealiasing_fraction=2 / 3,
            )

    @jax.jit
    def solve(reynolds: float) -> jax.Array:
        stepper = Stepper(2, 1.0, points, t[1] / substeps, diffusivity=1 / reynolds, order=order)
        advance = exponax.repeat(stepper.step_fourier, substeps)
        spectra = exponax.rollout(advance, len(t) - 1, include_init=True)(start)[:, 0]
        return to_x @ jnp.fft.irfft2(spectra) @ to_x.T

    return lambda reynolds: np.asarray(solve(reynolds))


def truth(
    reynolds: np.ndarray, t: np.ndarray = T, points: int = 64, x: np.ndarray = X
) -> np.ndarray:
    """The vorticity [mu, t, x, y]: ETDRK4 in float64 on points² points, in steps of 0.05 for 64."""
    import jax

    with jax.enable_x64():
        solve = exponax(points, round(t[1] / 0.05 * (points / 64) ** 2), t, order=4, x=x)
        return np.array([solve(value) for value in reynolds])
