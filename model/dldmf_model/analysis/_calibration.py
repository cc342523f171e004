"""Fitting μ to sensor readings, by least squares from many starts."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, Unpack, cast

import numpy as np
from jaxtyping import Float64
from numpy import ndarray
from numpy.typing import ArrayLike

from ..serving import DEFAULT_TOLERANCE, LARGEST_ESTIMATE, NumericalModel
from ..support import (
    Doubles,
    InvalidRequestError,
    NotConvergedError,
    OutOfToleranceError,
    as_rows,
    quote,
)
from ._box import Sides, explored_box
from ._fit import Fit
from ._log import LogOptions, model_units
from ._readings import Readings, Sensors, read_readings
from ._signal_files import read_signals
from ._warnings import about_parameters, about_readings

_LEVEL = 0.95
_MOST_ALTERNATIVES = 8


@dataclass(frozen=True)
class Calibration:
    """The best fit. `interval` is at 95%, and holds the noise and the surrogate's own error."""

    model: str
    mu: dict[str, float]
    interval: dict[str, tuple[float, float]]
    alternatives: list[dict[str, float]]
    """Other μ that fit the readings as well."""
    rms_residual: float
    source: str
    warnings: list[str]
    fitted: Float64[ndarray, " reading"]
    """The model's value for each reading."""
    readings: Readings
    """As they were read, with the columns that were taken and the count of blank cells."""


def calibrate(
    model: NumericalModel,
    readings: Readings | str | Path,
    *,
    mu: Sides | None = None,
    field: str | None = None,
    signals: Mapping[str, Any] | str | Path | None = None,
    between: Literal["linear", "hold"] = "linear",
    sensors: Sensors | None = None,
    state: str | None = None,
    initial: Mapping[str, ArrayLike] | None = None,
    report: Callable[[float], None] = lambda _: None,
    **options: Unpack[LogOptions],
) -> Calibration:
    """Fit `model` to readings, or to a CSV or xlsx file or a DataFrame of them.

    `mu` fixes a parameter at a value, or bounds it by [low, high]. The others stay within the
    model's own range. Without a sigma column, the noise is estimated from the residuals.

    Args:
        signals: As a request has them, or a file of them. The readings' own table may have some.
        between: For signals from a file.
        sensors: For a table with a column for each: their places, by column.
        state, initial: What to start from, as in a request.
        options: The model's `units`, and the `start` of timestamps. See `LogOptions`.
    """
    spec, of_signals = model.spec, None
    field = field or spec.outputs[0]
    if _is_table(signals):
        of_signals = partial(read_signals, signals, spec, between=between)
        if options.get("start") is None and state is None:
            options["start"] = of_signals(**options).start
    if _is_table(readings):
        own = (
            []
            if of_signals
            else [name for name in spec.signals if name not in cast(Any, signals or ())]
        )
        readings = read_readings(
            readings,
            spec.axes,
            field,
            is_steady=spec.is_steady,
            sensors=sensors,
            outputs=spec.named_outputs,
            signals=own,
            between=between,
            **options | {"units": model_units(spec, options.get("units"))},
        )
    if not isinstance(readings, Readings):
        raise InvalidRequestError(
            f"readings must be Readings(points, u), a DataFrame or a path; got {quote(readings)}"
        )
    if of_signals:
        until = as_rows("points", readings.points, spec.coordinates)[:, -1].max()
        signals = found = of_signals(until=until, **options)
        readings = replace(readings, skipped=readings.skipped + found.skipped)
    given = {**readings.signals, **cast(Mapping[str, Any], signals or {})}
    request = {"signals": given or None, "state": state, "initial": initial}
    fit = Fit(model, readings, explored_box(model, mu), field, request)
    box, rng = fit.box, np.random.default_rng(0)
    unit = rng.random((fit.candidates, box.free.sum()))
    unit[::2] **= 3  # Solutions change fastest near the low end of a range.
    minima = fit.descend(fit.best_of(box.place(unit)), lambda done: report(done / 2))
    minima += fit.descend(
        fit.along_each_axis(min(minima, key=fit.cost)), lambda done: report(0.5 + done / 2)
    )
    return _conclude(fit, sorted(minima, key=fit.cost), readings)


def _is_table(source: object) -> bool:
    return isinstance(source, (str, os.PathLike)) or hasattr(source, "to_csv")


def _conclude(
    fit: Fit, minima: list[Float64[ndarray, " parameter"]], readings: Readings
) -> Calibration:
    from scipy.special import fdtri, stdtrit

    box, best, free = fit.box, minima[0], fit.box.free
    known: dict[str, Any] = {"tolerance": LARGEST_ESTIMATE, "fallback": "reject"}
    try:
        values, solutions = fit.predictions.solve(
            best[None], **fit.options | ({} if fit.model.has_solver else known)
        )
    except OutOfToleranceError as error:
        raise OutOfToleranceError(f"the best fit cannot be trusted: {error}", error.rows) from None
    fitted, count = values[0], int(free.sum())
    residual, spare = (fit.u - fitted) / fit.sigma, len(fitted) - count
    width = (box.high - box.low)[free]
    left, singular, right = np.linalg.svd(
        fit.jacobian(best) * width / fit.sigma[:, None], full_matrices=False
    )
    # How each reading moves each parameter. What the readings cannot see, they move a long way.
    influence = (right.T / singular.clip(min=1e-9 * singular[0] + 1e-100)) @ left.T * width[:, None]

    scatter = residual @ residual / spare
    variance = max(scatter, 1.0) if fit.has_sigma else scatter
    spread = variance * np.square(influence).sum(axis=1)
    if not fit.has_sigma:
        # The noise may differ between readings, so use the HC3 (sandwich) covariance where it is
        # larger.
        leverage = np.square(left).sum(axis=1).clip(max=0.99)
        spread = np.maximum(spread, np.square(influence * (residual / (1 - leverage))).sum(axis=1))
    if fit.model.has_solver:
        own_error = _own_error(fit, best, fitted)
        bias = np.abs(influence @ own_error)
    else:  # Only the error's size is known, so it is taken to have the worst signs.
        own_error = max(own.error_absolute[0] or 0.0 for own in solutions) / fit.sigma
        bias = np.abs(influence) @ own_error
    reach = stdtrit(spare, (1 + _LEVEL) / 2) * np.sqrt(spread) + bias
    low, high = best.copy(), best.copy()
    low[free], high[free] = best[free] - reach, best[free] + reach
    low, high = low.clip(box.low, box.high), high.clip(box.low, box.high)

    slack = count * fdtri(count, spare, _LEVEL) * variance + 4 * own_error @ own_error
    distinct = [best]
    for other in minima[1:]:
        apart = all(
            (abs(other - known)[free] > np.maximum(reach, 1e-3 * width)).any() for known in distinct
        )
        if apart and fit.cost(other) <= residual @ residual + slack:
            distinct.append(other)
    alternatives = [box.named(other) for other in distinct[1 : 1 + _MOST_ALTERNATIVES]]

    warnings = [f"the readings fit this as well: {_show(other)}" for other in alternatives]
    warnings += [*about_readings(fit, fitted), *about_parameters(box, best, high - low)]
    interval = dict(zip(box.names, zip(low.tolist(), high.tolist(), strict=True), strict=True))
    rms = float(np.sqrt(np.mean((fit.u - fitted) ** 2)))
    return Calibration(
        fit.model.reference,
        box.named(best),
        interval,
        alternatives,
        rms,
        "solver" if any(own.source[0] == "solver" for own in solutions) else "surrogate",
        warnings,
        fitted,
        readings,
    )


def _own_error(
    fit: Fit, mu: Float64[ndarray, " parameter"], fitted: Float64[ndarray, " reading"]
) -> Doubles:
    """The model's error at each reading, in sigmas: measured against the solver."""
    for tolerance in (4e-4, 4e-3):
        exact: dict[str, Any] = {"tolerance": tolerance, "fallback": "always"}
        with suppress(NotConvergedError):
            return (fit.predictions.values(mu, **exact) - fitted) / fit.sigma
    return DEFAULT_TOLERANCE * fitted / fit.sigma


def _show(mu: dict[str, float]) -> str:
    return ", ".join(f"{name}={value:.5g}" for name, value in mu.items())
