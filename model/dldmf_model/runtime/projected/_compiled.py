"""Compiling loops with numba, and what the loops over time share."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numba
import numpy as np

from ...problem import Series
from ...solvers import ON_A_STOP
from ...support import Doubles, Rows

_Function = TypeVar("_Function", bound=Callable[..., Any])


def compiled(function: _Function) -> _Function:
    """It keeps NaN and inf, checks no index, lets other threads run, and is cached on disk."""
    options: dict[str, Any] = {"cache": True, "nogil": True, "error_model": "numpy"}
    return cast(_Function, numba.njit(fastmath={"contract", "reassoc"}, **options)(function))


def pack_signals(signals: Sequence[Series]) -> tuple[Doubles, Rows]:
    """Their times and values as [2, sample], and a row for each: its first, its last, if held."""
    samples, layout = np.empty((2, sum(len(own.t) for own in signals))), []
    stop = 0
    for t, value, is_held in signals:
        first, stop = stop, stop + len(t)
        samples[0, first:stop], samples[1, first:stop] = t, value
        layout.append((first, stop - 1, is_held))
    return samples, np.array(layout, np.intp).reshape(-1, 3)


@compiled
def next_piece(
    samples: Doubles, layout: Rows, now: float, until: float, values: Doubles, slopes: Doubles
) -> float:
    """Write each signal's value and slope from now on, and return how long they all hold.

    Each row of the `layout` moves on to the sample that is now in force.
    """
    end = until
    for j in range(len(layout)):
        i, last = layout[j, 0], layout[j, 1]
        while i < last and samples[0, i + 1] <= now * ON_A_STOP:
            i += 1
        layout[j, 0], slope = i, 0.0
        if i < last:
            if samples[0, i + 1] * ON_A_STOP < end:
                end = samples[0, i + 1]
            if not layout[j, 2]:
                slope = (samples[1, i + 1] - samples[1, i]) / (samples[0, i + 1] - samples[0, i])
        values[j], slopes[j] = samples[1, i] + slope * max(now - samples[0, i], 0.0), slope
    return end
