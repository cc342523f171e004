"""The box of μ that an analysis explores."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from ..problem import ParameterBox
from ..serving import NumericalModel, sides_of

Sides: TypeAlias = Mapping[str, float | Sequence[float]]


def explored_box(model: NumericalModel, given: Sides | None) -> ParameterBox:
    """The model's own region, with `given` parameters fixed at a value or held to [low, high]."""
    sides = sides_of(model.spec, {**model.region.mu, **(given or {})})
    return ParameterBox(model.spec.parameters, sides)
