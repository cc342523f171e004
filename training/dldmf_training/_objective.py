"""The `Objective` seam: what a network is trained towards, and how it is judged on the way."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np
from jaxtyping import Float
from torch import Tensor

from dldmf_model.network import Blueprint, Network
from dldmf_model.problem import Region
from dldmf_model.runtime import Surrogate
from dldmf_model.runtime.cuda import TorchBackend
from dldmf_model.support import MuBatch

from ._judge import Judge, SolverJudge
from ._reference import Reference
from ._residual import weighted_residual
from ._sampling import sample_mu, sample_times
from ._spectral_truth import SpectralTruth
from ._trial import Trial
from ._workers import Workers

_GOAL = 5e-5
LOOSEST_GOAL = 1e-3

Residual: TypeAlias = Callable[[Network], Float[Tensor, "mu term"]]
"""On fixed samples. The squares of a row sum to that μ's loss."""
Limit: TypeAlias = Literal["basis", "network", "runs"]


class Objective(ABC):
    """One of the losses, in one region."""

    blueprint: Blueprint
    region: Region
    reference: Reference
    truncation: float
    """The error that the basis leaves."""
    failed: MuBatch | None = None
    """The μ for which a run failed."""

    @abstractmethod
    def sample(
        self, shape: tuple[int, int], rng: np.random.Generator, window: float = 1.0
    ) -> Residual:
        """At so many μ and times, the latter within the share `window` of the horizon."""

    def error(self, network: Network) -> float:
        """Against solutions that it is not trained on."""
        backend = TorchBackend(network, network.initial_state.bias.device.type)
        return self.reference.mean_error(Surrogate(self.blueprint.spec, network.basis, backend))

    def observe(self, network: Network, steps: int) -> None:  # noqa: B027
        """Called before each step of a descent, with the number that it has taken."""

    def adapt(self, network: Network) -> None:  # noqa: B027
        """Called between rounds, if there is to be another."""

    def limit(self, network: Network) -> Limit:
        """What most of the network's error comes from."""
        return "basis" if self.truncation > self.error(network) / 2 else "network"

    def state(self) -> dict[str, Any]:
        """What an interrupted run needs beside the network's state."""
        return {}

    def mean_error(self, surrogate: Surrogate | None) -> float:
        """As `Reference.mean_error`."""
        return self.reference.mean_error(surrogate)

    def judge(self, samples: int | None = None, minutes: float = math.inf) -> Judge:
        """For the finished network. The arguments are those of `Trial`."""
        trial = Trial(self.reference.truth, samples, minutes)
        return SolverJudge(trial, self.reference.seconds_for_a_row, lambda: self.failed)

    def files(self) -> dict[str, bytes]:
        """What a checkpoint must keep for the same loss to fine-tune it."""
        return {}

    @property
    def goal(self) -> float:
        """Training stops at this error."""
        return min(max(_GOAL, self.truncation), LOOSEST_GOAL)


class PhysicsObjective(Objective):
    """The paper's: the residual alone, on fresh samples. The solver only judges."""

    def __init__(
        self,
        blueprint: Blueprint,
        region: Region,
        workers: Workers,
        report: Callable[[float], None],
        truncation: float = 0.0,
    ) -> None:
        self.blueprint, self.region, self.truncation = blueprint, region, truncation
        self.reference = Reference.solve(SpectralTruth(blueprint, region, workers), report)

    def sample(
        self, shape: tuple[int, int], rng: np.random.Generator, window: float = 1.0
    ) -> Residual:
        horizon = self.region.t_max
        mu = sample_mu(self.blueprint.spec, self.region, shape[0], rng)
        t = sample_times(window * horizon, shape, self.blueprint.training, rng)
        return lambda network: weighted_residual(network, mu, t, horizon)
