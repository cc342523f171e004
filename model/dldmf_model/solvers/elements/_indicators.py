"""Where a mesh is too coarse, from what the checking degree would miss of a run in each cell."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from ...support import Coordinates, chunks
from ._solution import Accuracy, ElementRun

_VALUES_AT_ONCE = 2**21


class Indicators(NamedTuple):
    """Each is an error over what is allowed, at its worst time and in its worst field."""

    lasting: Float64[ndarray, "mu cell"]
    """Its share of the RMS, less what diffusion removes of it before the next output."""
    steady: Float64[ndarray, "mu cell"]
    """Its share of the RMS on average over time, which is what builds up along a front's path."""
    pointwise: Float64[ndarray, "mu cell"]
    """As `lasting`, but for the values within the cell."""
    times: Float64[ndarray, "mu cell"]
    """When `lasting` is largest."""


def find_indicators(
    run: ElementRun,
    degree: int,
    outputs: Coordinates,
    accuracy: Accuracy,
    diffusivity: Float64[ndarray, "mu field cell"],
) -> Indicators:
    """`degree` is the checking one. The indicators have a row for each μ, not for each copy."""
    system, u, _, t = run.history
    assembly, mesh, copies = system.assembly, system.assembly.mesh, accuracy.copies
    weights, beyond = assembly.points[None].weights, assembly.element.beyond(degree)
    assert weights is not None
    shares = np.sqrt(weights.reshape(mesh.count, -1).sum(axis=1) / weights.sum())
    within = assembly.element.weights / assembly.element.weights.sum()
    shape = (len(assembly.spaces), mesh.count, len(beyond))
    # An error as fine as the checking degree's last polynomial decays at this rate.
    decay = np.zeros((len(u), 1, *shape[:2]))
    decay[:, 0, : diffusivity.shape[1]] = (diffusivity * (2 * degree / mesh.sizes) ** 2).repeat(
        copies, axis=0
    )
    # From each step's end to the first output after its beginning, which may lie within it.
    began = np.c_[t[:, :1], t[:, :-1]] * (1 + 1e-12)
    waits = (outputs[outputs.searchsorted(began, "right").clip(max=len(outputs) - 1)] - t).clip(
        min=0
    )
    waits[:, 0] = waits[:, min(1, waits.shape[1] - 1)] if t.shape[1] > 1 else 0
    durations = np.diff(t, axis=1, prepend=0.0) / t[:, -1:] if t.any() else np.ones_like(t)
    final = abs(
        assembly.at_quadrature.gather(accuracy.apart(u[:, -1])).reshape(len(u), shape[0], -1)
    ).max(axis=2)
    rms, pointwise = (
        np.where(accuracy.is_watched, own, np.inf)[:, None, :, None]
        for own in accuracy.allowed(run.spans, np.fmax(final, run.spans / 4))
    )
    lasting, steady, largest, times = np.zeros((4, len(u), mesh.count))
    for part in chunks(t.shape[1], _VALUES_AT_ONCE // (len(u) * math.prod(shape))):
        values = assembly.at_quadrature.gather(accuracy.apart(u[:, part]))
        missed = values.reshape(-1, len(beyond)) @ beyond
        missed = np.sqrt(missed**2 @ within).reshape(len(u), -1, *shape[:2])
        steady += np.nan_to_num((missed / rms).max(axis=2) * durations[:, part, None]).sum(axis=1)
        missed /= (1 + decay * waits[:, part, None, None]) ** 3
        largest = np.fmax(largest, (missed / pointwise).max(axis=(1, 2)))
        own = (missed / rms).max(axis=2)
        is_worse = own.max(axis=1) > lasting
        times = np.where(is_worse, np.take_along_axis(t[:, part], own.argmax(axis=1), 1), times)
        lasting = np.where(is_worse, own.max(axis=1), lasting)
    of_rms, on_average, of_values = (
        own.reshape(-1, copies, mesh.count).max(axis=1)
        for own in (lasting * shares, steady * shares, 2 * largest)
    )
    return Indicators(of_rms, on_average, of_values, times[::copies])
