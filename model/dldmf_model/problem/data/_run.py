"""One run, whatever its file's format, and the checks that every run must pass."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float, Float64
from numpy import ndarray

from ...support import Doubles, SpecError, listing

AXES = ("x", "y", "z")
MOST_NODES = 1_000_000
MOST_VALUES = 250_000_000
"""Of all runs, times, fields and nodes together."""

_SAME_NODE = 1e-5  # Of the domain's size: text files often keep only six digits.
_LARGEST_VALUE = 1e18  # Its square must fit a float32.


@dataclass(frozen=True)
class Run:
    nodes: Float64[ndarray, "node axis"]
    t: Float64[ndarray, " time"]
    """Ascending. A steady run has the one time 0."""
    values: Float[ndarray, "time field node"]

    @classmethod
    def checked(
        cls, nodes: Doubles, t: Doubles | None, values: Doubles, fields: Sequence[str]
    ) -> "Run":
        """The times may come in any order. Axes at the end that never vary are dropped."""
        if not 2 <= len(nodes) <= MOST_NODES:
            raise SpecError(f"it has {len(nodes):,} nodes; it needs 2 to {MOST_NODES:,}")
        if not (is_finite := np.isfinite(nodes).all(axis=1)).all():
            raise SpecError(f"node {is_finite.argmin() + 1} has a coordinate that is not finite")
        if not len(varying := np.flatnonzero(np.ptp(nodes, axis=0) > 1e-12 * abs(nodes).max())):
            raise SpecError("its nodes all lie at one point")
        nodes = np.ascontiguousarray(nodes[:, : varying[-1] + 1], float)
        if t is None or len(t) == 1:
            t = np.zeros(1)
        if not (is_valid := np.isfinite(t) & (t >= 0)).all():
            raise SpecError(f"it has the time {t[is_valid.argmin()]:g}; times must be 0 or more")
        if not (is_valid := abs(values) < _LARGEST_VALUE).all():
            time, field, node = map(int, np.unravel_index(is_valid.argmin(), values.shape))
            value, when = values[time, field, node], f", t={t[time]:g}" if len(t) > 1 else ""
            shown = "NaN" if np.isnan(value) else f"{value:g}"
            raise SpecError(
                f"{fields[field]} is {shown} at {place(nodes[node])}{when}; every value must be "
                f"finite and below {_LARGEST_VALUE:g}. Mend the run, or drop its row"
            )
        times, first, inverse = np.unique(t, return_index=True, return_inverse=True)
        for row in np.flatnonzero(first[inverse] != np.arange(len(t))):
            if not np.array_equal(values[row], values[first[inverse[row]]]):
                raise SpecError(f"it has the time {t[row]:g} twice, with different values")
        return cls(nodes, times.astype(float), values[first])

    def on(self, nodes: Float64[ndarray, "node axis"], owner: str) -> "Run":
        """With its values in the order of these nodes, which are those of `owner`."""
        from scipy.spatial import KDTree

        remedy = "Interpolate every run to one set of nodes"
        if self.nodes.shape != nodes.shape:
            raise SpecError(
                f"it is on other nodes: {len(self.nodes):,} in {self.nodes.shape[1]}D, where "
                f"{owner} has {len(nodes):,} in {nodes.shape[1]}D. {remedy}"
            )
        size = np.ptp(nodes, axis=0)
        size = np.maximum(size, _SAME_NODE * size.max())
        if (abs(self.nodes - nodes) <= _SAME_NODE * size).all():
            return replace(self, nodes=nodes)
        distance, order = KDTree(self.nodes / size).query(nodes / size, p=np.inf)
        if distance.max() > _SAME_NODE:
            raise SpecError(
                f"it is on other nodes: it has none at {place(nodes[distance.argmax()])}, where "
                f"{owner} has one. {remedy}"
            )
        if len(np.unique(order)) < len(order):
            raise SpecError(f"some nodes coincide, so they must be in the same order as in {owner}")
        return Run(nodes, self.t, self.values[:, :, order])


def place(point: Doubles) -> str:
    """A point, for a message."""
    return ", ".join(f"{axis}={value:g}" for axis, value in zip(AXES, point, strict=False))


def find_name(wanted: str, names: Collection[str], taken: Collection[str] = ()) -> str | None:
    """The name itself, or else one in another case that is not `taken`: T may be a field."""
    others = (name for name in names if name.lower() == wanted.lower() and name not in taken)
    return wanted if wanted in names else next(others, None)


def missing_field(field: str, names: Collection[str]) -> SpecError:
    return SpecError(f"it has no field {field}; it holds {listing(names) or 'no arrays'}")
