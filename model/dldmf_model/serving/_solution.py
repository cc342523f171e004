"""What a model answers."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Source: TypeAlias = Literal["surrogate", "solver"]
Values: TypeAlias = NDArray[np.floating[Any]]


@dataclass(slots=True)
class Solution:
    """`u` has the axes `dims`. `source` and the errors have one entry for each μ.

    `error_estimate` is the smallest `tolerance` that u is estimated to keep, and `error_absolute`
    the largest error of any of its values, in its own units. `derivative_error` is the latter for
    each derivative, by the name of its variable, and `output_error` for each named output. An error
    is None where it is unknown.

    `u` is float32, or float64 from a spec, with a state, and for a field that varies little around
    a large value.
    `state` is what a later request carries on from; a batch has one for each μ.
    The derivatives are there only if they were asked for; `jacobian` ends with a parameter axis.
    """

    model: str
    dims: tuple[str, ...]
    u: Values
    source: list[Source]
    error_estimate: list[float | None]
    error_absolute: list[float | None]
    derivative_error: dict[str, list[float | None]] | None = None
    output_error: dict[str, list[float | None]] | None = None
    jacobian: Values | None = None
    du_dx: Values | None = None
    du_dy: Values | None = None
    du_dt: Values | None = None
    state: str | list[str] | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.u.shape


def side_by_side(
    parts: Mapping[str, Solution], dims: tuple[str, ...], shape: tuple[int, ...]
) -> Solution:
    """The answers for some named outputs as one, whose last axis runs over them."""
    own = list(parts.values())

    def joined(name: str, *tail: int) -> Values | None:
        if getattr(own[0], name) is None:
            return None
        arrays = [getattr(part, name).reshape(*shape[:-1], *tail) for part in own]
        return np.stack(arrays, axis=len(shape) - 1)

    def worst(errors: Iterable[list[Any]]) -> list[float | None]:
        return [None if None in each else max(each) for each in zip(*errors, strict=True)]

    by_variable = [part.derivative_error for part in own if part.derivative_error]
    return Solution(
        own[0].model,
        dims,
        np.stack([part.u.reshape(shape[:-1]) for part in own], axis=-1),
        own[0].source,
        worst(part.error_estimate for part in own),
        worst(part.error_absolute for part in own),
        {name: worst(each[name] for each in by_variable) for name in by_variable[0]}
        if by_variable
        else None,
        {name: part.error_absolute for name, part in parts.items()},
        joined("jacobian", -1),
        joined("du_dx"),
        joined("du_dy"),
        joined("du_dt"),
    )
