"""Gradient descent, one resumable step at a time."""

import time
from typing import Any

import numpy as np
import torch
from pytorch_optimizer import SOAP

from dldmf_model.network import Network
from dldmf_model.problem import TrainingSettings

from ._errors import TrainingError
from ._objective import Objective

_WARM_UP_STEPS = 100
# The shift must find its speed before the decoder learns to do the moving for it.
_SHIFT_RATE_GAIN = 3.0
# Late times join gradually. Fitted all at once, they settle on any steady state, right or wrong.
_WINDOW_GROWTH_ENDS = 0.3
# With a step count given, the clock takes over only when it is this far ahead of the steps.
_CLOCK_SLACK = 0.1
# SOAP factors a matrix for each axis of a layer, which a plane's thousands of modes cannot afford.
_LARGEST_FACTOR = 512


class Descent:
    """SOAP on fresh samples, with a learning rate that reaches zero as the budget runs out."""

    def __init__(
        self,
        network: Network,
        objective: Objective,
        settings: TrainingSettings,
        *,
        drawn: int = 0,
        grows: bool = True,
    ) -> None:
        """`drawn` counts the steps of earlier descents; `grows` starts again from early times."""
        self._drawn, self._first_window = drawn, settings.first_window if grows else 1.0
        self.network, self._objective, self.settings = network, objective, settings
        self.steps, self.seconds = 0, 0.0
        network.train()
        groups = [
            {"params": [weights], "gain": _SHIFT_RATE_GAIN if "shift_speed" in name else 1.0}
            for name, weights in network.named_parameters()
        ]
        self._optimizer = SOAP(
            groups,
            settings.peak_rate,
            settings.betas,
            weight_decay=0.0,
            max_precondition_dim=_LARGEST_FACTOR,
        )

    @property
    def progress(self) -> float:
        """From 0 to 1. A run that keeps ahead of its clock depends on its seed alone."""
        by_clock = self.seconds / (60 * self.settings.minutes)
        if self.settings.steps is None:
            return min(1.0, by_clock)
        by_steps = self.steps / self.settings.steps
        return min(1.0, max(by_steps, (by_clock - _CLOCK_SLACK) / (1 - _CLOCK_SLACK)))

    def step(self) -> None:
        started, progress = time.perf_counter(), self.progress
        rate = self.settings.peak_rate * min(1, (self.steps + 1) / _WARM_UP_STEPS)
        for group in self._optimizer.param_groups:
            group["lr"] = group["gain"] * rate * (1 - progress)

        self._objective.observe(self.network, self.steps)
        loss = self._loss(window=self._first_window ** max(0, 1 - progress / _WINDOW_GROWTH_ENDS))
        self._optimizer.zero_grad()
        loss.backward()
        if not torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0).isfinite():
            raise TrainingError(
                f"training diverged at step {self.steps + 1}: the loss or its gradient is not "
                "finite. Nothing was published. Check the equation, or try a lower learning_rate"
            )
        self._optimizer.step()
        self.steps += 1
        self.seconds += time.perf_counter() - started

    def _loss(self, window: float) -> torch.Tensor:
        settings = self.settings
        # Seeded by the step, so a resumed run draws what an unbroken one would have.
        rng = np.random.default_rng([settings.seed, self._drawn + self.steps, 1])
        residual = self._objective.sample((settings.batch, settings.times), rng, window)(
            self.network
        )
        # The root keeps a few hard μ from drowning out the rest.
        return (residual.square().sum(dim=1) + 1e-14).sqrt().mean()

    def state(self) -> dict[str, Any]:
        return {
            "steps": self.steps,
            "seconds": self.seconds,
            "weights": self.network.state_dict(),
            "optimizer": self._optimizer.state_dict(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.steps, self.seconds = state["steps"], state["seconds"]
        self.network.load_state_dict(state["weights"])
        self._optimizer.load_state_dict(state["optimizer"])
