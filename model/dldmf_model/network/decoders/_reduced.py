"""The separable decoder on a reduced basis."""

from collections.abc import Sequence

import torch
from jaxtyping import Float, Int
from torch import Tensor

from .._parts import Blueprint, Trajectory
from ._separable import CoefficientDecoder


class ReducedDecoder(CoefficientDecoder):
    """h_x is a basis that was taken from runs, and `initial` is their mean in it.

    It does not impose the start, which may be far sharper than anything that follows. The change
    from the mean is scaled by an amplitude, so that a small load's small solution is as accurate.
    """

    to_amplitude: Tensor | None

    def __init__(self, blueprint: Blueprint) -> None:
        assert blueprint.reduced_basis is not None
        super().__init__(blueprint, torch.tensor(blueprint.reduced_basis.spread).float())
        scales, factors = blueprint.scales, None
        if scales.amplitude:
            *slopes, constant = scales.amplitude
            by_rate = [
                *(slope / scales.rate for slope in slopes),
                constant * (blueprint.spec.horizon or 1),
            ]
            factors = torch.tensor(by_rate, dtype=torch.float64)[:, None]
        self.register_buffer("to_amplitude", factors, persistent=False)

    def change(self, path: Trajectory) -> Float[Tensor, "mu time coefficient"]:
        """From the mean, for every channel."""
        hidden = self._hidden(path.z[:, 1:], path.mu.code)
        if self.to_amplitude is not None:
            hidden = hidden * (path.mu.scaled_rates @ self.to_amplitude).to(hidden.dtype)[:, None]
        return hidden @ (self.output * self.output_scale)

    def forward(
        self,
        path: Trajectory,
        h_x: Sequence[Tensor],
        initial: Float[Tensor, "mu field size"],
        field: Int[Tensor, "1"],
    ) -> Float[Tensor, "mu block time *point"]:
        coefficients, (features,) = self._of_field(self.change(path), initial, field), h_x
        shape = (initial.shape[0], features.shape[0], -1, initial.shape[2])
        return coefficients.reshape(shape) @ features
