"""Requests to a model that lives on nodes, and has no solver behind it."""

from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

from ..problem import DataSpec, EvaluationPoints, Reduction, Spec
from ..spaces import CloudReducer, DomainReducer, make_basis
from ..support import Doubles, InvalidRequestError, TooLargeError
from ._axes import LARGEST, at_sensors, check_grid_size, extremes, grid, key_of
from ._options import Mu
from ._query import Grid, Query, QueryChecker

_MOST_POINTS = 1_000_000


class NodalQueryChecker(QueryChecker):
    """With no axes, points or sensors, the answer is on the nodes, in their own order."""

    def __init__(self, spec: DataSpec) -> None:
        super().__init__(spec, cache(partial(CloudReducer, spec.domain)))
        self._domain, self._nodes = spec.domain, spec.domain.nodes.tobytes()
        self._on_nodes = lru_cache(8)(self._at_times)
        self._check_inside = lru_cache(8)(self._refuse_outside)

    def _single(self, mu: Mu, given: dict[str, Any]) -> Query:
        if given["fallback"] == "always":
            raise InvalidRequestError(
                f"{self._spec.name} is a model from data, so it has no solver; drop the fallback"
            )
        if given["reduce"] == "flux":
            raise InvalidRequestError(str(self._domain.reduction_obstacle("flux", None)))
        query = super()._single(mu, given)
        if len(query.where.space) < 2:
            return query
        if (count := len(query.where.t) * query.where.points) > _MOST_POINTS:
            raise TooLargeError(
                f"that is {count:,} points between nodes; the limit is {_MOST_POINTS:,}. Split them"
            )
        points = query.where.coordinates(self._domain)
        self._check_inside(points.tobytes())
        listed = points.reshape(len(query.where.t), -1, points.shape[1])
        return query._replace(where=EvaluationPoints(query.where.t, [listed]))

    def _domain_reduction(self, given: dict[str, Any], along: tuple[str, ...]) -> Reduction | None:
        is_whole = all(given[axis] is None for axis in self._spec.axes)
        if (is_whole or given["over"]) and (
            obstacle := self._domain.reduction_obstacle(given["reduce"], given["over"])
        ):
            raise InvalidRequestError(obstacle)
        return super()._domain_reduction(given, along)

    def _where(
        self, given: dict[str, Any], rows: int, arrays: int, reduction: Reduction | None
    ) -> Grid:
        has_no_axes = given["x"] is None and given["y"] is None and given["z"] is None
        if has_no_axes and given["points"] is None:
            if given["sensors"] is None:
                return self._at_nodes(given["t"], rows, arrays, reduction is not None)
            if len(self._spec.axes) > 1:
                return self._at_sensors(given["t"], given["sensors"], rows, arrays)
        return super()._where(given, rows, arrays, reduction)

    def _at_nodes(self, t: Any, rows: int, arrays: int, is_reduced: bool) -> Grid:
        if t is None:
            raise InvalidRequestError(f"t is missing; {self._spec.name} varies in time")

        def check_size(axes: dict[str, int]) -> None:
            check_grid_size(rows, arrays, is_reduced, axes | {"node": len(self._domain.nodes)})

        if key := key_of([t]):
            check_size({"t": len(t)})
        else:
            key = (grid({"t": t}, check_size).t.tobytes(),)
        return self._on_nodes(key[0], is_reduced)

    def _at_times(self, times: bytes, is_reduced: bool) -> Grid:
        t = np.frombuffer(times)[None]
        ends = extremes("t", t, 0.0, LARGEST)
        if is_reduced:
            return EvaluationPoints(t, [], (times,)), {"t": t.size}, ends
        where = EvaluationPoints(t, [self._domain.listed[None]], (times, self._nodes))
        return where, {"t": t.size, "node": where.points}, ends

    def _at_sensors(self, t: Any, sensors: Any, rows: int, arrays: int) -> Grid:
        """They are listed in one block, so that the network runs once for each time."""
        each, axes = at_sensors(rows, arrays, t, sensors, self._spec.axes)
        places = np.hstack([column[: axes["sensor"]] for column in each.space])
        self._check_inside(places.tobytes())
        where = EvaluationPoints.grid(each.t[:: len(places), 0].copy(), places)
        return where, axes, extremes("t", where.t, 0.0, LARGEST)

    def _refuse_outside(self, content: bytes) -> None:
        points: Doubles = np.frombuffer(content).reshape(-1, len(self._spec.axes))
        if not (is_inside := self._domain.contains(points)).all():
            first = zip(self._spec.axes, points[is_inside.argmin()], strict=True)
            raise InvalidRequestError(
                f"the point {', '.join(f'{axis}={value:g}' for axis, value in first)} lies outside "
                f"the data, which has {self._domain}. Ask between the nodes, or give no "
                "coordinates to get the nodes themselves"
            )


def checker_for(spec: Spec, modes: int) -> QueryChecker:
    """`modes` are the network's, which set what a reduction over the domain costs."""
    if isinstance(spec, DataSpec):
        return NodalQueryChecker(spec)
    return QueryChecker(spec, cache(partial(DomainReducer, make_basis(spec, modes))))
