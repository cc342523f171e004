"""Derived fields from a network: worked out on the basis's grid, as the solver does."""

from collections.abc import Callable, Sequence

import numpy as np

from ._arrays import Array, Doubles, Singles
from ._basis import Basis
from ._blocks import Blocks, spans
from ._discretise import make_system
from ._spec import Spec

_VALUES_AT_ONCE = 2**18
_SIDE_AT_ONCE = 2048


def slope_of_features(basis: Basis, axis: int, x: Doubles) -> Doubles:
    left = basis.intervals[axis][0]
    if basis.is_periodic:
        x = left + (x - left) % basis.lengths[axis]  # Or the nudge could drown in x.
    nudge = 1e-8 * basis.lengths[axis]
    after, before = x + nudge, x - nudge
    rise = basis.features(axis, after, np.float64) - basis.features(axis, before, np.float64)
    return rise / (after - before)[:, None]


def derive(
    spec: Spec,
    basis: Basis,
    differentiate: Callable[[Doubles, Blocks, int, Sequence[str], Callable[[], None]], Singles],
    mu: Doubles,
    where: Blocks,
    output: int,
    along: Sequence[str],
    check: Callable[[], None],
) -> Singles:
    """As `Surrogate.differentiate`, which is given for the fields that have equations."""
    inner = [name for name in along if name not in spec.axes]

    def coefficients(mu: Doubles, t: Doubles) -> dict[str | None, Array]:
        """Of the field itself, and of its derivative along each of `inner`."""
        on_grid = Blocks.grid(t[0], *basis.axes(t))
        fields = [differentiate(mu, on_grid, i, inner, check) for i in range(len(spec.fields))]
        values = np.stack([f.reshape(*f.shape[:2], t.size, -1) for f in fields], 3, dtype=float)
        start, *changes = basis.from_grid(values)

        def at(spectrum: Array, mu: Doubles, t: Doubles) -> Array:
            return basis.to_coefficients(
                make_system(spec, basis, mu).outputs(spectrum, t)[:, :, output]
            )

        found: dict[str | None, Array] = {None: at(start, mu, t)}
        for name, change in zip(inner, changes, strict=True):
            nudge, unit = spec.nudge(name), np.array([name == other for other in spec.parameters])
            moved = at(start + nudge * change, mu + nudge * unit, t + nudge * (name == "t"))
            found[name] = (moved - found[None]) / nudge
        return found

    u = np.empty((1 + len(along), len(mu), *where.shape), np.float32)
    times = max(1, _VALUES_AT_ONCE // basis.grid_size)
    for place, tile in where.tiles(times, _SIDE_AT_ONCE):
        for rows in spans(len(mu), times // tile.t.size):
            check()
            with np.errstate(all="ignore"):
                found = coefficients(mu[rows], tile.t.reshape(1, -1))
                for target, name in zip(u, (None, *along), strict=True):
                    features = [
                        slope_of_features(basis, i, x)
                        if axis == name
                        else basis.features(i, x, np.float64)
                        for i, (axis, x) in enumerate(zip(spec.axes, tile.space, strict=True))
                    ]
                    by_block = found[name if name in inner else None].reshape(
                        -1, *tile.t.shape, basis.size
                    )
                    target[rows, *place] = basis.evaluate(by_block, features)
    return u
