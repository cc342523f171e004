"""The decoder that keeps space out of its MLP."""

from collections.abc import Sequence

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from .._parts import Blueprint, Decoder, Jet, Trajectory


class CoefficientDecoder(Decoder):
    """u = MLP([z; h_param]) · h_x: one MLP call for each time, then one matrix product.

    `scale` is the typical size of each of the MLP's outputs.
    """

    points_for_a_time = 256
    output_scale: Tensor

    def __init__(self, blueprint: Blueprint, scale: Float[Tensor, "channel size"]) -> None:
        super().__init__(blueprint)
        settings, width = blueprint.settings, blueprint.settings.width
        # The first layer is split in two, so that h_param's half runs once for each μ.
        self.from_state = nn.Linear(settings.latent, width, bias=False)
        self.from_code = nn.Linear(settings.code, width)
        # No biases: adding one costs as much as the product, and h_param can stand in for it.
        self.inner = nn.ModuleList(
            nn.Linear(width, width, bias=False) for _ in range(settings.depth - 1)
        )
        self.register_buffer("output_scale", scale.flatten(), persistent=False)
        self.output = nn.Parameter(1e-3 * torch.randn(width, scale.numel()))

    def spatial_encoder(self) -> nn.Module:
        return nn.Identity()

    def matrices(self) -> list[Tensor]:
        return [self.from_state.weight, *self.inner.parameters(), self.output]

    def _hidden(self, z: Tensor, code: Float[Tensor, "mu code"]) -> Tensor:
        hidden = nn.functional.silu(self.from_state(z) + self.from_code(code)[:, None])
        for layer in self.inner:
            hidden = nn.functional.silu(layer(hidden))
        return hidden

    def _of_field(self, change: Tensor, initial: Tensor, field: Int[Tensor, "1"]) -> Tensor:
        """One channel's coefficients, from the change [mu, time, channel × size] of them all."""
        if self.channels > 1:
            change = change.unflatten(2, (self.channels, -1)).index_select(2, field).flatten(2)
            initial = initial.index_select(1, field)
        return change + initial


class SeparableDecoder(CoefficientDecoder):
    """On a spectral basis.

    h_x is the basis itself, so periodicity is exact, and so is the initial condition: the MLP
    gives only the change from it. On a periodic line, a shift with a learned speed carries the
    whole field along x, which leaves the MLP to learn only how its shape changes.
    """

    def __init__(self, blueprint: Blueprint) -> None:
        basis = blueprint.basis
        falloff = torch.tensor(basis.falloff()).float()
        super().__init__(blueprint, torch.outer(torch.tensor(blueprint.magnitude), falloff))
        self._basis, count = basis, len(blueprint.spec.parameters)
        self.shift_speed = nn.Parameter(torch.zeros(count + 1, 1)) if basis.can_translate else None

    def _change(self, z: Tensor, code: Float[Tensor, "mu code"]) -> Tensor:
        """Since t = 0, as [mu, time, field × coefficient]."""
        hidden = self._hidden(z, code)
        return (hidden[:, 1:] - hidden[:, :1]) @ (self.output * self.output_scale)

    def _turns_per_time(self, path: Trajectory) -> Tensor:
        assert self.shift_speed is not None
        return path.mu.scaled_rates @ (self.shift_speed.double() / (2 * torch.pi))

    def forward(
        self,
        path: Trajectory,
        h_x: Sequence[Tensor],
        initial: Float[Tensor, "mu field size"],
        field: Int[Tensor, "1"],
    ) -> Float[Tensor, "mu block time *point"]:
        coefficients = self._of_field(self._change(path.z, path.mu.code), initial, field)
        if self.shift_speed is not None:
            turns = self._turns_per_time(path) @ path.t
            coefficients = self._basis.translate(coefficients, turns[..., None])
        shape = (initial.shape[0], h_x[0].shape[0], -1, self._basis.size)
        return self._basis.evaluate(coefficients.reshape(shape), h_x)

    def jet(
        self, path: Trajectory, encoder: nn.Module, initial: Float[Tensor, "mu field size"]
    ) -> Jet:
        """∂u/∂t is dz/dt pushed forward through the MLP (Eq. 13 of the paper), plus the shift."""
        tangent = nn.functional.pad(path.velocity[:, 1:], (0, 0, 1, 0))  # z₀ does not move.
        change, rate = torch.func.jvp(
            lambda z: self._change(z, path.mu.code), (path.z,), (tangent,)
        )[:2]
        both = torch.stack([change + initial.flatten(1)[:, None], rate])
        both = both.unflatten(3, initial.shape[1:])
        if self.shift_speed is None:
            return Jet(*self._basis.from_coefficients(both))
        speed = self._turns_per_time(path)
        moved = self._basis.translate(both, (speed * path.t)[..., None, None])
        spectrum, rate = self._basis.from_coefficients(moved)
        transport = (speed * self._basis.lengths[0]).to(change.dtype)[..., None, None]
        return Jet(spectrum, rate - transport * self._basis.derivative((1,), change) * spectrum)
