"""Times that the solver must not step over: the edges and peaks of what drives a problem."""

import numpy as np

from ._arrays import Doubles
from ._expression import evaluate, names
from ._spec import Spec

_SPANS, _TIMES_IN_A_SPAN = 256, 256
_ABRUPT = 1e-3  # Of a signal's whole range.


def stops(spec: Spec, mu: Doubles, end: float) -> Doubles:
    """For each μ, the times before `end` at which a step must end, padded with `end`."""
    starts = np.arange(_SPANS)[:, None]
    t = (starts + np.linspace(0, 1, _TIMES_IN_A_SPAN + 1)) * (end / _SPANS)
    is_shared = all(names(signal) == {"t"} for signal in spec.signals)
    found = []
    for row in mu[: 1 if is_shared else None]:
        values = dict(zip(spec.parameters, row[:, None, None], strict=True)) | {"t": t}
        times = [_abrupt(t, evaluate(signal, values)) for signal in spec.signals]
        found.append(np.concatenate([[end], *times]))
    width = max(map(len, found))
    padded = [np.pad(row, (0, width - len(row)), constant_values=end) for row in found]
    return np.array(padded).repeat(len(mu) if is_shared else 1, axis=0)


def _abrupt(t: Doubles, signal: Doubles) -> Doubles:
    """In each span, where the signal is farthest above and below its chord, if that is far.

    Those lie within a pulse, or on both sides of a jump.
    """
    chord = np.linspace(signal[:, 0], signal[:, -1], t.shape[1], axis=1)
    gaps = np.stack([signal - chord, chord - signal])
    is_far = gaps.max(axis=2) > _ABRUPT * np.ptp(signal)
    return t[np.arange(len(t)), gaps.argmax(axis=2)][is_far]
