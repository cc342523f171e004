"""The decoder for a latent state that is already a field."""

from collections.abc import Sequence

from jaxtyping import Float, Int
from torch import Tensor, nn

from ...support import SpecError
from .._parts import Blueprint, Decoder, Jet, Trajectory


class DirectDecoder(Decoder):
    """u = u₀ + (z − z₀) · h_x. With no weights to fit, it is as right in new states as in old."""

    points_for_a_time = 256

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        self._basis, (self._magnitude, *others) = blueprint.basis, blueprint.magnitude
        if others or blueprint.settings.latent != self._basis.size:
            raise SpecError(
                f"network: the direct decoder needs one field and latent = {self._basis.size}"
            )

    def spatial_encoder(self) -> nn.Module:
        return nn.Identity()

    def matrices(self) -> list[Tensor]:
        return []

    def _coefficients(self, path: Trajectory, initial: Float[Tensor, "mu field size"]) -> Tensor:
        return initial + self._magnitude * (path.z[:, 1:] - path.z[:, :1])

    def forward(
        self,
        path: Trajectory,
        h_x: Sequence[Tensor],
        initial: Float[Tensor, "mu field size"],
        field: Int[Tensor, "1"],
    ) -> Float[Tensor, "mu block time *point"]:
        shape = (initial.shape[0], h_x[0].shape[0], -1, self._basis.size)
        return self._basis.evaluate(self._coefficients(path, initial).reshape(shape), h_x)

    def jet(
        self, path: Trajectory, encoder: nn.Module, initial: Float[Tensor, "mu field size"]
    ) -> Jet:
        both = (self._coefficients(path, initial), self._magnitude * path.velocity[:, 1:])
        return Jet(*(self._basis.from_coefficients(part[:, :, None]) for part in both))
