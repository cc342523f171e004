"""The paper's decoder, which sees every point of space by itself."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from ...spaces import initial_spectrum
from .._parts import Blueprint, Decoder, Jet, Trajectory

_HARMONICS = 4


def _keep_variance(*layers: Any) -> None:
    """With torch's smaller default, x hardly reaches the output and training stalls at first."""
    for layer in layers:
        nn.init.kaiming_normal_(layer.weight)


class _PointEncoder(nn.Module):
    """h_x [block, *point, width]: an MLP of the smoothest features, periodic if they are."""

    chosen: Tensor

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        width, chosen = blueprint.settings.width, blueprint.basis.low_features(_HARMONICS)
        self.register_buffer("chosen", torch.tensor(chosen), persistent=False)
        self.first = nn.ModuleList(nn.Linear(len(chosen), width) for _ in blueprint.spec.axes)
        self.second = nn.Linear(width, width, bias=False)
        _keep_variance(*self.first, self.second)
        self.second.weight.data *= 0.3

    def forward(self, features: Sequence[Float[Tensor, "block feature _points"]]) -> list[Tensor]:
        parts = [
            layer(along.index_select(1, self.chosen).mT / 2)
            for layer, along in zip(self.first, features, strict=True)
        ]
        hidden = reduce(lambda x, y: x[:, :, None] + y[:, None], parts)
        return [self.second(nn.functional.silu(hidden))]


class ConcatDecoder(Decoder):
    """u = MLP([h_x; z; h_param]) at every (x, t) (Eq. 11 of the paper).

    Its space derivatives come from automatic differentiation, and the initial condition is a term
    of the loss. It costs one MLP call for each value, against the separable one's for each time.
    """

    points_for_a_time = 8
    magnitude: Tensor

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        self._blueprint, settings = blueprint, blueprint.settings
        width = settings.width
        # The first layer is split by input, so that each share runs only as often as it changes.
        self.from_state = nn.Linear(settings.latent, width, bias=False)
        self.from_code = nn.Linear(settings.code, width)
        self.inner = nn.ModuleList(
            nn.Linear(width, width, bias=False) for _ in range(settings.depth - 1)
        )
        _keep_variance(self.from_state, *self.inner)
        # Started at zero, the output tends to stay there: many an equation is met by u = 0.
        middle = np.mean([[p.range for p in blueprint.spec.parameters.values()]], axis=2)
        means = initial_spectrum(blueprint.spec, blueprint.basis, middle)[0, :, 0].real
        self.level = nn.Parameter(torch.tensor(means / blueprint.magnitude).float())
        self.output = nn.Parameter(0.01 * torch.randn(width, len(blueprint.spec.fields)))
        self.register_buffer("magnitude", torch.tensor(blueprint.magnitude), persistent=False)

    def spatial_encoder(self) -> nn.Module:
        return _PointEncoder(self._blueprint)

    def matrices(self) -> list[Tensor]:
        return [self.from_state.weight, *self.inner.parameters(), self.output]

    def _fuse(self, z: Tensor, code: Float[Tensor, "mu code"], h_x: Tensor) -> Tensor:
        """[mu, block, time, point, field] from z [mu, block, time, latent] and h_x."""
        state = self.from_state(z) + self.from_code(code)[:, None, None]
        hidden = nn.functional.silu(state[..., None, :] + h_x.flatten(1, -2)[:, None])
        for layer in self.inner:
            hidden = nn.functional.silu(layer(hidden))
        return hidden @ (self.output * self.magnitude) + self.level * self.magnitude

    def forward(
        self,
        path: Trajectory,
        h_x: Sequence[Tensor],
        initial: Float[Tensor, "mu field size"],
        field: Int[Tensor, "1"],
    ) -> Float[Tensor, "mu block time *point"]:
        z = path.z[:, 1:].reshape(path.z.shape[0], h_x[0].shape[0], -1, path.z.shape[2])
        u = self._fuse(z, path.mu.code, h_x[0])
        if len(self.magnitude) > 1:
            u = u.index_select(-1, field)
        return u.reshape(*z.shape[:3], *h_x[0].shape[1:-1])

    def jet(
        self, path: Trajectory, encoder: nn.Module, initial: Float[Tensor, "mu field size"]
    ) -> Jet:
        spec, basis = self._blueprint.spec, self._blueprint.basis
        z, axes = path.z, basis.axes(path.z)

        def fields(z: Tensor, offset: Float[Tensor, " axis"]) -> Tensor:
            """[mu, time, field, point] on the grid moved by `offset`, one for each axis."""
            moved = [basis.features(i, x[None] + offset[i], z.dtype) for i, x in enumerate(axes)]
            return self._fuse(z[:, None], path.mu.code, encoder(moved)[0])[:, 0].mT

        # Moving every point at once is one forward pass, and never mixes the points' derivatives.
        still, directions = z.new_zeros(len(axes)), torch.eye(len(axes)).to(z)
        u, rate = torch.func.jvp(lambda z: fields(z, still), (z,), (path.velocity,))[:2]
        derivatives = {}
        for name, (field, order) in spec.derivatives.items():
            if field in spec.fields and name in spec.used and any(order):
                function: Callable[[Tensor], Tensor] = lambda offset: fields(z[:, 1:], offset)  # noqa: E731
                for direction, count in zip(directions, order, strict=True):
                    for _ in range(count):
                        function = _along(function, direction)
                derivatives[name] = function(still)[:, :, spec.fields.index(field)]
        derivatives |= {name: u[:, 1:, i] for i, name in enumerate(spec.fields)}
        spectrum = basis.from_grid(u)
        return Jet(spectrum[:, 1:], basis.from_grid(rate[:, 1:]), derivatives, spectrum[:, :1])


def _along(function: Callable[[Tensor], Tensor], direction: Tensor) -> Callable[[Tensor], Tensor]:
    return lambda offset: torch.func.jvp(function, (offset,), (direction,))[1]
