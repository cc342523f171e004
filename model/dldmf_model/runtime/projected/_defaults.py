"""A signal's default formula as a series, which diagonal dynamics integrate exactly."""

from functools import lru_cache

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from ...problem import DetailFinder, Series, Signal, Spec, TooIntricateError, evaluate
from ...solvers import ON_A_STOP
from ...support import Doubles

_ACCURACY = 2e-6  # Of the signal's range.
_FIRST_PIECES, _MOST_PIECES, _MOST_ROUNDS = 16, 2**16, 48
_MOST_SAMPLES = 2**22
_SHARES = np.array([[0.3], [0.7]])


class TabulatedDefault:
    """Each horizon has its own samples, so they do not depend on where a request begins."""

    def __init__(self, spec: Spec, signal: Signal) -> None:
        self._spec, self._formula = spec, signal.default
        self._allowed = _ACCURACY * (signal.range[1] - signal.range[0])
        self._finder = DetailFinder(spec, [signal.default], ("t",))
        self._of_horizon = lru_cache(16)(self._tabulate)

    def during(self, start: float, end: float) -> Series | None:
        """None if it would take too many samples."""
        first, last = (int(t // self._spec.horizon) for t in (start, end))
        parts: list[Doubles] = []
        for index in range(first, last + 1):
            own = self._of_horizon(index)
            if own is None or len(own[0]) * (last + 1 - first) > _MOST_SAMPLES:
                return None
            parts.append(own[:, bool(parts) :])
        return Series(*np.hstack(parts)).during(start, end)

    def _tabulate(self, index: int) -> Float64[ndarray, "2 sample"] | None:
        low, high = index * self._spec.horizon, (index + 1) * self._spec.horizon
        try:
            (detail,) = self._finder.find(np.zeros((1, 0)), high)
        except TooIntricateError:
            return None
        scan = detail.scans["t"]
        t = np.union1d(np.linspace(low, high, _FIRST_PIECES + 1), scan.breaks.clip(low, high))
        for _ in range(_MOST_ROUNDS):
            values, lengths = self._at(t), np.diff(t)
            misses = self._at(t[:-1] + _SHARES * lengths) - values[:-1] - _SHARES * np.diff(values)
            # A piece as short as rounding holds a jump.
            is_long = ~(abs(misses).max(axis=0) <= self._allowed) & (t[1:] > t[:-1] * ON_A_STOP)
            if not is_long.any():
                return np.array([t, values]) if np.isfinite(values).all() else None
            if len(t := np.union1d(t, (t[:-1] + lengths / 2)[is_long])) > _MOST_PIECES:
                break
        return None

    def _at(self, t: Doubles) -> Doubles:
        return evaluate(self._formula, {"t": t})
