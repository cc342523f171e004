"""The parameter encoder (Eq. 7 of the DLDMF paper)."""

import math

import torch
from jaxtyping import Float
from torch import Tensor, nn

from ._parts import Blueprint


class ParameterEncoder(nn.Module):
    """From μ in the user's units to its code h_param and its scaled rates.

    The scaled rates are μ and a constant, each scaled to 1/time. Most rates in a PDE are
    proportional to a parameter, so dynamics that are linear in them stop exactly where that
    parameter is zero. They stay in float64, because a rate's rounding error grows with t.
    """

    to_unit: Tensor
    unit_offset: Tensor
    is_log: Tensor
    to_scaled_rates: Tensor
    constant_rate: Tensor

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        parameters = list(blueprint.spec.parameters.values())
        count = len(parameters)
        logs = [parameter.scale == "log" for parameter in parameters]
        ends = [[*map(math.log, p.range)] if p.scale == "log" else p.range for p in parameters]
        low, high = torch.tensor(ends, dtype=torch.float64).T
        largest = torch.tensor([max(map(abs, p.range)) for p in parameters], dtype=torch.float64)
        constant = torch.tensor(
            [0] * count + [1 / (blueprint.spec.horizon or 1)], dtype=torch.float64
        )
        buffers = {
            "to_unit": torch.diag(2 / (high - low)),
            "unit_offset": (low + high) / (low - high),
            "is_log": torch.tensor(logs),
            "to_scaled_rates": torch.eye(count, count + 1).double()
            * blueprint.scales.rate
            / largest[:, None],
            "constant_rate": constant,
        }
        for name, value in buffers.items():
            self.register_buffer(name, value, persistent=False)
        self._any_log = any(logs)
        size = blueprint.settings.code
        self.layers = nn.Sequential(
            nn.Linear(count, size), nn.SiLU(), nn.Linear(size, size), nn.SiLU()
        )

    def forward(
        self, mu: Float[Tensor, "mu parameter"]
    ) -> tuple[Float[Tensor, "mu code"], Float[Tensor, "mu rate"]]:
        position = torch.where(self.is_log, mu.log(), mu) if self._any_log else mu
        scaled = torch.addmm(self.unit_offset, position, self.to_unit)
        code = self.layers(scaled.to(next(self.parameters()).dtype))
        return code, torch.addmm(self.constant_rate, mu, self.to_scaled_rates)
