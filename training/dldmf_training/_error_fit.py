"""Fitting the error model: a quantile regression, widened by a conformal margin."""

import math
from itertools import pairwise

import numpy as np
import torch
from pytorch_optimizer import SOAP
from torch import Tensor

from dldmf_model.core import LARGEST_ESTIMATE, Doubles, log_error

from ._reference import TIMES_IN_A_BIN, Errors, Reference

_WIDTH = 32
_STEPS = 600
_QUANTILE = 0.9
_COVERAGE = 0.99
_CALIBRATION_SHARE = 1 / 3
# No tolerance that a surrogate is asked for lies below the first, or above the second.
_MODELLED = (2e-5, 3 * LARGEST_ESTIMATE)
_LEAST_MARGIN = math.log(1.25)
_ASTRAY = 0.03
_NEAR_ZERO = 1e-4


def fit_error_model(reference: Reference, errors: Errors) -> dict[str, Doubles]:
    """The weights of `log_error`, whose exponential is above the true error for 99% of μ."""
    # Where the solver is unsure, so are we; where it failed, the surrogate is not trusted.
    bound = np.nan_to_num(errors.by_time + reference.error, nan=np.inf).clip(*_MODELLED)
    windows = np.lib.stride_tricks.sliding_window_view(bound, TIMES_IN_A_BIN + 1, axis=1)
    target = np.log(windows[:, ::TIMES_IN_A_BIN].max(axis=-1))

    # Once the network has gone astray, a later agreement with the solver is luck.
    is_astray = target > np.maximum(math.log(_ASTRAY), target[:, :1] + math.log(3))
    target = np.maximum(target, np.maximum.accumulate(np.where(is_astray, target, -np.inf), axis=1))

    mu = reference.mu
    if reference.region.is_point:
        # In so small a box the error is largest at a corner, and every corner was sampled.
        weights = {name: 0 * value for name, value in _regress(mu, target, steps=0).items()}
        weights["output_bias"] += target.max(axis=0) + _LEAST_MARGIN
        return weights | {"bin_ends": reference.bin_ends}

    held_out = math.ceil(len(target) * _CALIBRATION_SHARE)
    weights = _regress(mu[:-held_out], target[:-held_out], _STEPS)
    predicted = log_error(np, weights, mu)
    # The promise is for a μ at all its times, so each μ counts by its worst miss. A miss does no
    # harm where the estimate already says "unknown".
    miss = (np.minimum(target - predicted, math.log(LARGEST_ESTIMATE) - predicted)).max(axis=1)
    rank = math.ceil(_COVERAGE * (held_out + 1))
    # Too few samples for that rank leave only the worst miss of them all, with room to spare.
    margin = np.sort(miss[-held_out:])[rank - 1] if rank <= held_out else miss.max() + _LEAST_MARGIN
    weights["output_bias"] += max(margin, _LEAST_MARGIN)
    return weights | {"bin_ends": reference.bin_ends}


def _regress(mu: Doubles, target: Doubles, steps: int) -> dict[str, Doubles]:
    magnifier = 1 / (_NEAR_ZERO * np.abs(mu).max(axis=0).clip(min=1e-200))
    # The raw inputs' centres and sizes are folded into the first layer.
    inputs = np.concatenate([mu, np.arcsinh(mu * magnifier)], axis=1)
    centre = torch.asarray(inputs.mean(axis=0))
    gain = torch.asarray(1 / np.where(np.ptp(inputs, axis=0) > 0, inputs.std(axis=0), np.inf))
    sizes = (len(centre), _WIDTH, _WIDTH, target.shape[1])
    first, inner, last = (torch.nn.Linear(a, b, dtype=torch.float64) for a, b in pairwise(sizes))
    layers = torch.nn.ModuleList([first, inner, last])
    typical = torch.asarray(np.median(target, axis=0))

    def weights() -> dict[str, Tensor]:
        scaled = first.weight.T * gain[:, None]
        return {
            "magnifier": torch.asarray(magnifier)[None],
            "from_mu": scaled[: mu.shape[1]],
            "from_spread": scaled[mu.shape[1] :],
            "bias": (first.bias - centre @ scaled)[None],
            "inner": inner.weight.T,
            "inner_bias": inner.bias[None],
            "output": last.weight.T,
            "output_bias": (last.bias + typical)[None],
        }

    given, wanted = torch.asarray(mu), torch.asarray(target)
    optimizer = SOAP(layers.parameters(), weight_decay=0.01)
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = 0.02 * (1 - step / steps)
        miss = wanted - log_error(torch, weights(), given)
        optimizer.zero_grad()
        torch.maximum(_QUANTILE * miss, (_QUANTILE - 1) * miss).mean().backward()
        optimizer.step()
    return {name: np.ascontiguousarray(value.detach()) for name, value in weights().items()}
