"""The least-squares problem behind a calibration, and the search for its minima."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from jaxtyping import Float64, Shaped
from numpy import ndarray

from ..problem import ParameterBox
from ..serving import Model, NumericalModel
from ..support import (
    Doubles,
    InvalidRequestError,
    MuBatch,
    NonFiniteError,
    NotConvergedError,
    as_list,
    as_rows,
    finite_difference,
    is_sequence,
)
from ._predictions import Predictions
from ._readings import Readings

# The candidates, the points along each parameter through the best fit, and the starts of descents.
# The solver is a thousand times slower than a surrogate, so a spec gets a smaller search, as
# do projected dynamics that take steps.
_SEARCH_OF_A_SURROGATE, _SEARCH_OF_A_SPEC = (1024, 192, 8), (128, 32, 3)
_SPEC_TOLERANCE = 1e-3
_DIFFERENCE_STEP = 1e-2  # Of the range: large beside the error of a solve.
_SEARCHED_READINGS = 400


class Fit:
    def __init__(
        self,
        model: NumericalModel,
        readings: Readings,
        box: ParameterBox,
        field: str | None,
        request: Mapping[str, Any],
    ) -> None:
        """`request` has the signals and the start, if there are any."""
        self.model, self.box = model, box
        points = as_rows("points", readings.points, model.spec.coordinates)
        self.u, self.has_sigma = as_list("u", readings.u), readings.sigma is not None
        sigma = readings.sigma if self.has_sigma else 1.0
        self.sigma = as_list("sigma", sigma if is_sequence(sigma) else [sigma] * len(self.u))
        if not len(points) == len(self.u) == len(self.sigma):
            raise InvalidRequestError("points, u and sigma must have one entry for each reading")
        if not (np.isfinite(self.u) & np.isfinite(self.sigma) & (self.sigma > 0)).all():
            raise InvalidRequestError("every u must be finite, and every sigma finite and positive")
        if not 0 < box.free.sum() < len(points):
            raise InvalidRequestError(
                f"there are {len(points)} readings and {box.free.sum()} free parameters; a fit "
                "needs at least one parameter, and more readings than that"
            )
        outputs = np.array(
            [""] * len(points) if readings.outputs is None else readings.outputs, str
        )
        if outputs.shape != self.u.shape:
            raise InvalidRequestError("outputs must have one entry for each reading")
        if not self.has_sigma:
            self._weigh_kinds(outputs, field)
        self.predictions = Predictions(model, points, outputs, field, request)
        self.at_points = outputs == ""
        is_trained = isinstance(model, Model)
        is_quick = model.projected.is_diagonal if model.projected else is_trained
        self.candidates, self._scanned, self._starts = (
            _SEARCH_OF_A_SURROGATE if is_quick else _SEARCH_OF_A_SPEC
        )
        # A spec's errors must lie well below the readings' noise.
        self.options: dict[str, Any] = {} if is_trained else {"tolerance": _SPEC_TOLERANCE}
        self._search = np.unique(np.linspace(0, len(points) - 1, _SEARCHED_READINGS).astype(int))
        self._searched = self.predictions.take(self._search)
        # The search may use the bare surrogate if it is roughly right nearly everywhere.
        probes = box.uniform(64, np.random.default_rng(1))
        bare = self.options | ({} if model.has_solver else {"fallback": "none"})
        plans = self.predictions.plans(probes, **bare)
        known = np.isfinite([plan.errors[0] for plan in plans]).all(axis=0)
        self._fallback = "none" if known.mean() > 0.9 else "solver"
        if not model.has_solver:
            # The search may cross what the data do not cover. `calibrate` checks where it ends.
            if not known.any():
                self.predictions.values(probes[0])
            self.options, self._fallback = bare, "none"

    def _weigh_kinds(self, outputs: Shaped[ndarray, " reading"], field: str | None) -> None:
        """Readings in different units count by their own spread, and not by their size."""
        spec, kinds = self.model.spec, dict[object, list[str]]()
        for name in np.unique(outputs).tolist():
            own, _, reduction = spec.named_outputs.get(name, (field, None, None))
            has_own_unit = reduction is not None and reduction.kind in ("flux", "integral")
            kinds.setdefault((own, has_own_unit and name), []).append(name)
        for names in kinds.values() if len(kinds) > 1 else ():
            u = self.u[rows := np.isin(outputs, names)]
            self.sigma[rows] = u.std() or abs(u).max() or 1.0

    def cost(self, mu: Float64[ndarray, " parameter"]) -> float:
        miss = self.predictions.values(mu, **self.options) - self.u
        return float(np.square(miss / self.sigma).sum())

    def _rough_costs(self, mu: MuBatch) -> Float64[ndarray, " mu"]:
        few, costs, left = self._search, np.full(len(mu), np.inf), np.arange(len(mu))
        while len(rows := left[:512]):
            try:
                u, _ = self._searched.solve(mu[rows], fallback=self._fallback)
                residual = (u - self.u[few]) / self.sigma[few]
                costs[rows], left = np.square(residual).sum(axis=1), left[len(rows) :]
            except (NotConvergedError, NonFiniteError) as error:
                # A part of the range with no solution, such as a runaway, cannot be the fit.
                left = np.delete(left, error.rows or np.arange(len(rows)))
                if not len(left) and np.isinf(costs).all():
                    raise
        return costs

    def best_of(self, candidates: MuBatch) -> Float64[ndarray, "_best parameter"]:
        costs = self._rough_costs(candidates)
        return candidates[costs.argsort()[: min(self._starts, np.isfinite(costs).sum())]]

    def along_each_axis(
        self, centre: Float64[ndarray, " parameter"]
    ) -> Float64[ndarray, "_best parameter"]:
        """The deepest other dips on the lines through `centre`."""
        dips = []
        line = self.box.place(
            np.linspace(0, 1, self._scanned)[:, None].repeat(self.box.free.sum(), 1)
        )
        for column in np.flatnonzero(self.box.free):
            scan = np.tile(centre, (self._scanned, 1))
            scan[:, column] = line[:, column]
            costs = np.pad(self._rough_costs(scan), 1, constant_values=np.inf)
            is_dip = (costs[1:-1] < costs[:-2]) & (costs[1:-1] <= costs[2:])
            is_dip[abs(scan[:, column] - centre[column]).argmin()] = False
            dips.append(scan[is_dip])
        return self.best_of(np.concatenate([*dips, centre[None]]))

    def descend(
        self, starts: MuBatch, report: Callable[[float], None]
    ) -> list[Float64[ndarray, " parameter"]]:
        from scipy.optimize import least_squares

        box, free = self.box, self.box.free
        width, size = (box.high - box.low)[free], np.abs(self.u - self.u.mean()).max() or 1.0
        weight = self.sigma.min() / (self.sigma * size)

        is_under_way = False

        def at(unit: Doubles) -> Doubles:
            mu = box.low.copy()
            mu[free] += width * unit
            return mu.clip(box.low, box.high)

        def residual(unit: Doubles) -> Doubles:
            try:
                return (self.predictions.values(at(unit), **self.options) - self.u) * weight
            except NotConvergedError:
                if not is_under_way:
                    raise
                return np.full(len(self.u), np.inf)  # scipy then takes a shorter step.

        def slope(unit: Doubles) -> Doubles:
            nonlocal is_under_way
            is_under_way = True
            return self.jacobian(at(unit), is_rough=True) * width * weight[:, None]

        found = []
        for start in starts:
            unit, is_under_way = (start - box.low)[free] / width, False
            found.append(
                at(
                    least_squares(
                        residual, unit, slope, (0, 1), ftol=1e-6, xtol=1e-7, gtol=1e-12, max_nfev=50
                    ).x
                )
            )
            report(len(found) / len(starts))
        return found

    def jacobian(
        self, mu: Float64[ndarray, " parameter"], *, is_rough: bool = False
    ) -> Float64[ndarray, "reading free"]:
        """A rough one only steers the search, so the surrogate's will do wherever its u does."""
        options = self.options
        if is_rough and not any(len(p.solver_rows) for p in self.predictions.plans(mu, **options)):
            options = options | {"fallback": "none"}
        try:
            jacobian = self.predictions.jacobian(mu, **options)
        except NotConvergedError:
            # Near a kink a derivative can be too sharp to promise, and still point the right way.
            jacobian = self._differences(mu)
        return jacobian[:, self.box.free]

    def _differences(
        self, mu: Float64[ndarray, " parameter"]
    ) -> Float64[ndarray, "reading parameter"]:
        box = self.box
        steps = _DIFFERENCE_STEP * np.where(box.free, box.high - box.low, 0.0)
        steps = np.where(mu + steps <= box.high, steps, -steps)

        def u(mu: MuBatch) -> Doubles:
            return self.predictions.solve(mu, **self.options)[0]

        steps = np.where(box.free, steps, 1.0)[:, None]
        return finite_difference(lambda by: u(mu + by * np.diag(box.free)), steps, u(mu[None])).T
