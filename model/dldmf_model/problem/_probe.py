"""A problem's formulas at its start, for questions that need no solution."""

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from ..support import Array, MuBatch
from ._domain import Domain
from ._expression import evaluate
from ._profile import Sampled
from ._spec import Spec

_PROBES = 61


def interior_points(domain: Domain) -> Float64[ndarray, "point axis"]:
    """Points spread over the domain, and one in each of its regions."""
    low, high = np.transpose(domain.intervals)
    shares = (0.5 + np.arange(_PROBES)[:, None] * np.sqrt([2, 3, 5])[: len(low)]) % 1
    centres = [np.mean(box, axis=1) for _, box in domain.regions]
    return np.vstack([low + shares * (high - low), *centres])


class _Zeros(dict[str, Array]):
    def __missing__(self, name: str) -> Array:
        return np.zeros(1)


def start_values(
    spec: Spec, mu: MuBatch, points: Float64[ndarray, "point axis"], t: Array = 0.0
) -> dict[str, Array]:
    """What `evaluate` needs to give [mu, point], with each field at its start and at rest.

    Slopes and auxiliary unknowns count as 0, and a field from a file as the mean of its samples.
    """
    values = _Zeros(zip(spec.parameters, mu.T[..., None], strict=True))
    values |= zip(spec.axes, points.T, strict=True)
    values |= spec.pieces.at(list(points.T)) | {"t": np.asarray(t)}
    with np.errstate(all="ignore"):
        for field, start in zip(spec.fields, spec.initial, strict=True):
            found = start.mean() if isinstance(start, Sampled) else evaluate(start, values)
            values[field] = found + np.zeros(len(points))
    return values
