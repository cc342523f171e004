"""Fitting the error model: a quantile regression, widened by a conformal margin."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from pytorch_optimizer import SOAP
from torch import Tensor

from dldmf_model.core import LARGEST_ESTIMATE, Doubles, log_error

_WIDTH = 32
_STEPS = (500, 6000)  # One for each sample, or three for derivatives, within these.
_ROWS_IN_A_STEP = 512
# So many samples lie above the quantile that is fitted, but it stays within these.
_SAMPLES_ABOVE, _QUANTILES = 20, (0.9, 0.995)
_COVERAGE = 0.99
_CALIBRATION_SHARE = 1 / 3
# No tolerance that a surrogate is asked for lies below the first two, or above the third.
_LEAST_FOR_A_VALUE, _LEAST_FOR_A_DERIVATIVE, _LARGEST = 2e-5, 1e-3, 3 * LARGEST_ESTIMATE
_LEAST_MARGIN, _WIDE_MARGIN = math.log(1.1), math.log(1.25)
# A large error comes from the basis, and varies smoothly with μ. A small one is the network's
# noise, so the regression aims above it: by the wide margin up to the first of these, and not at
# all from the second.
_NOISY = (math.log(1e-3), math.log(4e-3))
_NEAR_ZERO = 1e-4


@dataclass(frozen=True)
class Samples:
    """A network's errors at some μ."""

    mu: Doubles
    errors: Doubles
    """[mu, output, relative or absolute, bin]: the largest, with the solver's own added."""
    spans: Doubles
    """[mu, output]"""
    mean_error: Doubles
    """[mu]: relative L2 in the region's times; NaN where the solver failed."""
    worst_error: Doubles


def fit_errors(samples: Samples, *, is_point: bool, of_values: bool) -> dict[str, Doubles]:
    """The weights of `log_error`, whose exponential is above an output's error for 99% of μ."""
    mu, count = samples.mu, samples.errors.shape[-1]
    scale = np.stack([np.ones_like(samples.spans), samples.spans], axis=-1)[..., None]
    least = _LEAST_FOR_A_VALUE if of_values else _LEAST_FOR_A_DERIVATIVE
    target = np.log(samples.errors.clip(least * scale, _LARGEST * scale))
    if is_point:
        # In so small a box the error is largest at a corner, and every corner was sampled.
        weights = {name: 0 * value for name, value in _regress(mu, target, steps=0).items()}
        weights["output_bias"] += target.max(axis=0).ravel() + _WIDE_MARGIN
        return weights

    held_out = math.ceil(len(mu) * _CALIBRATION_SHARE)
    aim = target + np.interp(target[:, :, :1], _NOISY, (_WIDE_MARGIN, 0))
    steps = int(np.clip(len(mu) * (1 if of_values else 3), *_STEPS))
    weights = _regress(mu[:-held_out], aim[:-held_out], steps)
    predicted = log_error(np, weights, mu).reshape(target.shape)
    # The promise is for a μ at all its times, so each μ counts by its worst miss. A miss does no
    # harm once the margin makes the estimate say "unknown".
    miss = np.minimum(target - predicted, math.log(LARGEST_ESTIMATE) - predicted[:, :, :1]).max(
        axis=-1
    )
    rank = math.ceil(_COVERAGE * (held_out + 1))
    if rank <= held_out:
        margin = np.sort(miss[-held_out:], axis=0)[rank - 1]
    else:  # Too few samples for that rank leave only the worst miss of them all, and some room.
        margin = miss.max(axis=0) + _WIDE_MARGIN
    weights["output_bias"] += np.maximum(margin, _LEAST_MARGIN).repeat(count)
    return weights


def _regress(mu: Doubles, target: Doubles, steps: int) -> dict[str, Doubles]:
    target = target.reshape(len(mu), -1)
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
            "first": torch.cat([scaled, (first.bias - centre @ scaled)[None]]),
            "inner": inner.weight.T,
            "inner_bias": inner.bias[None],
            "output": last.weight.T,
            "output_bias": (last.bias + typical)[None],
        }

    given, wanted = torch.asarray(mu), torch.asarray(target)
    optimizer = SOAP(layers.parameters(), weight_decay=0.01, max_precondition_dim=2 * _WIDTH)
    above = 1 - np.clip(1 - _SAMPLES_ABOVE / len(mu), *_QUANTILES)
    for step in range(steps):
        # From the median: a high quantile comes down far too slowly once it has overshot.
        quantile = 1 - 0.5 * (2 * above) ** min(1, 1.5 * step / steps)
        optimizer.param_groups[0]["lr"] = 0.02 * (1 - step / steps)
        rows = torch.randperm(len(mu))[:_ROWS_IN_A_STEP]
        miss = wanted[rows] - log_error(torch, weights(), given[rows])
        optimizer.zero_grad()
        torch.maximum(quantile * miss, (quantile - 1) * miss).mean().backward()
        optimizer.step()
    return {name: np.ascontiguousarray(value.detach()) for name, value in weights().items()}
