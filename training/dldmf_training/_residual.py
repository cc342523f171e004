"""The physics loss: how far a network is from satisfying its equation."""

import torch
from torch import Tensor

from dldmf_model.core import Doubles, System, initial_spectrum
from dldmf_model.network import Network

_INITIAL_WEIGHT = 3.0


def weighted_residual(
    network: Network, mu: Doubles, t: Doubles, horizon: float, late_weight: float
) -> Tensor:
    """The equation's residual at t [mu, time], as reals [mu, time, field, mode, 2].

    Each mode is weighted by T/√(1 + |L|T), L being its linear part and T the horizon: a residual
    in a mode that the equation damps quickly leaves little error behind. A positive `late_weight`
    suits solutions that settle, where each sparse late sample stands for a long stretch; a negative
    one suits unstable flows, which amplify what goes wrong early.

    Where a decoder does not meet the initial condition exactly, its miss is one more time
    (Eq. 15–17 of the paper). Periodicity is always exact, so there is no boundary term.
    """
    blueprint, basis = network.blueprint, network.basis
    spec, like = blueprint.spec, network.initial_state.bias
    initial = like.new_tensor(basis.to_coefficients(initial_spectrum(spec, basis, mu)))
    rows, times = torch.asarray(mu, device=like.device), torch.asarray(t, device=like.device)
    jet = network.jet(rows, times, initial)

    system = System(spec, basis, rows.to(like.dtype))
    residual = jet.rate - system.rate(jet.spectrum, times.to(like.dtype), jet.derivatives)
    by_mode = horizon / (1 + system.linear.abs() * horizon).sqrt()
    by_time = like.new_tensor((t / horizon + 0.003) ** late_weight)[..., None, None]
    magnitude = like.new_tensor(blueprint.magnitude)[:, None]
    residual = residual * (by_mode * by_time / magnitude)
    if jet.start is not None:
        miss = jet.start - basis.from_coefficients(initial)[:, None]
        weight = _INITIAL_WEIGHT * t.shape[1] ** 0.5 / magnitude
        residual = torch.cat([residual, miss * weight], dim=1)
    return torch.view_as_real(residual)
