"""The `Judge` seam: what measures a finished network, and gives it its error model."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from dldmf_model.runtime import Surrogate
from dldmf_model.support import MuBatch

from ._measure import Measurement, measure
from ._trial import Trial


class Judge(ABC):
    @abstractmethod
    def expected_seconds(self, training_seconds: float) -> float:
        """Those that it will still need after a training of that length."""

    def preparing(self, seconds: float) -> AbstractContextManager[None]:
        """Within it, the network trains for about so long, and idle cores may work ahead."""
        return nullcontext()

    @abstractmethod
    def measure(self, surrogate: Surrogate, report: Callable[[float], None]) -> Measurement: ...


@dataclass(frozen=True)
class SolverJudge(Judge):
    """It compares with the solver. `failed` gives the μ for which a run has failed so far."""

    trial: Trial
    seconds_for_a_row: float
    failed: Callable[[], MuBatch | None]

    def expected_seconds(self, training_seconds: float) -> float:
        return self.trial.expected_seconds(self.seconds_for_a_row, training_seconds)

    def preparing(self, seconds: float) -> AbstractContextManager[None]:
        return self.trial.solving_meanwhile(seconds)

    def measure(self, surrogate: Surrogate, report: Callable[[float], None]) -> Measurement:
        return measure(self.trial, surrogate, report, self.failed())
