"""Boxes of μ as callers give them."""

from collections.abc import Mapping, Sequence

from ..problem import DataSpec, Region, Spec
from ..storage import Checkpoint
from ..support import InvalidRequestError, as_list, in_order, is_sequence, out_of_range_error, quote

# Farther out, a model knows nothing that is worth starting from.
_MOST_RANGES_AWAY = 100
_MOST_HORIZONS = 16


def sides_of(spec: Spec, mu: Mapping[str, float | Sequence[float]]) -> dict[str, list[float]]:
    """[low, high] for each parameter, from a value or such a pair."""
    sides = {}
    given = in_order(tuple(spec.parameters), mu, "mu")
    for (name, parameter), side in zip(spec.parameters.items(), given, strict=True):
        ends = as_list(f"mu.{name}", side if is_sequence(side) else [side, side]).tolist()
        if len(ends) != 2 or ends[0] > ends[1]:
            raise InvalidRequestError(f"mu.{name} is {quote(side)}; give a value or [low, high]")
        reach = _MOST_RANGES_AWAY * max(map(abs, parameter.range))
        low, high = max(parameter.valid[0], -reach), min(parameter.valid[1], reach)
        if parameter.scale == "log":
            low = max(low, parameter.range[0] / _MOST_RANGES_AWAY)
        for end in ends:
            if not low <= end <= high:
                raise out_of_range_error(f"mu.{name}", end, low, high)
        sides[name] = ends
    return sides


def target_region(
    parent: Checkpoint, mu: Mapping[str, float | Sequence[float]], t_max: float | None = None
) -> Region:
    """What a fine-tune is for: a point or a box of μ, and by default the parent's horizon."""
    spec, sides = parent.spec, sides_of(parent.spec, mu)
    if t_max is None:
        t_max = parent.card.validation.region.t_max
    least, most = spec.horizon * 1e-6, _MOST_HORIZONS * spec.horizon
    if spec.is_steady and t_max:
        raise InvalidRequestError(f"t_max was given, but {spec.name} is steady; drop it")
    if not least <= t_max <= most:
        raise out_of_range_error("t_max", t_max, least, most)
    region = Region(mu=sides, t_max=t_max)
    if isinstance(spec, DataSpec):
        _check_within_data(spec, region)
    return region


def _check_within_data(spec: DataSpec, region: Region) -> None:
    is_within = all(
        parameter.range[0] <= end <= parameter.range[1]
        for name, parameter in spec.parameters.items()
        for end in region.mu[name]
    )
    if not (is_within and spec.coverage.start <= region.t_max <= spec.horizon):
        raise InvalidRequestError(
            f"{region} reaches outside the data, {spec.region}, and a model from data can be "
            "tuned only on its runs. Add runs there, and train again"
        )
