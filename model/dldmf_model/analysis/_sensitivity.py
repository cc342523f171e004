"""Sobol indices: which parameters the solution's variance is owed to, over space and time."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from ..problem import ParameterBox
from ..serving import DEFAULT_TOLERANCE, Model, NumericalModel
from ..support import InvalidRequestError, OutOfToleranceError, TooLargeError
from ._box import Sides, explored_box

_FEWEST_REPLICATES = 8
_VALUES_IN_A_REPLICATE = 2**24
_MOST_EVALUATIONS = 10**8
_MOST_OUTPUTS = 10**5
_MOST_UNVOUCHED = 0.1


@dataclass(frozen=True)
class Indices:
    """Each is [parameter, *axes], and NaN where the output does not vary beyond its error."""

    value: Float64[ndarray, " parameter *axes"]
    low: Float64[ndarray, " parameter *axes"]
    high: Float64[ndarray, " parameter *axes"]
    overall: Float64[ndarray, " parameter"]
    """The mean over the outputs that vary, weighted by their variance."""


@dataclass(frozen=True)
class Sensitivity:
    """First-order and total indices with 95% intervals, for outputs with the axes `dims`."""

    model: str
    parameters: list[str]
    dims: tuple[str, ...]
    first: Indices
    total: Indices
    varies: np.typing.NDArray[np.bool_]
    evaluations: int
    unvouched_share: float = 0.0
    """For a model from data: the μ that are outside its data or the tolerance, but were used."""


def sensitivity(
    model: NumericalModel,
    *,
    mu: Sides | None = None,
    evaluations: int | None = None,
    seed: int = 0,
    report: Callable[[float], None] = lambda _: None,
    **request: Any,
) -> Sensitivity:
    """Sobol indices of what `model.solve(**request)` returns, from at least so many evaluations.

    Parameters are independent and uniform over the model's range, each on its own scale. `mu`
    fixes one at a value, or gives it [low, high]. The intervals come from independent replicates.
    By default it takes 100,000 evaluations of a trained model, and 4,096 of a spec.
    """
    from scipy.special import stdtrit
    from scipy.stats import qmc, sobol_indices

    if evaluations is None:
        evaluations = 100_000 if isinstance(model, Model) else 4096
    box = explored_box(model, mu)
    query, count = model.check(box.low, **request), int(box.free.sum())
    if not count or not 0 < evaluations <= _MOST_EVALUATIONS:
        raise InvalidRequestError(
            f"give at least one parameter a range, and 1 to {_MOST_EVALUATIONS:,} evaluations"
        )
    if query.size > _MOST_OUTPUTS:
        raise TooLargeError(
            f"the grid has {query.size:,} outputs; the limit here is {_MOST_OUTPUTS:,}"
        )
    unvouched = 0.0
    if not model.has_solver and query.fallback == "solver":
        unvouched, request = _unvouched_share(model, box, request), request | {"fallback": "none"}
    room = min(evaluations / _FEWEST_REPLICATES, _VALUES_IN_A_REPLICATE / query.size, 2**18) / (
        count + 2
    )
    size = 2 ** max(4, int(math.log2(room)))
    replicates = max(_FEWEST_REPLICATES, math.ceil(evaluations / (size * (count + 2))))

    rng, found, variance, noise = (
        np.random.default_rng(seed),
        [],
        np.zeros(query.size),
        np.zeros(query.size),
    )
    for replicate in range(replicates):
        a, b = np.split(qmc.Sobol(2 * count, seed=rng).random(size), 2, axis=1)
        mixed = np.where(np.eye(count, dtype=bool)[:, None], b, a)
        solution = model.solve(box.place(np.concatenate([a, b, *mixed])), **request)
        u = solution.u.reshape(count + 2, size, -1).transpose(0, 2, 1).astype(float)
        variance += u[:2].var(axis=(0, 2))
        unknown = DEFAULT_TOLERANCE * np.ptp(u)
        by_output = (solution.output_error or {"": solution.error_absolute}).values()
        errors = [np.mean([unknown if e is None else e for e in own]) for own in by_output]
        noise += np.resize(errors, query.size) ** 2
        with np.errstate(all="ignore"):
            result = sobol_indices(func={"f_A": u[0], "f_B": u[1], "f_AB": u[2:]}, n=size)
        found.append(
            [np.reshape(i, (query.size, count)).T for i in (result.first_order, result.total_order)]
        )
        report((replicate + 1) / replicates)

    varies = variance > noise
    mean = np.where(varies, np.mean(found, axis=0), np.nan)
    reach = stdtrit(replicates - 1, 0.975) * np.std(found, axis=0, ddof=1) / math.sqrt(replicates)
    weights = variance[varies] / variance[varies].sum() if varies.any() else None
    first, total = (
        Indices(
            value.reshape(count, *query.shape),
            (value - half).reshape(count, *query.shape),
            (value + half).reshape(count, *query.shape),
            np.full(count, np.nan) if weights is None else value[:, varies] @ weights,
        )
        for value, half in zip(mean, reach, strict=True)
    )
    done = replicates * size * (count + 2)
    return Sensitivity(
        model.reference,
        box.free_names,
        query.dims,
        first,
        total,
        varies.reshape(query.shape),
        done,
        unvouched,
    )


def _unvouched_share(model: NumericalModel, box: ParameterBox, request: dict[str, Any]) -> float:
    """Runs seldom reach every corner of a box, and a few corners hardly move an index."""
    probes = box.uniform(512, np.random.default_rng(0))
    try:
        model.plan(model.check(probes, **request))
    except OutOfToleranceError as error:
        if (share := len(error.rows) / len(probes)) > _MOST_UNVOUCHED:
            raise OutOfToleranceError(
                f"{share:.0%} of the μ to be sampled would be refused, so narrow mu or raise the "
                f"tolerance: {error}"
            ) from None
        return share
    return 0.0
