"""Baselines in which time is a coordinate: PINN, P²INN, PI-DeepONet and MAD."""

import copy
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from . import family
from .family import (
    GRID,
    IN_T,
    START,
    TRAINING_MU,
    Trained,
    X,
    fit,
    harmonics,
    join,
    mlp,
    physics,
    scaled,
)

_ROWS = 8
_CODE = 16
_ADAPTING_STEPS = 100
_T = torch.asarray(family.T).float()[None]


def _coordinates(t: Tensor, x: Tensor) -> Tensor:
    """[mu, time, point, 9]"""
    return join(4 * t[..., None, None] - 2, harmonics(x))


def _roll(window: Callable[[Tensor], Tensor]) -> np.ndarray:
    """Two windows on GRID, the second starting where the first ended (section 5.3)."""
    first = window(START)
    return family.resample(torch.cat([first, window(first[-1])[1:]])).numpy()


def pinn(seconds: float) -> Trained:
    """One network for each μ. Each query gets the whole budget that others get for all μ."""
    steps = []

    def predict(mu: np.ndarray) -> np.ndarray:
        layers = mlp(9, 1)

        def field(t: Tensor, x: Tensor = GRID) -> Tensor:
            return layers(_coordinates(t, x))[..., 0]

        steps.append(
            fit(layers.parameters(), lambda: physics(field, mu[None], count=12), seconds=seconds)
        )
        return field(_T, X)[0].detach().numpy()

    return Trained(
        predict, lambda: steps[-1], sum(weights.numel() for weights in mlp(9, 1).parameters())
    )


def p2inn(seconds: float) -> Trained:
    """Separate encoders for μ and for (x, t), and a decoder of both."""
    parts = of_mu, of_place, decoder = nn.ModuleList([mlp(3, 32, 2), mlp(9, 32, 1), mlp(64, 1, 2)])

    def field(mu: np.ndarray, t: Tensor, x: Tensor) -> Tensor:
        return decoder(join(of_mu(scaled(mu))[:, None, None], of_place(_coordinates(t, x))))[..., 0]

    def loss() -> Tensor:
        mu = TRAINING_MU[family.some_rows(_ROWS)]
        return physics(lambda t: field(mu, t, GRID), mu)

    fit(parts.parameters(), loss, seconds=seconds)
    return Trained(torch.no_grad()(lambda mu: field(mu[None], _T, X)[0].numpy()))


def deeponet(seconds: float) -> Trained:
    """A branch for μ and the initial state, and a trunk for (x, t).

    Half of its initial states are its own states from the first window, so that it can roll on.
    """
    parts = branch, trunk = nn.ModuleList([mlp(3 + len(GRID), 64), mlp(9, 64)])

    def field(mu: np.ndarray, start: Tensor, t: Tensor) -> Tensor:
        weights = branch(join(scaled(mu), start - 0.5))
        return (trunk(_coordinates(t, GRID)) * weights[:, None, None]).sum(dim=-1)

    def loss() -> Tensor:
        mu, start = TRAINING_MU[family.some_rows(2 * _ROWS)], START.expand(2 * _ROWS, -1)
        with torch.no_grad():
            reached = field(mu, start, torch.ones(1, 1))[:, 0].clamp(0, 1)
        start = torch.cat([start[:_ROWS], reached[_ROWS:]])
        return physics(lambda t: field(mu, start, t), mu, start, count=2)

    fit(parts.parameters(), loss, seconds=seconds)

    @torch.no_grad()
    def predict(mu: np.ndarray) -> np.ndarray:
        return _roll(lambda start: field(mu[None], start[None], _T[:, :IN_T])[0])

    return Trained(predict)


def mad(seconds: float) -> Trained:
    """A code for each training μ. For each window of a query, code and weights adapt (MAD-LM)."""
    layers, codes = mlp(9 + _CODE, 1), nn.Parameter(0.1 * torch.randn(len(TRAINING_MU), _CODE))

    def field(layers: nn.Module, code: Tensor, t: Tensor) -> Tensor:
        return layers(join(_coordinates(t, GRID), code[:, None, None]))[..., 0]

    def loss() -> Tensor:
        rows = family.some_rows(_ROWS)
        return physics(lambda t: field(layers, codes[rows], t), TRAINING_MU[rows])

    fit([*layers.parameters(), codes], loss, seconds=seconds)

    def predict(mu: np.ndarray) -> np.ndarray:
        nearest = np.linalg.norm(TRAINING_MU - mu, axis=1).argmin()
        own, code = copy.deepcopy(layers), nn.Parameter(codes[nearest][None].detach().clone())

        def window(start: Tensor) -> Tensor:
            def loss() -> Tensor:
                return physics(lambda t: field(own, code, t), mu[None], start, count=12)

            fit([*own.parameters(), code], loss, steps=_ADAPTING_STEPS, gentle=True)
            return field(own, code, _T[:, :IN_T])[0].detach()

        return _roll(window)

    return Trained(
        predict, lambda: 2 * _ADAPTING_STEPS, _CODE + sum(w.numel() for w in layers.parameters())
    )
