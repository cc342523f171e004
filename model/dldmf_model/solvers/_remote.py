"""Solving in another process, which is sent nothing but plain data and never imports torch."""

import math
import time
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..problem import Scales, Series, SeriesKey, Spec, driven
from ..support import MuBatch
from ._choice import make_solver
from ._solver import NumericalSolver, Solved, Task


class SolverRecipe(NamedTuple):
    """What `make_solver` needs. The solver takes each field less its offset."""

    text: str
    data: tuple[tuple[str, bytes], ...]
    offsets: tuple[float, ...] = ()
    magnitude: tuple[float, ...] | None = None
    rate: float = 0.0
    most_modes: float = math.inf
    signals: tuple[tuple[str, SeriesKey], ...] = ()

    @classmethod
    def of(cls, spec: Spec, scales: Scales | None, most_modes: float = math.inf) -> "SolverRecipe":
        bare = cls(spec.text, tuple(spec.data.items()), most_modes=most_modes)
        if scales is None:
            return bare
        return bare._replace(offsets=scales.offset, magnitude=scales.magnitude, rate=scales.rate)


@lru_cache(4)
def solver_from(recipe: SolverRecipe) -> NumericalSolver:
    spec = Spec.stored(recipe.text, lambda field, _: dict(recipe.data)[field])
    if recipe.signals:
        spec = driven(spec, {name: Series.of_key(key) for name, key in recipe.signals})
    return make_solver(
        spec.centred(recipe.offsets), recipe.magnitude, recipe.rate, recipe.most_modes
    )


class SolverJob(NamedTuple):
    recipe: SolverRecipe
    mu: MuBatch
    tasks: Sequence[Task]
    seconds: float = math.inf
    """Of the CPU's time, after which it is given up."""


def run_job(job: SolverJob) -> list[Solved] | None:
    """Its tasks' results and failures, or None if it ran out of time."""
    started, earliest_end = time.process_time(), time.monotonic() + job.seconds

    def raise_if_cancelled() -> None:
        # The CPU's time is what counts, but the wall clock is far quicker to read.
        if time.monotonic() > earliest_end and time.process_time() - started > job.seconds:
            raise TimeoutError

    tasks = [task._replace(raise_if_cancelled=raise_if_cancelled) for task in job.tasks]
    try:
        found = solver_from(job.recipe).solve_together(job.mu, tasks)
    except TimeoutError:
        return None
    # The results hold the values too, which would otherwise be sent twice.
    return [solved._replace(values=np.empty((0, 0, 0, 0))) for solved in found]
