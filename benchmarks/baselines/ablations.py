"""The product's own network, and the same with one of its ideas taken out (section 5.6)."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from dldmf_model.network import Blueprint, Network
from dldmf_model.network._parts import Dynamics, Encoded
from dldmf_model.problem import EvaluationPoints, NetworkSettings, Output, TrainingSettings
from dldmf_model.runtime import Surrogate
from dldmf_model.runtime.cuda import TorchBackend
from dldmf_model.solvers import Task
from dldmf_training._residual import weighted_residual

from .. import cdr
from . import family
from .family import SPEC, TRAINING_MU, Trained, fit

_DECODING_STEPS = 100


class _TimeAsCoordinate(Dynamics):
    """z = MLP(t), or with `entangled` MLP(t, h_param): an encoder of time, and no ODE."""

    def __init__(self, settings: NetworkSettings, entangled: bool) -> None:
        super().__init__()
        self._seen = settings.code if entangled else 0
        self.layers = family.mlp(1 + self._seen, settings.latent, hidden=2)

    def forward(self, mu: Encoded, t: Tensor) -> tuple[Tensor, Tensor]:
        def encode(t: Tensor) -> Tensor:
            return self.layers(family.join(4 * t[..., None] - 2, mu.code[:, None, : self._seen]))

        return torch.func.jvp(encode, (t.float(),), (torch.ones_like(t.float()),))


def _loss(network: Network, mu: np.ndarray, count: int = 8) -> Tensor:
    t = family.times(len(mu), count).double().numpy()
    residual = weighted_residual(network, mu, t, SPEC.horizon)
    return residual.square().sum(dim=1).mean()


def _predictor(network: Network) -> Callable[[np.ndarray], np.ndarray]:
    surrogate = Surrogate(SPEC, network.basis, TorchBackend(network, "cpu"))
    return lambda mu: surrogate.solve(
        mu[None], Task(EvaluationPoints.grid(family.T, cdr.X), [Output(0)])
    ).values[0][0, 0]


def _train(network: Network, seconds: float) -> Trained:
    fit(network.parameters(), lambda: _loss(network, TRAINING_MU), seconds=seconds)
    return Trained(_predictor(network))


def _network(settings: NetworkSettings = family.DEFAULTS.network) -> Network:
    training = TrainingSettings(focus=family.DEFAULTS.training.focus)
    return Network(Blueprint(SPEC, settings, family.SCALES, training))


def default(seconds: float) -> Trained:
    return _train(_network(), seconds)


def modal(seconds: float) -> Trained:
    return _train(
        _network(family.DEFAULTS.network.model_copy(update={"dynamics": "modal"})), seconds
    )


def paper(seconds: float) -> Trained:
    """It costs an MLP call for each point, and so takes as few rows in a step as PIDO does."""
    network = _network(SPEC.network)
    fit(
        network.parameters(),
        lambda: _loss(network, TRAINING_MU[family.some_rows(16)], 4),
        seconds=seconds,
    )
    return Trained(_predictor(network))


def time_as_coordinate(seconds: float, entangled: bool = False) -> Trained:
    network = _network()
    network.dynamics = _TimeAsCoordinate(network.blueprint.settings, entangled)
    return _train(network, seconds)


def entangled(seconds: float) -> Trained:
    return time_as_coordinate(seconds, entangled=True)


def auto_decoded(seconds: float) -> Trained:
    """z₀ is a free code for each training μ, and is found by gradient steps for a new one."""
    network = _network()
    codes = nn.Parameter(torch.zeros(len(TRAINING_MU), network.blueprint.settings.latent))
    encode, chosen = network.encode, [codes]
    network.encode = lambda mu: replace(encode(mu), start=chosen[0])
    fit([*network.parameters(), codes], lambda: _loss(network, TRAINING_MU), seconds=seconds)
    answer = _predictor(network)

    def predict(mu: np.ndarray) -> np.ndarray:
        if (known := (mu == TRAINING_MU).all(axis=1)).any():
            chosen[0] = codes[known].detach()
        else:
            chosen[0] = nn.Parameter(codes.detach().mean(dim=0, keepdim=True))
            fit(chosen, lambda: _loss(network, mu[None], 32), steps=_DECODING_STEPS)
        return answer(mu)

    return Trained(predict, lambda: _DECODING_STEPS, codes.shape[1])
