"""A few true solutions in a region, kept to tell when training may stop."""

import time
from collections.abc import Callable

import numpy as np

from dldmf_model.problem import Output
from dldmf_model.runtime import Surrogate
from dldmf_model.support import chunks

from ._errors import TrainingError
from ._sampling import draw
from ._truth import Solutions, Truth

_SAMPLES, _FEWEST_SAMPLES = 64, 16
_ROWS_AT_ONCE = 16
_MOST_SECONDS = 10
_MOST_VALUES = 5e7


class Reference:
    """Its μ are not those that the error model is fitted to or calibrated on."""

    def __init__(self, truth: Truth, report: Callable[[float], None]) -> None:
        self.truth, rng = truth, np.random.default_rng(np.random.SeedSequence(0, spawn_key=(2,)))
        mu = draw(truth.spec, [truth.region], _SAMPLES, rng)
        outputs = [Output(field) for field in range(len(truth.spec.outputs))]
        self._batches: list[Solutions] = []
        started, values = time.process_time(), 0
        for rows in chunks(len(mu), min(_ROWS_AT_ONCE, truth.rows_at_once(mu))):
            batch = truth.solve(mu[rows], outputs, rng, until=truth.region.t_max)
            if not self._batches and np.isnan(batch.mean_errors(None)).all():
                truth.use_all_modes()
                batch = truth.solve(mu[rows], outputs, rng, until=truth.region.t_max)
            self._batches.append(batch)
            values += sum(result.value.size for result in batch.results.values())
            spent = max((time.process_time() - started) / _MOST_SECONDS, values / _MOST_VALUES)
            report(min(1.0, max(spent, rows.stop / len(mu))))
            if spent >= 1 and rows.stop >= _FEWEST_SAMPLES:
                break
        self.seconds_for_a_row = (time.process_time() - started) / min(rows.stop, len(mu))
        if all(np.isnan(batch.mean_errors(None)).all() for batch in self._batches):
            raise TrainingError(
                f"the reference solver converged for no sampled μ in {truth.region}, so nothing "
                "can be validated. Check that the equation's solution stays smooth and finite there"
            )

    def mean_error(self, surrogate: Surrogate | None) -> float:
        """Relative L2, over the μ that the solver converged for. None keeps the start for ever."""
        return float(np.nanmean(np.concatenate([b.mean_errors(surrogate) for b in self._batches])))
