"""Baselines with a latent ODE whose initial state is auto-decoded: DINO and PIDO."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from dldmf_model.network import Blueprint
from dldmf_model.network._parts import Encoded
from dldmf_model.network.dynamics._neural import NeuralDynamics
from dldmf_model.problem import NetworkSettings

from .. import cdr
from . import family
from .family import (
    GRID,
    IN_T,
    SPEC,
    START,
    TRAINING_MU,
    Trained,
    X,
    fit,
    harmonics,
    join,
    mlp,
    scaled,
)

_LATENT = 16
_ROWS = 16
_DECODING_STEPS = 100


class _LatentModel(nn.Module):
    """The product's neural ODE, and a decoder of (z, x). μ reaches both through the ODE."""

    def __init__(self) -> None:
        super().__init__()
        settings = NetworkSettings(latent=_LATENT, code=3)
        self.dynamics = NeuralDynamics(Blueprint(SPEC, settings, family.SCALES))
        self.decoder = mlp(_LATENT + 8, 1)
        self.start = nn.Parameter(torch.zeros(1, _LATENT))  # Every μ has the same initial field.

    def evolve(self, mu: np.ndarray, start: Tensor, t: Tensor) -> tuple[Tensor, Tensor]:
        return self.dynamics(Encoded(scaled(mu), scaled(mu), start.expand(len(mu), -1)), t)

    def decode(self, z: Tensor, x: Tensor) -> Tensor:
        return self.decoder(join(z[..., None, :], harmonics(x)))[..., 0]

    def trained(self, loss: Callable[[], Tensor], seconds: float) -> Trained:
        fit(self.parameters(), loss, seconds=seconds)

        def predict(mu: np.ndarray) -> np.ndarray:
            start = nn.Parameter(self.start.detach().clone())

            def miss() -> Tensor:
                return (self.decode(start, GRID) - START).square().mean()

            fit([start], miss, steps=_DECODING_STEPS, gentle=True)
            with torch.no_grad():
                return self.decode(
                    self.evolve(mu[None], start, torch.asarray(family.T)[None])[0], X
                )[0].numpy()

        return Trained(predict, lambda: _DECODING_STEPS, _LATENT)


def dino(seconds: float, share: float = 1.0) -> Trained:
    """Fitted to true solutions, at a `share` of the training μ. It never sees the equation."""
    model, mu = _LatentModel(), TRAINING_MU[: round(share * len(TRAINING_MU))]
    data = torch.asarray(cdr.truth(mu, family.T[:IN_T])).float()

    def loss() -> Tensor:
        rows, points = torch.randperm(len(mu))[:_ROWS].numpy(), torch.randperm(len(X))[:32]
        frames = nn.functional.pad(torch.randint(1, IN_T, (len(rows), 5)), (1, 0))
        z, _ = model.evolve(mu[rows], model.start, torch.asarray(family.T)[frames])
        return (
            (model.decode(z, X[points]) - data[rows[:, None], frames][..., points]).square().mean()
        )

    return model.trained(loss, seconds)


def pido(seconds: float) -> Trained:
    """The same model, trained on the equation's residual."""
    model = _LatentModel()

    def loss() -> Tensor:
        mu, t = TRAINING_MU[family.some_rows(_ROWS)], family.times(_ROWS)
        z, velocity = model.evolve(mu, model.start, t)
        u, rate = torch.func.jvp(lambda z: model.decode(z, GRID), (z,), (velocity,))
        initial = (model.decode(model.start, GRID) - START).square().mean()
        return family.residual_loss(u, rate, mu, t) + 9 * initial

    return model.trained(loss, seconds)
