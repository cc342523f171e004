"""The projected equations for one choice of the signals that come as series."""

import math
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np

from ...problem import (
    Output,
    Scan,
    Series,
    Spec,
    SpecDetailFinder,
    driven,
    names,
    with_signals_named,
)
from ...spaces import Projection
from ...support import MuBatch
from ._diagonal import diagonalise, is_diagonal
from ._reading import LinearReader, LinearReading
from ._stepped import Stepper
from ._system import ProjectedDynamics, ReducedSystem


class Variant:
    def __init__(self, spec: Spec, projection: Projection, signals: tuple[str, ...]) -> None:
        stand_ins = {name: Series.constant(sum(spec.signals[name].range) / 2) for name in signals}
        self.system = ReducedSystem(driven(spec, stand_ins), projection, signals)
        self.is_diagonal, self.reader = is_diagonal(self.system), LinearReader(self.system)
        self._finder = SpecDetailFinder(self.system.spec)
        formulas = (with_signals_named(term.formula) for term in self.system.terms.terms)
        self.has_own_time = any("t" in names(formula) for formula in formulas)
        """Whether t is in a formula, other than through the signals."""
        self._stepper = cache(lambda: Stepper(self.system))
        # A twin, or a server for one, comes back with the same μ and outputs.
        self.reading = lru_cache(16)(self._reading)
        self._of_one = lru_cache(256)(
            lambda mu, *others: self._dynamics(np.frombuffer(mu)[None], *others)
        )

    def _reading(self, asked: tuple[tuple[Output, bytes], ...]) -> LinearReading:
        return self.reader.reading([(output, np.frombuffer(x)) for output, x in asked])

    def dynamics(
        self, mu: MuBatch, accuracy: float, longest: tuple[float, ...]
    ) -> Sequence[ProjectedDynamics]:
        if len(mu) == 1:
            return self._of_one(mu.tobytes(), accuracy, longest)
        return self._dynamics(mu, accuracy, longest)

    def _dynamics(
        self, mu: MuBatch, accuracy: float, longest: tuple[float, ...]
    ) -> Sequence[ProjectedDynamics]:
        with np.errstate(all="ignore"):
            found = self.is_diagonal and diagonalise(self.system, mu)
            return found or self._stepper().dynamics(mu, accuracy, longest)

    def stops(self, mu: MuBatch, end: float) -> tuple[list[Series], tuple[float, ...]]:
        """Where the formulas jump or peak, as one more signal, and each μ's longest step."""
        if not self.has_own_time:
            return [], (math.inf,) * len(mu)
        details = self._finder.find(mu, end)
        t = np.r_[0.0, Scan.join(detail.in_time for detail in dict.fromkeys(details)).breaks]
        longest = tuple(detail.equation.oblique_widths["t"] for detail in details)
        return [Series(t, np.arange(len(t), dtype=float), is_held=True)], longest
