"""Derived fields from a network: worked out on the basis's grid, as the solver does."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from jaxtyping import Float32, Float64
from numpy import ndarray

from ..problem import EvaluationPoints, Spec
from ..spaces import Basis, make_system
from ..support import Array, CancelCheck, Doubles, MuBatch, Singles, chunks, finite_difference

_VALUES_AT_ONCE = 2**18
_SIDE_AT_ONCE = 2048


def derive(
    spec: Spec,
    basis: Basis,
    differentiate: Callable[[Doubles, EvaluationPoints, int, Sequence[str], CancelCheck], Singles],
    mu: MuBatch,
    where: EvaluationPoints,
    output: int,
    along: Sequence[str],
    raise_if_cancelled: CancelCheck,
) -> Float32[ndarray, "output mu block time *point"]:
    """A derived field and its derivatives, from those that `differentiate` gives of the others."""
    inner = [name for name in along if name not in spec.axes]

    def coefficients(mu: MuBatch, t: Float64[ndarray, "1 time"]) -> dict[str | None, Array]:
        """Of the field itself, and of its derivative along each of `inner`."""
        on_grid = EvaluationPoints.grid(t[0], *basis.axes(t))
        fields = [
            differentiate(mu, on_grid, i, inner, raise_if_cancelled)
            for i in range(len(spec.fields))
        ]
        values = np.stack([f.reshape(*f.shape[:2], t.size, -1) for f in fields], 3, dtype=float)
        start, *changes = basis.from_grid(values)

        def at(name: str | None, change: Array, by: float) -> Array:
            unit = np.array([name == other for other in spec.parameters])
            system = make_system(spec, basis, mu + by * unit)
            spectra = system.outputs(start + by * change, t + by * (name == "t"))
            return basis.to_coefficients(spectra[:, :, output])

        found: dict[str | None, Array] = {None: at(None, 0, 0)}
        for name, change in zip(inner, changes, strict=True):
            step = spec.difference_step(name)
            found[name] = finite_difference(partial(at, name, change), step, found[None])
        return found

    u = np.empty((1 + len(along), len(mu), *where.shape), np.float32)
    times = max(1, _VALUES_AT_ONCE // basis.grid_size)
    for place, tile in where.tiles(times, _SIDE_AT_ONCE):
        for rows in chunks(len(mu), times // tile.t.size):
            raise_if_cancelled()
            with np.errstate(all="ignore"):
                found = coefficients(mu[rows], tile.t.reshape(1, -1))
                for target, name in zip(u, (None, *along), strict=True):
                    features = [
                        basis.feature_slopes(i, x)
                        if axis == name
                        else basis.features(i, x, np.float64)
                        for i, (axis, x) in enumerate(zip(spec.axes, tile.space, strict=True))
                    ]
                    by_block = found[name if name in inner else None].reshape(
                        -1, *tile.t.shape, basis.size
                    )
                    target[rows, *place] = basis.evaluate(by_block, features)
    return u
