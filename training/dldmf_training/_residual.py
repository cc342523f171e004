"""The physics loss: how far a network is from satisfying its equation."""

import torch
from jaxtyping import Float, Float64
from numpy import ndarray
from torch import Tensor

from dldmf_model.network import Network
from dldmf_model.spaces import initial_spectrum, make_system
from dldmf_model.support import MuBatch

_INITIAL_WEIGHT = 10.0
_BOUNDARY_WEIGHT = 2.0


def weighted_residual(
    network: Network, mu: MuBatch, t: Float64[ndarray, "mu time"], horizon: float
) -> Float[Tensor, "mu term"]:
    """The equation's residual at t [mu, time], as reals [mu, any] whose squares sum to a loss.

    Each mode is weighted by T/√(1 + |L|T), L being its linear part and T the horizon: a residual
    in a mode that the equation damps quickly leaves little error behind.

    What is not met exactly adds its own terms (Eq. 15–18 of the paper): the conditions at a
    bounded domain's ends, and the initial condition of a decoder that does not impose it.
    """
    blueprint, basis = network.blueprint, network.blueprint.basis
    spec, like = blueprint.spec, network.initial_state.bias
    initial = like.new_tensor(basis.to_coefficients(initial_spectrum(spec, basis, mu)))
    rows, times = torch.asarray(mu, device=like.device), torch.asarray(t, device=like.device)
    jet = network.jet(rows, times, initial)

    # In float32 an offset would swallow the field, and polynomials' derivatives their low modes.
    if basis.suits_float32 and not any(blueprint.scales.offset):
        rows, times = rows.to(like.dtype), times.to(like.dtype)
    spectrum = jet.spectrum.to(torch.promote_types(jet.spectrum.dtype, rows.dtype))
    derivatives = {name: values.to(rows.dtype) for name, values in jet.derivatives.items()}
    system = make_system(spec, basis, rows)
    residual = system.residual(spectrum, jet.rate, times, derivatives)

    stiffness = 1 + system.linear.abs() * horizon
    with torch.no_grad():
        for field, order, factor in system.varying_factors(
            system.to_state(spectrum.detach()), times
        ):
            typical = factor.abs().mean(dim=(1, 2), keepdim=True)
            stiffness[:, :, field] += typical * system.symbol(field, order).abs() * horizon
    by_time = like.new_tensor((t / horizon + 0.003) ** blueprint.training.time_power)[
        ..., None, None
    ]
    magnitude = like.new_tensor(blueprint.magnitude)[:, None]
    by_mode = horizon / stiffness.sqrt()
    if slope_weight := blueprint.training.slope_weight:
        by_mode *= (1 + slope_weight**2 * sum(index**2 for index in basis.indices(rows))) ** 0.5
    terms = [residual * (by_mode * by_time / magnitude)]
    if (mismatch := system.boundary_residual(spectrum, times)) is not None:
        # A mismatch at an end leaves an error as lasting as one in the slowest modes.
        terms.append(
            mismatch * (_BOUNDARY_WEIGHT * stiffness[..., 1:2].sqrt() * by_time / magnitude)
        )
    if jet.start is not None:
        mismatch = jet.start - basis.from_coefficients(initial)[:, None]
        terms.append(mismatch * (_INITIAL_WEIGHT * t.shape[1] ** 0.5 / magnitude))
    reals = [torch.view_as_real(term) if term.is_complex() else term for term in terms]
    return torch.cat([term.flatten(1) for term in reals], dim=1) / t.shape[1] ** 0.5
