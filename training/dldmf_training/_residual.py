"""The physics loss: how far a network is from satisfying its equation."""

import torch
from torch import Tensor

from dldmf_model.core import Doubles, System, initial_spectrum
from dldmf_model.network import Network


def weighted_residual(network: Network, mu: Doubles, t: Doubles, horizon: float) -> Tensor:
    """The equation's residual at t [mu, time], as coefficients [mu, time, field, coefficient].

    The initial and boundary conditions are exact, so this is the whole loss. Each mode is weighted
    by T/√(1 + |L|T), L being its linear part and T the horizon: a residual in a mode that the
    equation damps quickly leaves little error behind. Late times weigh more, since each of their
    sparse samples stands for a longer stretch.
    """
    blueprint, basis = network.blueprint, network.basis
    spec, like = blueprint.spec, network.shift_speed
    initial = basis.to_coefficients(initial_spectrum(spec, basis, mu))
    rows, times = torch.asarray(mu, device=like.device), torch.asarray(t, device=like.device)
    spectrum, rate = network.spectrum_and_rate(rows, times, like.new_tensor(initial))

    system = System(spec, basis, rows.to(like.dtype))
    residual = rate - system.rate(spectrum, times.to(like.dtype))
    weight = horizon / (1 + system.linear.abs() * horizon).sqrt()
    weight = weight * like.new_tensor((t / horizon + 0.003) ** (1 / 3))[..., None, None]
    magnitude = like.new_tensor(blueprint.scales.magnitude)[:, None]
    return basis.to_coefficients(residual * (weight / magnitude))
