"""Any other output of a projected solution, read and judged as the finite-element solver's are."""

from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from ...problem import Floors, Goal, Result, Series, learned_outputs
from ...solvers import (
    COMPARISON_MARGIN,
    Comparison,
    ElementRun,
    Request,
    State,
    Stencil,
    Task,
    copies_of,
    output_reader,
)
from ...spaces import ElementSystem
from ...support import Coordinates, Doubles
from ._system import ReducedSystem

_MOST_TIMES_FOR_A_SPAN = 48
_STEP = 1e-3  # Of the horizon. It only scales the difference along t.


def compare_outputs(
    system: ReducedSystem,
    tasks: Sequence[Task],
    stencil: Stencil,
    signals: Mapping[str, Series],
    times: Coordinates,
    solutions: Float64[ndarray, "copies time solution"],
    ranges: Float64[ndarray, "mu output 2"],
) -> list[tuple[Doubles, Doubles]]:
    """For each task: the values [output, mu, ...], and their distances from the checking ones.

    Those are [output, as a tolerance or as they are or the span, mu].
    """
    spec, count, rows = system.spec, len(solutions), np.arange(len(stencil.mu))
    lookups = {name: series.at for name, series in signals.items()}
    whole = ElementSystem(system.assembly, copies_of(stencil), lookups)

    def run(which: int) -> ElementRun:
        trial = system.trial[: system.sizes[which]]

        def at(t: Coordinates, moved: float) -> State:
            own, by = solutions[:, times.searchsorted(t)], moved * _STEP * spec.horizon
            u, rate = (own[..., part[which]] @ trial for part in (system.latent, system.rates))
            return State(whole, u + by * rate, rate, (t + by)[None].repeat(count, axis=0))

        return ElementRun(
            at(times[:: -1 - len(times) // _MOST_TIMES_FOR_A_SPAN][::-1], 0.0),
            at,
            lambda t: np.full((count, len(t)), _STEP * spec.horizon),
            np.full(count, np.inf),
            np.zeros((count, system.unknowns)),
        )

    floors = Floors(spec, tuple(system.projection.spans[: len(spec.outputs)].tolist()))
    comparison, tracked = Comparison(run(0), run(1), stencil, floors, None), learned_outputs(spec)
    found, requests = [], []  # A comparison knows its requests by their identity.
    for where, outputs, *_ in tasks:
        values = np.empty((len(outputs), len(rows), *where.shape))
        errors = np.empty((len(outputs), 3, len(rows)))
        for own, own_errors, output in zip(values, errors, outputs, strict=True):
            error, rms_error = np.empty((2, len(rows), *where.t.shape))
            result = Result(np.empty(len(rows)), error, rms_error, own)
            reader = output_reader(spec, output.field, output.along)
            requests.append(request := Request(where, output, Goal(1.0, 1.0), result, reader))
            comparison.record(request, comparison.judge(request).errors, rows, rows)
            if output.as_learned in tracked:
                low, high = ranges[:, tracked.index(output.as_learned)].T
                result.span = np.fmax(result.span, high - low)
            own_errors[0] = result.relative_error.max(axis=(1, 2)) / COMPARISON_MARGIN
            own_errors[1] = result.error.max(axis=(1, 2)) / COMPARISON_MARGIN
            own_errors[2] = result.span
        found.append((values, errors))
    return found
