"""The interfaces of the two parts that can be swapped, and what passes between the parts."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from jaxtyping import Float, Inexact, Int
from torch import Tensor, nn

from ..problem import NetworkSettings, Scales, Spec, TrainingSettings
from ..spaces import Basis, ReducedBasis, make_basis
from ..storage import Checkpoint


@dataclass(frozen=True)
class Blueprint:
    """Everything that fixes a network but its weights. `spec` is less the fields' offsets."""

    spec: Spec
    settings: NetworkSettings
    scales: Scales
    training: TrainingSettings
    """Those that are in force, which may differ from the spec's."""
    reduced_basis: ReducedBasis | None = None
    """For the loss "runs"."""

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> "Blueprint":
        card = checkpoint.card
        centred = checkpoint.spec.centred(card.scales.offset)
        return cls(
            centred, card.network, card.scales, card.training.settings, checkpoint.reduced_basis
        )

    @property
    def basis(self) -> Basis:
        """The spectral one, which the physics loss needs."""
        return make_basis(self.spec, self.settings.modes)

    @property
    def output_basis(self) -> Basis | ReducedBasis:
        """The one whose features the network takes."""
        return self.reduced_basis or self.basis

    @property
    def magnitude(self) -> tuple[float, ...]:
        """Of the fields that have equations."""
        return self.scales.magnitude[: len(self.spec.fields)]


@dataclass(frozen=True)
class Encoded:
    """A batch of μ as the other parts see it. Each entry is [mu, ...]."""

    code: Float[Tensor, "mu code"]
    """h_param."""
    scaled_rates: Float[Tensor, "mu rate"]
    """Each parameter and then a constant, scaled to rates, in float64."""
    start: Float[Tensor, "mu latent"]
    """z₀."""


@dataclass(frozen=True)
class Trajectory:
    """z and dz/dt, as [mu, 1 + time, latent]: first at 0, and then at t [mu or 1, time]."""

    mu: Encoded
    t: Float[Tensor, "#mu time"]
    z: Float[Tensor, "mu times latent"]
    velocity: Float[Tensor, "mu times latent"]


@dataclass(frozen=True)
class Jet:
    """What the physics loss needs of a solution. Spectra are [mu, time, field, mode]."""

    spectrum: Inexact[Tensor, "mu time field mode"]
    rate: Inexact[Tensor, "mu time field mode"]
    derivatives: Mapping[str, Float[Tensor, "mu time point"]] = field(default_factory=dict)
    """Space derivatives on the basis's grid, by name, where they are not to be spectral."""
    start: Inexact[Tensor, "mu 1 field mode"] | None = None
    """The spectrum at t = 0, where the initial condition is not exact."""


class Dynamics(nn.Module, ABC):
    """The latent ODE dz/dt = f(z, h_param). Built from a `Blueprint`."""

    @abstractmethod
    def forward(
        self, mu: Encoded, t: Float[Tensor, "#mu time"]
    ) -> tuple[Float[Tensor, "mu time latent"], Float[Tensor, "mu time latent"]]:
        """z and dz/dt, each [mu, time, latent], at t [mu or 1, time]."""


class Decoder(nn.Module, ABC):
    """Fuses the latent state, h_param and h_x into the solution. Built from a `Blueprint`.

    `initial` is the initial condition as coefficients [mu, field, coefficient].
    """

    points_for_a_time: int
    """How many points cost as much working memory as one more time does."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        reduced = blueprint.reduced_basis
        self.channels = len(reduced.mean if reduced else blueprint.spec.fields)
        """How many things `field` can choose from."""

    @abstractmethod
    def spatial_encoder(self) -> nn.Module:
        """A new module that turns the axes' features into the h_x that `forward` wants."""

    @abstractmethod
    def forward(
        self,
        path: Trajectory,
        h_x: Sequence[Tensor],
        initial: Float[Tensor, "mu field size"],
        field: Int[Tensor, "1"],
    ) -> Float[Tensor, "mu block time *point"]:
        """One field as [mu, block, time, *point]. The path has every block's times in a row."""

    def jet(
        self, path: Trajectory, encoder: nn.Module, initial: Float[Tensor, "mu field size"]
    ) -> Jet:
        """For the physics loss, if the decoder has a spectral basis."""
        raise NotImplementedError

    @abstractmethod
    def matrices(self) -> list[Tensor]:
        """Each layer's weights, from first to last. Fine-tuning factors the inner ones."""
