"""A few true solutions in a region, kept to tell when training may stop."""

import time
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from dldmf_model.problem import Output
from dldmf_model.runtime import Surrogate

from ._errors import TrainingError
from ._sampling import draw
from ._solutions import Solutions
from ._truth import Truth

_SAMPLES, _FEWEST_SAMPLES = 64, 16
_ROWS_AT_ONCE = 16
_MOST_SECONDS = 10
_MOST_VALUES = 5e7


class Reference:
    """Its μ are not those that the error model is fitted to or calibrated on."""

    def __init__(
        self, truth: Truth, batches: Sequence[Solutions], seconds_for_a_row: float
    ) -> None:
        self.truth, self._batches, self.seconds_for_a_row = truth, batches, seconds_for_a_row
        if all(np.isnan(batch.mean_errors(None)).all() for batch in batches):
            raise TrainingError(
                f"the reference solver converged for no sampled μ in {truth.region}, so nothing "
                "can be validated. Check that the equation's solution stays smooth and finite there"
            )

    @classmethod
    def solve(cls, truth: Truth, report: Callable[[float], None]) -> "Reference":
        rng = np.random.default_rng(np.random.SeedSequence(0, spawn_key=(2,)))
        mu = draw(truth.spec, [truth.region], _SAMPLES, rng)
        outputs = [Output(field) for field in range(len(truth.spec.outputs))]
        limits: dict[str, Any] = {
            "seconds": _MOST_SECONDS,
            "needed": _FEWEST_SAMPLES,
            "report": report,
        }

        def solved() -> Iterator[Solutions]:
            return truth.solve(
                mu, outputs, rng, rows=_ROWS_AT_ONCE, until=truth.region.t_max, **limits
            )

        started, found = time.monotonic(), solved()
        batches = [next(found)]
        if np.isnan(batches[0].mean_errors(None)).all():
            truth.use_all_modes()
            batches = [next(found := solved())]
        size = sum(result.value.size for result in batches[0].results.values())
        batches += islice(found, int(_MOST_VALUES / size))
        return cls(
            truth, batches, (time.monotonic() - started) / sum(len(own.mu) for own in batches)
        )

    def mean_error(self, surrogate: Surrogate | None) -> float:
        """Relative L2, over the μ that the solver converged for. None keeps the start for ever."""
        return float(np.nanmean(np.concatenate([b.mean_errors(surrogate) for b in self._batches])))
