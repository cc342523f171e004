"""Constants that differ from region to region."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..support import Array, Coordinates, Doubles, SpecError
from ._domain import Domain
from ._expression import PIECEWISE, Call, Expression, call, calls


class Pieces:
    """Which formula of each such constant holds where.

    The regions' edges cut the domain into a grid of cells, and each constant has one formula in
    each cell. Where one region lies inside another, the inner one's holds.
    """

    def __init__(self, domain: Domain) -> None:
        self._domain = domain
        boxes = np.array([domain.intervals, *(box for _, box in domain.regions)])
        self.edges: list[Coordinates] = [np.unique(boxes[:, i]) for i in range(len(domain.axes))]
        """Along each axis: the domain's ends, and the regions'."""
        self._choices: dict[str, Array] = {}

    def join(
        self, name: str, default: Expression | None, by_region: Mapping[str, Expression]
    ) -> Expression:
        """The constant's formula for the whole domain.

        Raises:
            SpecError: It has no value somewhere, or two regions give it one in the same place.
        """
        regions = sorted(by_region, key=self._domain.measure, reverse=True)
        owner = np.full([len(edges) - 1 for edges in self.edges], -1)
        for index, region in enumerate(regions):
            ends = zip(self.edges, self._domain.parts[region], strict=True)
            cells = tuple(slice(*edges.searchsorted(own)) for edges, own in ends)
            outer = regions[last := owner[cells].max()]
            is_inside = (owner[cells] == last).all() and (owner[cells].size < (owner == last).sum())
            if last >= 0 and not is_inside:
                raise SpecError(f"the regions {outer} and {region} overlap, and both set {name}")
            owner[cells] = index
        formulas = [by_region[region] for region in regions]
        if (owner < 0).any():
            if default is None:
                raise SpecError(
                    f"{name} has no value for {self._describe(np.argwhere(owner < 0)[0])}. Extend "
                    "a region over that part, or give a value under [constants]"
                )
            formulas.append(default)
        distinct = {formula: place for place, formula in enumerate(dict.fromkeys(formulas))}
        if len(distinct) == 1:
            return formulas[0]
        self._choices[PIECEWISE + name] = np.array([distinct[f] for f in formulas])[owner]
        return Call(PIECEWISE + name, tuple(distinct))

    def at(self, coordinates: Sequence[Doubles]) -> dict[str, Array]:
        """What `evaluate` needs at these points. A point on an edge counts to the higher side."""
        if not self._choices:
            return {}
        pairs = zip(self.edges, coordinates, strict=True)
        cells = tuple(edges[1:-1].searchsorted(x, "right") for edges, x in pairs)
        return {name: choice[cells] for name, choice in self._choices.items()}

    def variants(self, formula: Expression) -> list[Expression]:
        """What the formula is in each cell, without repeats."""
        used = sorted({part.function for part in calls(formula)} & self._choices.keys())
        if not used:
            return [formula]

        def within(part: Expression, chosen: Mapping[str, int]) -> Expression:
            if not isinstance(part, Call):
                return part
            if part.function in chosen:
                return within(part.arguments[chosen[part.function]], chosen)
            return call(part.function, *(within(inner, chosen) for inner in part.arguments))

        rows = np.unique(np.stack([self._choices[name].ravel() for name in used], 1), axis=0)
        return [within(formula, dict(zip(used, row, strict=True))) for row in rows]

    def _describe(self, cell: Sequence[int]) -> str:
        sides = zip(self._domain.axes, self.edges, cell, strict=True)
        return ", ".join(f"{axis} from {e[i]:.12g} to {e[i + 1]:.12g}" for axis, e, i in sides)
