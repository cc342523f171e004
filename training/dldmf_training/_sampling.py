"""Where in μ and t a network is trained and measured."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from dldmf_model import Spec
from dldmf_model.core import Doubles, Region

# The hard cases lie on and near the box's faces, above all where a coefficient vanishes.
_ON_LOW_FACE = 0.2
_ON_HIGH_FACE = 0.04
MOST_CORNERS = 16


def sample_mu(spec: Spec, region: Region, count: int, rng: np.random.Generator) -> Doubles:
    """Random μ [mu, parameter] in the region, with many on and near its faces."""
    shape = (count, len(spec.parameters))
    unit, kind = rng.random(shape), rng.random(shape)
    thresholds = np.cumsum([_ON_LOW_FACE, _ON_HIGH_FACE, spec.training.near_low_end])
    unit = np.choose(np.searchsorted(thresholds, kind), [0.0, 1.0, unit**4, unit])
    return _place(spec, region, unit)


def corners(spec: Spec, region: Region, rng: np.random.Generator) -> Doubles:
    every = list(product((0.0, 1.0), repeat=len(spec.parameters)))
    return _place(spec, region, rng.permutation(every)[:MOST_CORNERS])


def draw(spec: Spec, boxes: Sequence[Region], count: int, rng: np.random.Generator) -> Doubles:
    """Distinct μ: the boxes' corners, and then about `count` more in a random order."""
    inside = [sample_mu(spec, box, count // len(boxes), rng) for box in boxes]
    mu = np.concatenate(
        [*(corners(spec, box, rng) for box in boxes), rng.permutation(np.concatenate(inside))]
    )
    return mu[np.sort(np.unique(mu, axis=0, return_index=True)[1])]


def _place(spec: Spec, region: Region, unit: Doubles) -> Doubles:
    """Map points of the unit cube into the region, evenly on each parameter's own scale."""
    mu = np.empty_like(unit)
    for column, (name, parameter) in enumerate(spec.parameters.items()):
        low, high = region.mu[name]
        share = unit[:, column]
        value = (
            low * (high / low) ** share if parameter.scale == "log" else low + (high - low) * share
        )
        mu[:, column] = np.where(share == 1, high, np.clip(value, low, high))
    return mu


def sample_times(
    horizon: float, shape: tuple[int, int], focus: str | None, rng: np.random.Generator
) -> Doubles:
    """Stratified times [mu, time], denser near 0, where the transients are."""
    strata = (np.arange(shape[1]) + rng.random(shape)) / shape[1]
    return horizon * strata ** (1.5 if focus == "even" else 3)
