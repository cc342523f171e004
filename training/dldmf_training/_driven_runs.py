"""The solver's runs under random signals, which projected dynamics are built from and judged by."""

from collections.abc import Callable, Iterable, Iterator
from itertools import starmap
from typing import NamedTuple

import numpy as np

from dldmf_model import Spec
from dldmf_model.problem import (
    ANY_ERROR,
    EvaluationPoints,
    Goal,
    Profile,
    Result,
    Series,
    learned_outputs,
    weak_form,
)
from dldmf_model.solvers import Solved, SolverJob, SolverRecipe, Task
from dldmf_model.spaces import YOUNGEST
from dldmf_model.support import Coordinates, Doubles, MuBatch

_SAMPLES, _TIMES_IN_A_PIECE = 10, 4
_DURATIONS = (0.05, 1.0, 1.0, 20.0)  # In horizons.
_GAP_DECADES, _AGE_DECADES = 1.5, 1.5
_SHARE_OF_DEFAULTS = 0.1


class DrivenRun(NamedTuple):
    mu: MuBatch
    signals: dict[str, Series]
    t: Coordinates
    results: list[Result]
    """One for each of the `learned_outputs`."""
    edges: Coordinates | None
    """Of the solver's mesh, unless it failed."""
    failure: str | None


def random_signals(
    spec: Spec, rng: np.random.Generator, *, is_harsh: bool
) -> tuple[dict[str, Series], Coordinates]:
    """Steps and ramps of many lengths that reach the ends of their ranges, and times to read.

    If it `is_harsh`, all are steps, and each is read as soon as any ever is.
    """
    gaps = 10 ** -rng.uniform(0, _GAP_DECADES, _SAMPLES)
    # A wave comes to no rest, and each of its cycles costs the solver as much as the first.
    is_short = is_harsh or not weak_form(spec).is_parabolic
    gaps *= spec.horizon * rng.choice(_DURATIONS[: 2 if is_short else None]) / gaps.sum()
    t, signals = np.r_[0, gaps.cumsum()], {}
    for name, ((low, high), _) in spec.signals.items():
        if is_harsh or rng.random() > _SHARE_OF_DEFAULTS:
            shares = rng.uniform(-0.2, 1.2, len(t)).clip(0, 1)
            signals[name] = Series(t, low + (high - low) * shares, is_harsh or rng.random() < 0.6)
    ages = gaps[:, None] * 10 ** -rng.uniform(0, _AGE_DECADES, (_SAMPLES, _TIMES_IN_A_PIECE))
    ages[:, 0] *= not is_harsh
    times = t[:-1, None] + np.maximum(ages, YOUNGEST * spec.horizon)
    return signals, np.unique(np.r_[np.minimum(times, t[1:, None]).ravel(), t[-1]])


def driven_runs(
    spec: Spec,
    mu: Iterable[Doubles],
    x: Coordinates,
    tolerance: float,
    rng: np.random.Generator,
    run: Callable[[Iterable[SolverJob]], Iterable[tuple[SolverJob, list[Solved]]]],
    harsh: int = 0,
) -> Iterator[DrivenRun]:
    """One for each μ, read at the places `x`. `run` is `Workers.run`, with its limits.

    The first few get `harsh` signals.
    """
    outputs, goal = learned_outputs(spec), Goal(1.0, tolerance)

    def job(index: int, row: Doubles) -> SolverJob:
        signals, t = random_signals(spec, rng, is_harsh=index < harsh)
        keys = tuple((name, series.key) for name, series in signals.items())
        tasks = [
            Task(
                EvaluationPoints.grid(t, *([] if own.is_flux else [x])),
                [own],
                [ANY_ERROR if own.field in spec.rate_fields else goal],
            )
            for own in outputs
        ]
        end = EvaluationPoints.grid(t[-1:], x[:1])
        tasks.append(Task(end, outputs[:1], [goal], keeps_ends=True))
        return SolverJob(SolverRecipe.of(spec, None)._replace(signals=keys), row[None], tasks)

    for (recipe, rows, tasks, _), solved in run(starmap(job, enumerate(mu))):
        profile = (solved[-1].results[0].ends or {}).get(0, [None])[0]
        yield DrivenRun(
            rows,
            {name: Series.of_key(key) for name, key in recipe.signals},
            tasks[0].where.t[0],
            [own.results[0] for own in solved[:-1]],
            profile.edges if isinstance(profile, Profile) else None,
            solved[0].failures.get(0),
        )
