"""SVD fine-tuning (section 4.3 of the DLDMF paper), by Levenberg–Marquardt.

Each inner layer of the decoder is factored as U diag(s) Vᵀ, and only s is trained. With so few
unknowns, Gauss–Newton steps reach in seconds what gradient descent does not reach at all.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from dldmf_model.network import Network

from ._objective import Objective, Residual

_ITERATIONS = 60
_POINT_SAMPLES = (1, 96)
_BOX_SAMPLES = (64, 8)
_DAMPING_RANGE = (1e-12, 1e6)


class _Residual(nn.Module):
    """The residual on fixed samples, as a module, so that other weights can be substituted."""

    def __init__(self, network: Network, residual: Residual) -> None:
        super().__init__()
        self.network, self._residual = network, residual

    def forward(self) -> Tensor:
        return self._residual(self.network).flatten()


def tune_singular_values(
    network: Network, objective: Objective, *, outer_layers: bool, report: Callable[[float], None]
) -> int:
    """Fit `network` to the objective in place, and return the number of steps taken."""
    shape = _POINT_SAMPLES if objective.region.is_point else _BOX_SAMPLES
    residual = _Residual(network, objective.sample(shape, np.random.default_rng(0)))

    matrices = network.decoder.matrices()
    chosen = matrices if outer_layers else matrices[1:-1]
    names = [name for name, w in residual.named_parameters() if any(w is c for c in chosen)]
    factors = [
        torch.linalg.svd(residual.get_parameter(name).detach().double(), full_matrices=False)
        for name in names
    ]

    def weights(values: Tensor) -> dict[str, Tensor]:
        parts = values.split([len(factor.S) for factor in factors])
        return {
            name: ((factor.U * part) @ factor.Vh).float()
            for name, factor, part in zip(names, factors, parts, strict=True)
        }

    network.requires_grad_(False)  # Under `no_grad`, SiLU has no second forward derivative.
    values, steps = _levenberg_marquardt(
        lambda values: torch.func.functional_call(residual, weights(values), ()),
        torch.cat([factor.S for factor in factors]),
        report,
    )
    for name, tuned in weights(values).items():
        residual.get_parameter(name).copy_(tuned)
    return steps


def _levenberg_marquardt(
    residual: Callable[[Tensor], Tensor], values: Tensor, report: Callable[[float], None]
) -> tuple[Tensor, int]:
    damping, current = 1e-3, residual(values).double()
    for iteration in range(_ITERATIONS):
        jacobian = torch.func.jacfwd(residual)(values).double()
        normal, gradient = jacobian.T @ jacobian, jacobian.T @ current
        ridge = normal.diagonal().mean() * torch.eye(len(values), device=values.device)
        while True:
            trial = values - torch.linalg.solve_ex(normal + damping * ridge, gradient).result
            if (outcome := residual(trial).double()).norm() < current.norm():
                break
            if (damping := damping * 4) > _DAMPING_RANGE[1]:
                return values, iteration
        values, current, damping = trial, outcome, max(damping / 5, _DAMPING_RANGE[0])
        report((iteration + 1) / _ITERATIONS)
    return values, _ITERATIONS
