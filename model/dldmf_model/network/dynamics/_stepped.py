"""Latent ODEs with no closed form, integrated by torchdiffeq."""

from abc import abstractmethod
from collections.abc import Callable
from typing import TypeAlias

import torch
from jaxtyping import Float
from torch import Tensor
from torchdiffeq import odeint

from .._parts import Dynamics, Encoded

Field: TypeAlias = Callable[[Tensor], Tensor]


class SteppedDynamics(Dynamics):
    """An ODE that is stepped on a fixed grid anchored at 0, with cubic output between its nodes.

    Adaptive steps, or steps on the requested times, would let an answer depend on the other
    times and on the rest of the batch. A loop cannot be exported, so `advance` and `follow` are,
    and they pass a *path*: z − z₀ at the nodes, as [mu, node, latent].
    """

    step_size: float

    @abstractmethod
    def field(self, mu: Encoded) -> Field:
        """dz/dt as a function of z [mu, any, latent]."""

    def origin(self, mu: Encoded) -> Float[Tensor, "mu 1 latent"]:
        """z₀ as [mu, 1, latent]."""
        return mu.start[:, None]

    def forward(
        self, mu: Encoded, t: Float[Tensor, "#mu time"]
    ) -> tuple[Float[Tensor, "mu time latent"], Float[Tensor, "mu time latent"]]:
        return self.follow(mu, t, self.march(mu, float(t.max())))

    def march(self, mu: Encoded, until: float) -> Float[Tensor, "mu node latent"]:
        field, origin = self.field(mu), self.origin(mu)
        # One node is spare: CUDA divides through a reciprocal, which can round t up to the next.
        nodes = torch.arange(int(until / self.step_size) + 3).to(origin) * self.step_size
        z = odeint(lambda _, z: field(z), origin, nodes, method="rk4")
        return z[:, :, 0].transpose(0, 1) - origin

    def advance(
        self, mu: Encoded, offset: Float[Tensor, "mu latent"]
    ) -> Float[Tensor, "mu latent"]:
        """The next node after `offset` [mu, latent], by the 3/8 rule that torchdiffeq calls rk4."""
        field, z, h = self.field(mu), self.origin(mu) + offset[:, None], self.step_size
        k1 = h * field(z)
        k2 = h * field(z + k1 / 3)
        k3 = h * field(z + k2 - k1 / 3)
        k4 = h * field(z + k1 - k2 + k3)
        return offset + (k1 + 3 * (k2 + k3) + k4)[:, 0] / 8

    def follow(
        self, mu: Encoded, t: Float[Tensor, "#mu time"], path: Float[Tensor, "mu node latent"]
    ) -> tuple[Float[Tensor, "mu time latent"], Float[Tensor, "mu time latent"]]:
        """As `forward`, on a path that reaches past every t."""
        field, origin = self.field(mu), self.origin(mu)
        position = (t / self.step_size)[..., None]
        index, s = position.floor().long(), (position - position.floor()).to(path.dtype)
        index = index.expand(path.shape[0], -1, path.shape[2])
        before, after = origin + path.gather(1, index), origin + path.gather(1, index + 1)
        leaving, arriving = (self.step_size * field(z) for z in (before, after))
        rise = after - before
        bend = (1 - s) * (leaving - rise) - s * (arriving - rise)
        # The curve's own slope, which is f at the nodes. With f between them too, training
        # would learn to exploit the gap between the two.
        slope = rise + (1 - 2 * s) * bend - s * (1 - s) * (leaving + arriving - 2 * rise)
        return before + s * (rise + (1 - s) * bend), slope / self.step_size
