"""The solutions that a finished network is measured on. No μ here has trained it or stopped it."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np

from dldmf_model.problem import MOST_CORNERS
from dldmf_model.storage import modelled_outputs

from ._sampling import draw
from ._solutions import Solutions
from ._truth import Truth

# By the number of parameters that vary.
_SAMPLES = (32, 192, 768, 2048)
# A costly equation gets fewer samples, and with them a wider margin. With fewer than the fewest,
# its derivatives are left to the solver.
_MOST_SECONDS = 80
_SHARES_OF_TIME = {"values": 0.75, "derivatives": 0.25}
_FEWEST_SAMPLES, _FEWEST_BESIDE_CORNERS = 32, 16
_SHARE_FOR_DERIVATIVES = 1 / 3
_MOST_KEPT_VALUES = 1e8


class Trial:
    """With `samples`, so many μ are solved however long that takes.

    Otherwise the solver gets a quarter of the `minutes` that the network is trained for.
    """

    def __init__(self, truth: Truth, samples: int | None = None, minutes: float = math.inf) -> None:
        self.truth, spec, region = truth, truth.spec, truth.region
        varying = sum(low < high for low, high in region.mu.values())
        count = samples or min(_SAMPLES[min(varying, len(_SAMPLES) - 1)], truth.sizing.most_samples)
        rng = np.random.default_rng(np.random.SeedSequence(0, spawn_key=(1,)))
        mu, fewer = draw(spec, [region, truth.measured], count, rng), None
        # The corners of both boxes come first, and say little of the inside.
        corners = 2 * min(2 ** len(spec.parameters), MOST_CORNERS)
        fewest = max(_FEWEST_SAMPLES, corners + _FEWEST_BESIDE_CORNERS)
        if not region.is_point:
            fewer = max(int(_SHARE_FOR_DERIVATIVES * len(mu)), fewest + 8)
        self._left, self._outputs = (
            {"values": mu, "derivatives": mu[:fewer]},
            modelled_outputs(spec),
        )
        self.fewest = {kind: min(len(own), fewest) for kind, own in self._left.items()}
        """For each kind of output, the μ that its errors can be fitted to."""
        seconds = math.inf if samples else min(_MOST_SECONDS, 15 * minutes)
        self._seconds = {kind: share * seconds for kind, share in _SHARES_OF_TIME.items()}
        self._kept = {kind: deque[Solutions]() for kind in self._left}
        self._rngs = {kind: np.random.default_rng(3) for kind in self._left}

    def expected_seconds(self, seconds_for_a_row: float, training_seconds: float) -> float:
        """Those that the solver will still need after a training of that length."""
        whole, count = len(self._left["values"]) * seconds_for_a_row, self.truth.workers.count
        alone = sum(min(whole, seconds, _MOST_SECONDS) for seconds in self._seconds.values())
        return max(alone - training_seconds * (count - 1) / count, 0)

    def _solve(self, kind: str, **limits: Any) -> Iterator[Solutions]:
        if len(mu := self._left[kind]):
            for found in self.truth.solve(mu, self._outputs[kind], self._rngs[kind], **limits):
                self._left[kind] = self._left[kind][len(found.mu) :]
                yield found

    def solutions(self, kind: str, report: Callable[[float], None]) -> Iterator[Solutions]:
        """For as many μ as there is time for."""
        kept, spent = self._kept[kind], [0.0]
        total = (done := sum(len(own.mu) for own in kept)) + len(self._left[kind])
        while kept:
            yield kept.popleft()
        needed = self.fewest[kind] - done if kind == "values" else 0
        for found in self._solve(
            kind, seconds=max(self._seconds[kind], 1e-9), needed=needed, report=spent.append
        ):
            yield found
            report(max(spent[-1], 1 - len(self._left[kind]) / total))

    @contextmanager
    def solving_meanwhile(self, seconds: float) -> Iterator[None]:
        """Within it, the cores that the network leaves idle solve ahead, for about so long."""
        workers, is_over = self.truth.workers, threading.Event()

        def solve_ahead() -> None:
            values = 0
            for kind, share in _SHARES_OF_TIME.items():
                started = time.monotonic()
                for found in self._solve(kind, workers=workers.but_one(), seconds=share * seconds):
                    self._kept[kind].append(found)
                    values += sum(result.value.size for result in found.results.values())
                    if is_over.is_set() or values > _MOST_KEPT_VALUES:
                        is_over.set()
                        break
                self._seconds[kind] -= (time.monotonic() - started) * (1 - 1 / workers.count)
                if is_over.is_set():
                    return

        with ThreadPoolExecutor(1) as thread:
            solving = thread.submit(solve_ahead if workers.count > 1 else lambda: None)
            try:
                yield
            finally:
                is_over.set()
            solving.result()
