"""The paper's latent dynamics: a neural ODE."""

import math

import torch
from torch import nn

from .._parts import Blueprint, Encoded
from ._stepped import Field, SteppedDynamics

_STEPS_FOR_A_TIME_SCALE = 3
_STEPS_IN_A_HORIZON = (12, 256)


class NeuralDynamics(SteppedDynamics):
    """dz/dt = MLP(z, h_param) (Eq. 10 of the paper)."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        settings, horizon = blueprint.settings, blueprint.spec.horizon
        self.from_state = nn.Linear(settings.latent, settings.width, bias=False)
        self.from_code = nn.Linear(settings.code, settings.width)
        self.output = nn.Linear(settings.width, settings.latent)
        self._rate = blueprint.scales.rate
        fewest, most = _STEPS_IN_A_HORIZON
        wanted = math.ceil(_STEPS_FOR_A_TIME_SCALE * self._rate * horizon)
        self.step_size = horizon / min(max(wanted, fewest), most)

    def field(self, mu: Encoded) -> Field:
        bias = self.from_code(mu.code)[:, None]
        # The decay keeps z bounded, however long it runs.
        return lambda z: self._rate * (self.output(torch.tanh(self.from_state(z) + bias)) - z / 2)
