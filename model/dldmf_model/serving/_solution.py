"""What a model answers."""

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
    each derivative, by the name of its variable. An error is None where it is unknown.

    `u` is float32, or float64 for a field that varies little around a large value. The
    derivatives are there only if they were asked for; `jacobian` ends with a parameter axis.
    """

    model: str
    dims: tuple[str, ...]
    u: Values
    source: list[Source]
    error_estimate: list[float | None]
    error_absolute: list[float | None]
    derivative_error: dict[str, list[float | None]] | None = None
    jacobian: Values | None = None
    du_dx: Values | None = None
    du_dy: Values | None = None
    du_dt: Values | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.u.shape
