"""The layout of a reduced basis's file."""

import numpy as np
import safetensors.numpy

from ..problem import NodeCloud, Spec, learned_outputs
from ..spaces import ReducedBasis, basis_on
from ..support import CheckpointError

_ARRAYS = ("nodes", "functions", "mean", "spread")


def write_basis(basis: ReducedBasis) -> bytes:
    return safetensors.numpy.save(
        {key: np.ascontiguousarray(getattr(basis, key)) for key in _ARRAYS}
    )


def read_basis(spec: Spec, modes: int, content: bytes) -> ReducedBasis:
    """One with so many modes, whose shapes are checked."""
    try:
        stored = safetensors.numpy.load(content)
        nodes, *others = arrays = [stored[key] for key in _ARRAYS]
    except (safetensors.SafetensorError, KeyError, TypeError) as error:
        raise CheckpointError(f"its basis is corrupt: {error!r}") from None
    by_channel = (len(learned_outputs(spec)), modes)
    listed = spec.domain.nodes if isinstance(spec.domain, NodeCloud) else None
    of_nodes = (max(nodes.size, 2),) if listed is None else listed.shape
    shapes = [of_nodes, (modes, of_nodes[0]), by_channel, by_channel]
    for key, values, shape in zip(_ARRAYS, arrays, shapes, strict=True):
        if values.shape != shape or not np.isfinite(values).all():
            raise CheckpointError(f"its basis is corrupt: {key} must be finite and {shape}")
    if listed is None and (np.diff(nodes) <= 0).any():
        raise CheckpointError("its basis is corrupt: its nodes are not in order")
    return basis_on(spec.domain, nodes.astype(float), *others)
