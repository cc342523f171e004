"""Reductions: one number for a whole domain, a region or a boundary."""

from typing import Literal, NamedTuple, TypeAlias

from ..support import unknown
from ._domain import Domain

Reduce: TypeAlias = Literal["mean", "integral", "min", "max", "flux", "minimum", "maximum"]
_SIGNS = {"min": -1, "minimum": -1, "max": 1, "maximum": 1}


class Reduction(NamedTuple):
    """The errors of an integral are given as those of its mean.

    A `flux` is what a field's `div` term carries into the domain, summed over a boundary.
    """

    kind: Reduce
    over: str | None = None
    """A region or a boundary. By default it is the domain, or for a flux all of its boundary."""

    @property
    def sign(self) -> int:
        """1 for the largest value, −1 for the least, and 0 for a sum."""
        return _SIGNS.get(self.kind, 0)

    def gain(self, domain: Domain) -> float:
        """What it makes of a constant 1, and so of an error that is the same everywhere."""
        return domain.measure(self.over) if self.kind == "integral" else 1.0

    def check(self, domain: Domain) -> None:
        """Raise a `ValueError` unless the domain has such a part."""
        known = domain.boundaries if self.kind == "flux" else tuple(domain.parts)
        what = "boundary" if self.kind == "flux" else "region or boundary"
        if not known and (self.over or self.kind == "flux"):
            raise ValueError(f"a periodic domain has no {what}")
        if self.over is not None and self.over not in known:
            raise ValueError(unknown(what, self.over, known))
        if self.over and self.kind != "flux" and not domain.measure(self.over):
            raise ValueError(f"{self.over} is the centre, which has no area; ask for x = 0 instead")


class NamedOutput(NamedTuple):
    """An entry of `[outputs]`: a field at one point, or its reduction."""

    field: str
    at: tuple[float, ...] | None
    reduction: Reduction | None
