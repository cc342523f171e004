"""The layout of a projection's file."""

import numpy as np
import safetensors.numpy

from ..problem import Spec, learned_outputs, weak_form
from ..spaces import Projection
from ..support import CheckpointError

_NUMBERS = ("degree", "check_modes", "margin")
_MOST_DEGREE = 12


def write_projection(projection: Projection) -> bytes:
    arrays = {f"functions{index}": own for index, own in enumerate(projection.functions)}
    arrays |= {
        key: np.array(getattr(projection, key), float, ndmin=1)
        for key in (*_NUMBERS, "edges", "spans", "least_errors")
    }
    return safetensors.numpy.save({key: np.ascontiguousarray(own) for key, own in arrays.items()})


def read_projection(spec: Spec, content: bytes) -> Projection:
    """Its shapes are checked, since compiled loops take it."""
    kinds = weak_form(spec).is_continuous
    try:
        stored = {key: own.astype(float) for key, own in safetensors.numpy.load(content).items()}
        degree, check_modes, margin = (stored[key].item() for key in _NUMBERS)
        functions = tuple(stored[f"functions{index}"] for index in range(len(kinds)))
        edges, spans, modes = stored["edges"].ravel(), stored["spans"], len(functions[0])
        least_errors = stored["least_errors"]
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise CheckpointError(f"its projection is corrupt: {error!r}") from None
    cells = len(edges) - 1
    sizes = [cells * degree + (1 if is_continuous else cells) for is_continuous in kinds]
    if not (
        all(np.isfinite(own).all() for own in stored.values())
        and [own.shape for own in functions] == [(modes, size) for size in sizes]
        and spans.shape == least_errors.shape == (len(learned_outputs(spec)),)
        and 2 < check_modes < modes
        and degree in range(1, _MOST_DEGREE)
        and (np.diff(edges) > 0).all()
    ):
        raise CheckpointError("its projection is corrupt: its arrays do not fit its equation")
    return Projection(edges, int(degree), functions, int(check_modes), spans, least_errors, margin)
