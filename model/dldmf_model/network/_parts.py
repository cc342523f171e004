"""What the network's parts are built from, and the interfaces of the two that can be swapped."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from torch import Tensor, nn

from .._basis import FourierBasis
from .._settings import NetworkSettings, Scales
from .._spec import Spec


@dataclass(frozen=True)
class Blueprint:
    """Everything that fixes a network but its weights."""

    spec: Spec
    settings: NetworkSettings
    scales: Scales

    @property
    def basis(self) -> FourierBasis:
        return FourierBasis(self.spec.domain.x, self.settings.modes)


class Dynamics(nn.Module, ABC):
    """The latent ODE dz/dt = f(z, h_param). Built from a `Blueprint`."""

    @abstractmethod
    def forward(
        self, start: Tensor, code: Tensor, pace: Tensor, t: Tensor
    ) -> tuple[Tensor, Tensor]:
        """z and dz/dt, each [mu, time, latent], from z₀ [mu, latent] and t [mu or 1, time].

        `code` and `pace` are the parameter encoder's outputs.
        """


class Decoder(nn.Module, ABC):
    """Fuses the latent state, h_param and h_x into the solution. Built from a `Blueprint`."""

    @abstractmethod
    def forward(self, z: Tensor, code: Tensor) -> Tensor:
        """Each field's change as coefficients [mu, time, field × coefficient].

        z [mu, 1 + time, latent] starts with z₀, at which the change is exactly zero.
        """

    @abstractmethod
    def matrices(self) -> list[Tensor]:
        """Each layer's weights, from first to last. Fine-tuning factors the inner ones."""

    @abstractmethod
    def fuse(self, coefficients: Tensor, features: Tensor) -> Tensor:
        """u [mu, block, time, point] from [mu, block, time, coefficient] and the blocks' h_x."""
