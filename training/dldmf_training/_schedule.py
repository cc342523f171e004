"""How long to train: in rounds that double in length, until the network is accurate enough."""

import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from dldmf_model.network import Network

from ._descent import Descent
from ._objective import Objective

_FIRST_ROUND = 1500
_GROWTH = 2.5
_FASTEST_ORDER = 1.5  # An error falls no faster than the steps to this power.
_WELL_FITTED = 6000  # Steps.
# A round that ends this far off has found a wrong solution, so the next starts again from t = 0.
_LOST = 0.05


@dataclass
class _Round:
    """`steps` is None for a round that takes all the time that is left."""

    steps: int | None
    grows: bool = True
    steps_before: int = 0
    seconds_before: float = 0.0


class Schedule:
    """Each round takes the learning rate down to zero, which is when a network is at its best.

    With `steps` in the settings there is one round of that length, and no early stop.
    """

    def __init__(self, network: Network, objective: Objective, minutes: float) -> None:
        self._minutes, settings = minutes, network.blueprint.training
        self._network, self._objective, self._settings = network, objective, settings
        self._begin(_Round(settings.steps or _FIRST_ROUND))

    def _begin(self, plan: _Round) -> None:
        minutes = max(1e-9, self._minutes - plan.seconds_before / 60)
        settings = self._settings.model_copy(update={"steps": plan.steps, "minutes": minutes})
        if settings.loss == "runs" and plan.steps_before > _WELL_FITTED:
            # The full rate would undo most of what the earlier rounds have learned.
            rate = settings.peak_rate * (_WELL_FITTED / plan.steps_before) ** 0.7
            settings = settings.with_changes(learning_rate=rate)
        self._round = plan
        self._descent = Descent(
            self._network, self._objective, settings, drawn=plan.steps_before, grows=plan.grows
        )

    @property
    def steps(self) -> int:
        return self._round.steps_before + self._descent.steps

    @property
    def seconds(self) -> float:
        return self._round.seconds_before + self._descent.seconds

    def run(self) -> Iterator[float]:
        """Yield the share of the budget that is spent, after each step."""
        budget = 60 * self._minutes
        while True:
            while self._descent.progress < 1:
                self._descent.step()
                yield (
                    self._descent.progress
                    if self._settings.steps
                    else min(1, self.seconds / budget)
                )
            left, took = budget - self.seconds, self._descent.seconds
            if self._settings.steps or left < took:
                return
            if (found := self._objective.error(self._network)) <= self._objective.goal:
                return
            started = time.perf_counter()
            self._objective.adapt(self._network)
            self._descent.seconds += time.perf_counter() - started
            has_room_for_two = left > (_GROWTH + _GROWTH**2 / 2) * took
            # One long round does better than several, if the goal is out of reach anyway.
            is_far = _LOST >= found > self._objective.goal * (left / took) ** _FASTEST_ORDER
            is_last = not has_room_for_two or (is_far and self._settings.loss == "runs")
            steps = None if is_last else round(_GROWTH * self._descent.steps)
            self._begin(_Round(steps, not found <= _LOST, self.steps, self.seconds))

    def state(self) -> dict[str, Any]:
        return self._descent.state() | {
            "round": asdict(self._round),
            "objective": self._objective.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        saved = _Round(**state["round"])
        self._begin(_Round(self._settings.steps) if self._settings.steps else saved)
        self._descent.restore(state)
