"""Latent dynamics for flows that never settle, made to extrapolate in time."""

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from ...spaces import initial_spectrum
from ...support import SpecError
from .._parts import Blueprint, Encoded
from ._stepped import Field, SteppedDynamics

_PRODUCTS = 3
_LINEAR_TERMS = 2
_STEPS_IN_A_HORIZON = 80
_LARGEST_RATE = 10.0
_REUSES_OF_A_PATH = 40


class QuadraticDynamics(SteppedDynamics):
    """dz/dt = b + Σ gᵢ(h_param) Lᵢ[z] + Σ Aⱼ[z] Bⱼ[z]: convolutions of a latent plane field z.

    Every convolution, the gains g and the source b are learned; none is read off the equation.
    Being the same at every point, they learn from all of the domain at once, and so they hold in
    states that training never saw. The price: a step costs as much as a coarse solver's.
    """

    start: Tensor
    waves: Tensor
    to_grid: Tensor
    from_grid: Tensor
    quarter_turn: Tensor

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        spec, basis, settings = blueprint.spec, blueprint.basis, blueprint.settings
        if not (len(spec.axes) == 2 and len(spec.fields) == 1 and spec.has_fixed_start):
            raise SpecError("network: quadratic dynamics need one 2D field with a fixed start")
        if settings.latent != basis.size:
            raise SpecError(f"network: quadratic dynamics need latent = {basis.size}")
        modes, count = basis.modes, _LINEAR_TERMS + 2 * _PRODUCTS
        self.filters = nn.Parameter(0.1 * torch.randn(count, 4, modes, modes))
        self.steepness = nn.Parameter(torch.linspace(-0.5, 0.5, count)[torch.randperm(count)])
        self.gains = nn.Linear(settings.code, _LINEAR_TERMS)
        self.source = nn.Parameter(torch.zeros(2 * modes, 2 * modes))
        self.step_size, self._rate = spec.horizon / _STEPS_IN_A_HORIZON, blueprint.scales.rate
        self._reuses = 0

        mu = np.zeros((1, len(spec.parameters)))
        start = basis.to_coefficients(initial_spectrum(spec, basis, mu)) / blueprint.magnitude[0]
        features, index = basis.features(0, basis.axes(mu)[0], np.float64), np.arange(modes)
        turn = np.kron([[0, 1], [-1, 0]], np.diag(np.sign(index)))
        buffers = {
            "start": start,
            "waves": np.hypot(index[:, None], index).clip(min=1),
            "to_grid": features,
            "from_grid": np.linalg.pinv(features),
            "quarter_turn": turn,
        }
        for name, value in buffers.items():
            self.register_buffer(name, torch.asarray(value, dtype=torch.float32), persistent=False)

    def origin(self, mu: Encoded) -> Float[Tensor, "mu 1 latent"]:
        return self.start.expand(mu.code.shape[0], -1, -1)

    def field(self, mu: Encoded) -> Field:
        sized = self.filters * self.waves ** self.steepness[:, None, None, None]
        filters, gains = sized.tile(2, 2), self.gains(mu.code)[:, None, :, None, None]
        turn = self.quarter_turn

        def rate(z: Tensor) -> Tensor:
            square = z.unflatten(-1, self.source.shape)
            # A convolution scales each mode and turns its phase, along x and along y.
            turned = torch.stack([square, square @ turn], dim=2)
            turned = torch.cat([turned, turn.mT @ turned], dim=2)
            filtered = (filters * turned[:, :, None]).sum(dim=3)
            linear = (gains * filtered[:, :, :_LINEAR_TERMS]).sum(dim=2)
            left, right = (self.to_grid.mT @ filtered[:, :, _LINEAR_TERMS:] @ self.to_grid).chunk(
                2, 2
            )
            products = self.from_grid.mT @ (left * right).sum(dim=2) @ self.from_grid
            total = (self.source + 0.1 * linear + 0.1 * products).flatten(2)
            return self._rate * total.clamp(-_LARGEST_RATE, _LARGEST_RATE)

        return rate

    def forward(
        self, mu: Encoded, t: Float[Tensor, "#mu time"]
    ) -> tuple[Float[Tensor, "mu time latent"], Float[Tensor, "mu time latent"]]:
        """In training the field is fitted on states that the flow visited a little earlier.

        It should obey the equation in any state, so no gradient needs to pass back through time,
        and one costly path serves for many steps.
        """
        if not self.training:
            return super().forward(mu, t)
        with torch.no_grad():
            if not self._reuses:
                self._visited, self._reuses = self.march(mu, float(t.max())), _REUSES_OF_A_PATH
            self._reuses -= 1
            reached = (self._visited.shape[1] - 2) * self.step_size
            z, _ = self.follow(mu, t.clamp(max=reached), self._visited)
        return z, self.field(mu)(z)
