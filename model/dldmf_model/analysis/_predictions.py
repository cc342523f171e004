"""A model's values for some readings, of which some may be of named outputs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float64, Shaped
from numpy import ndarray

from ..serving import NumericalModel, Plan, Solution
from ..support import Array, Doubles, MuBatch, Rows


class Predictions:
    """`request` has the options that every solve shares, such as its signals."""

    def __init__(
        self,
        model: NumericalModel,
        points: Float64[ndarray, "reading coordinate"],
        outputs: Shaped[ndarray, " reading"],
        field: str | None,
        request: Mapping[str, Any],
    ) -> None:
        self.model, self.points, self._outputs = model, points, outputs
        self._field, self._shared = field, request
        self._requests: list[tuple[Rows, dict[str, Any], Any]] = []
        """The readings that each answers, and their places in its flattened values."""
        if len(rows := np.flatnonzero(outputs == "")):
            self._requests.append((rows, {"points": points[rows], "field": field}, slice(None)))
        if len(rows := np.flatnonzero(outputs != "")):
            names, column = np.unique(outputs[rows], return_inverse=True)
            own: dict[str, Any] = {"outputs": names.tolist()}
            if not model.spec.is_steady:
                own["t"], time = np.unique(points[rows, -1], return_inverse=True)
                column = column + time * len(names)
            self._requests.append((rows, own, column))

    def take(self, rows: Rows) -> "Predictions":
        return Predictions(
            self.model, self.points[rows], self._outputs[rows], self._field, self._shared
        )

    def plans(self, mu: MuBatch, **options: Any) -> list[Plan]:
        model = self.model
        return [
            model.plan(model.check(mu, **own, **self._shared, **options))
            for _, own, _ in self._requests
        ]

    def solve(
        self, mu: MuBatch, **options: Any
    ) -> tuple[Float64[ndarray, "mu reading"], list[Solution]]:
        solutions = list(map(self.model.answer, self.plans(mu, **options)))
        return self._joined([own.u.reshape(len(mu), -1) for own in solutions]), solutions

    def values(
        self, mu: Float64[ndarray, " parameter"], **options: Any
    ) -> Float64[ndarray, " reading"]:
        return self.solve(mu[None], **options)[0][0]

    def jacobian(
        self, mu: Float64[ndarray, " parameter"], **options: Any
    ) -> Float64[ndarray, "reading parameter"]:
        solutions = self.solve(mu[None], derivatives=(), **options)[1]
        return self._joined(
            [np.reshape(np.asarray(own.jacobian), (-1, len(mu))).T for own in solutions]
        ).T

    def _joined(self, parts: Sequence[Array]) -> Doubles:
        found = np.empty((len(parts[0]), len(self.points)))
        for (rows, _, places), own in zip(self._requests, parts, strict=True):
            found[:, rows] = own[:, places]
        return found
