"""Fitting the error model: a quantile regression, widened by a conformal margin."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import torch
from jaxtyping import Float64
from numpy import ndarray
from pytorch_optimizer import SOAP
from scipy.linalg import block_diag
from torch import Tensor

from dldmf_model.serving import LARGEST_ESTIMATE, log_error
from dldmf_model.support import Doubles, MuBatch

_WIDTH = 32
_STEPS = (500, 6000)
_ROWS_IN_A_STEP = 512
_LOWEST_QUANTILE = 0.9
_SAMPLES_FOR_A_MEMBER = 400
_CALIBRATION_SHARE = 1 / 3
_LARGEST = 3 * LARGEST_ESTIMATE
_LEAST_MARGIN, _WIDE_MARGIN = math.log(1.1), math.log(1.25)
# A large error comes from the basis, and varies smoothly with μ. A small one is the network's
# noise, so the regression aims above it: by the wide margin up to the first of these, and not at
# all from the second.
_NOISY = (math.log(1e-3), math.log(4e-3))
_NEAR_ZERO = 1e-4


@dataclass(frozen=True)
class _Recipe:
    least_error: float
    """No tolerance that a surrogate is asked for lies below it."""
    steps_for_a_sample: float
    samples_above: int
    """The quantile that is fitted leaves so many above it."""
    highest_quantile: float
    most_members: int
    """The mean of several fits varies less than one, but takes longer to evaluate."""
    coverage: float
    """The share of held-out μ whose errors are within the estimate at all times."""


# Derivatives' errors change abruptly with μ, so a long fit follows single samples.
_RECIPES = {
    "values": _Recipe(2e-5, 1.0, 20, 0.995, 1, 0.99),
    "derivatives": _Recipe(1e-3, 0.6, 2, 0.999, 4, 0.975),
    # For samples that are already bounds, and need only be smoothed.
    "bounds on values": _Recipe(2e-5, 1.0, 1000, 0.9, 1, 0.7),
    "bounds on derivatives": _Recipe(1e-3, 1.0, 1000, 0.9, 1, 0.7),
}


@dataclass(frozen=True)
class Samples:
    """A network's errors at some μ."""

    mu: MuBatch
    errors: Float64[ndarray, "mu output 2 bin"]
    """The largest, with the solver's own added."""
    spans: Float64[ndarray, "mu output"]
    mean_error: Float64[ndarray, " mu"]
    """Relative L2 in the region's times; NaN where the solver failed."""
    worst_error: Float64[ndarray, " mu"]

    def with_failures(self, mu: MuBatch | None) -> "Samples":
        """With more μ in front, whose errors are unknown."""
        if mu is None or not len(mu):
            return self
        mu = mu[: len(self.mu) // 2]
        return replace(
            self,
            mu=np.concatenate([mu, self.mu]),
            errors=np.concatenate(
                [np.full((len(mu), *self.errors.shape[1:]), np.inf), self.errors]
            ),
            spans=np.concatenate(
                [np.tile(np.median(self.spans, axis=0), (len(mu), 1)), self.spans]
            ),
        )


def fit_errors(samples: Samples, kind: str, *, is_point: bool) -> dict[str, Doubles]:
    """The weights of `log_error`, whose exponential is above an output's error for most μ."""
    mu, count = samples.mu, samples.errors.shape[-1]
    scale = np.stack([np.ones_like(samples.spans), samples.spans], axis=-1)[..., None]
    recipe = _RECIPES[kind]
    target = np.log(samples.errors.clip(recipe.least_error * scale, _LARGEST * scale))
    if is_point:
        # In so small a box the error is largest at a corner, and every corner was sampled.
        weights = {name: 0 * value for name, value in _regress(mu, target, 0, 0.5).items()}
        weights["output_bias"] += target.max(axis=0).ravel() + _WIDE_MARGIN
        return weights

    held_out = math.ceil(len(mu) * _CALIBRATION_SHARE)
    aim = target + np.interp(target[:, :, :1], _NOISY, (_WIDE_MARGIN, 0))
    steps = int(np.clip(len(mu) * recipe.steps_for_a_sample, *_STEPS))
    quantile = 1 - recipe.samples_above / (len(mu) - held_out)
    quantile = min(max(quantile, _LOWEST_QUANTILE), recipe.highest_quantile)
    members = range(min(1 + len(mu) // _SAMPLES_FOR_A_MEMBER, recipe.most_members))
    weights = _mean_of(
        [_regress(mu[:-held_out], aim[:-held_out], steps, quantile) for _ in members]
    )
    predicted = log_error(np, weights, mu).reshape(target.shape)
    # The promise is for a μ at all its times, so each μ counts by its worst shortfall. That does no
    # harm once the margin makes the estimate say "unknown".
    shortfall = np.minimum(
        target - predicted, math.log(LARGEST_ESTIMATE) - predicted[:, :, :1]
    ).max(axis=-1)
    rank = math.ceil(recipe.coverage * (held_out + 1))
    if rank <= held_out:
        margin = np.sort(shortfall[-held_out:], axis=0)[rank - 1]
    else:  # With too few samples for that rank, take the worst of them all and add some room.
        margin = shortfall.max(axis=0) + _WIDE_MARGIN
    weights["output_bias"] += np.maximum(margin, _LEAST_MARGIN).repeat(count)
    return weights


def _mean_of(members: list[dict[str, Doubles]]) -> dict[str, Doubles]:
    """One wider network, whose output is the mean of theirs."""
    each = {key: [member[key] for member in members] for key in members[0]}
    return {
        "magnifier": each["magnifier"][0],
        "first": np.hstack(each["first"]),
        "inner": block_diag(*each["inner"]),
        "inner_bias": np.hstack(each["inner_bias"]),
        "output": np.vstack(each["output"]) / len(members),
        "output_bias": np.mean(each["output_bias"], axis=0),
    }


def _regress(mu: MuBatch, target: Doubles, steps: int, last_quantile: float) -> dict[str, Doubles]:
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
    above = 1 - last_quantile
    for step in range(steps):
        # From the median: a high quantile comes down far too slowly once it has overshot.
        quantile = 1 - 0.5 * (2 * above) ** min(1, 1.5 * step / steps)
        optimizer.param_groups[0]["lr"] = 0.02 * (1 - step / steps)
        rows = torch.randperm(len(mu))[:_ROWS_IN_A_STEP]
        shortfall = wanted[rows] - log_error(torch, weights(), given[rows])
        optimizer.zero_grad()
        torch.maximum(quantile * shortfall, (quantile - 1) * shortfall).mean().backward()
        optimizer.step()
    return {name: np.ascontiguousarray(value.detach()) for name, value in weights().items()}
