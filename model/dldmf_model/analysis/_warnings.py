"""Warnings about a calibration: outliers, a poor fit, and parameters that are not determined."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from ..problem import ParameterBox
from ..serving import Model
from ..support import listing
from ._fit import Fit

_OUTLIER = 30  # Times the median residual, which is 20 deviations of normal noise.
_LEAST_OUTLIER = 0.02  # Of the readings' typical size.


def about_readings(fit: Fit, fitted: Float64[ndarray, " reading"]) -> Iterator[str]:
    from scipy.special import fdtri

    model, spec = fit.model, fit.model.spec
    space = dict(zip(spec.coordinates, fit.predictions.points.T, strict=True))
    latest = space.pop("t", np.zeros(1)).max()
    horizon = (
        model.card.validation.measured.t_max if isinstance(model, Model) else 1.5 * spec.horizon
    )
    if latest > horizon and not spec.signals:
        yield f"t reaches {latest:g}, and the model only {horizon:g}; are the units the model's?"
    for (name, values), (left, right) in zip(space.items(), spec.domain.intervals, strict=True):
        if np.abs(values - (left + right) / 2).max(where=fit.at_points, initial=0) > 1.5 * (
            right - left
        ):
            yield f"{name} wraps around [{left:g}, {right:g}]; are the units the model's?"

    residual = fit.u - fitted
    weighted, spare = residual / fit.sigma, len(fitted) - fit.box.free.sum()
    is_far = (abs(weighted) > _OUTLIER * np.median(abs(weighted))) & (
        abs(residual) > _LEAST_OUTLIER * np.median(abs(fit.u))
    )
    if is_far.any():
        numbers = listing(is_far.nonzero()[0] + 1)
        yield f"these readings, counted from 1, are far off the fit: {numbers}"
    scatter = weighted @ weighted / spare
    if fit.has_sigma and scatter > fdtri(spare, 1e9, 0.999):
        yield f"the residuals are {scatter**0.5:.2g} times sigma: the model may not suit them"
    elif not fit.has_sigma and np.square(residual).mean() > fit.u.var() / 2:
        yield "the fit explains under half of the readings' variance: the model may not suit them"


def about_parameters(
    box: ParameterBox, best: Float64[ndarray, " parameter"], widths: Float64[ndarray, " parameter"]
) -> Iterator[str]:
    for name, value, width, least, most in zip(
        box.names, best, widths, box.low, box.high, strict=True
    ):
        if least < most and width > (most - least) / 2:
            yield f"the readings hardly determine {name}"
        elif least < most and min(value - least, most - value) < 1e-4 * (most - least):
            yield f"{name} is at a bound, {value:.4g}; the best fit may lie beyond it"
