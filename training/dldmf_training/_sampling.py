"""Where in μ and t a network is trained and measured."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from dldmf_model import Spec
from dldmf_model.problem import ParameterBox, Region, TrainingSettings
from dldmf_model.support import MuBatch


def sample_mu(spec: Spec, region: Region, count: int, rng: np.random.Generator) -> MuBatch:
    """Random μ in the region, with many on and near its faces."""
    box = ParameterBox(spec.parameters, region.mu)
    return box.near_faces(count, rng, spec.training.near_low_end)


def draw(spec: Spec, regions: Sequence[Region], count: int, rng: np.random.Generator) -> MuBatch:
    """Distinct μ: the regions' corners, and then about `count` more in a random order."""
    inside = [sample_mu(spec, region, count // len(regions), rng) for region in regions]
    corners = [ParameterBox(spec.parameters, region.mu).corners(rng) for region in regions]
    mu = np.concatenate([*corners, rng.permutation(np.concatenate(inside))])
    return mu[np.sort(np.unique(mu, axis=0, return_index=True)[1])]


def sample_times(
    horizon: float, shape: tuple[int, int], settings: TrainingSettings, rng: np.random.Generator
) -> Float64[ndarray, "mu time"]:
    """Stratified times, denser near 0, where the transients are."""
    strata = (np.arange(shape[1]) + rng.random(shape)) / shape[1]
    return horizon * strata**settings.time_skew
