"""The size of a network that is fitted to runs, which follows from their basis."""

import math
from dataclasses import replace

from dldmf_model.network import Blueprint
from dldmf_model.spaces import ReducedBasis

# The width and the depth, by the most coefficients that they serve.
_SHAPES = {12: (48, 3), 48: (64, 4), 96: (80, 4), math.inf: (96, 4)}
_FEW_MODES = 14  # With more, something moves through the domain.
_DECAYS, _DECAYS_BESIDE_PAIRS, _DECAYS_FOR_A_RESTART, _MOST_DECAYS = 32, 16, 12, 128
_PAIRS = 20


def sized_for(blueprint: Blueprint, basis: ReducedBasis) -> Blueprint:
    """With that basis. Whatever the spec itself sets stays."""
    spec, scales = blueprint.spec, blueprint.scales
    width, depth = next(
        own for most, own in _SHAPES.items() if basis.size * len(spec.fields) <= most
    )
    given = spec.network.model_dump(exclude_unset=True, exclude={"modes", "dynamics"})
    pairs = _PAIRS if (scales.cycles or basis.size > _FEW_MODES) and not spec.is_steady else 0
    pairs = given.get("turning_pairs", min(pairs, given.get("latent", 3 * pairs) * 3 // 8))
    decays = (_DECAYS_BESIDE_PAIRS if pairs else _DECAYS) + _DECAYS_FOR_A_RESTART * len(
        scales.restarts
    )
    sizes = {"modes": basis.size, "width": width, "depth": depth, "turning_pairs": pairs}
    sizes["latent"] = min(decays, _MOST_DECAYS) + 2 * pairs
    settings = blueprint.settings.model_copy(update=sizes | given)
    return replace(blueprint, settings=settings, reduced_basis=basis)
