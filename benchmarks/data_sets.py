"""Families of runs in closed form, for models from data."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from scipy.stats import qmc


@dataclass(frozen=True, eq=False)
class DataSet:
    """`exact` takes μ, the nodes and the times, and gives u[t, node]."""

    name: str
    title: str
    ranges: dict[str, tuple[float, float]]
    logs: tuple[str, ...]
    nodes: np.ndarray
    horizon: float
    exact: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
    runs: int = 60

    def place(self, unit: np.ndarray) -> np.ndarray:
        low, high = np.transpose(list(self.ranges.values()))
        is_log = np.isin(list(self.ranges), self.logs)
        ratio = np.where(is_log, high, 1) / np.where(is_log, low, 1)
        return np.where(is_log, low * ratio**unit, low + (high - low) * unit)

    @cache  # noqa: B019
    def design(self, seed: int = 0) -> np.ndarray:
        """The runs' μ in the unit cube: an optimised Latin hypercube."""
        sampler = qmc.LatinHypercube(len(self.ranges), optimization="random-cd", seed=seed)
        return sampler.random(self.runs)

    def times(self, row: int) -> np.ndarray:
        """Each run has its own, as from adaptive steps: 30 to 50, and denser at the start."""
        if not self.horizon:
            return np.zeros(1)
        rng = np.random.default_rng(row)
        steps = rng.uniform(0.6, 1.4, count := rng.integers(30, 51) - 1) * np.linspace(1, 3, count)
        return self.horizon * np.r_[0, steps.cumsum() / steps.cumsum()[-1]]

    def write(self, folder: Path, unit: np.ndarray, more: str = "") -> Path:
        """The runs as npz files, their table, and a spec, whose path it returns."""
        lines = [",".join([*self.ranges, "file"])]
        for row, mu in enumerate(self.place(unit)):
            u = self.exact(mu, self.nodes, t := self.times(row))
            arrays = {"t": t, "u": u} if self.horizon else {"u": u[0]}
            np.savez(folder / f"run-{row}.npz", points=self.nodes, **arrays)
            lines.append(",".join([*map(repr, mu.tolist()), f"run-{row}.npz"]))
        (folder / "runs.csv").write_text("\n".join(lines) + "\n")
        spec = folder / f"{self.name}.toml"
        spec.write_text(f'name = "{self.name}"\n[data]\nruns = "runs.csv"\nfields = ["u"]\n{more}')
        return spec


def _front(mu: np.ndarray, nodes: np.ndarray, t: np.ndarray) -> np.ndarray:
    """The travelling wave of Burgers' equation, between the states `left` and `right`."""
    nu, left, right = mu
    behind = nodes[:, 0] - 0.15 - (left + right) / 2 * t[:, None]
    return (left + right) / 2 - (left - right) / 2 * np.tanh((left - right) * behind / (4 * nu))


def _plume(mu: np.ndarray, nodes: np.ndarray, t: np.ndarray) -> np.ndarray:
    """A Gaussian puff that drifts along x, spreads and decays."""
    diffusivity, speed, decay = mu
    variance = 0.15**2 + 2 * diffusivity * t[:, None]
    squares = (nodes[:, 0] - 0.3 - speed * t[:, None]) ** 2 + (nodes[:, 1] - 0.5) ** 2
    return 0.15**2 / variance * np.exp(-squares / (2 * variance) - decay * t[:, None])


def _plate(mu: np.ndarray, nodes: np.ndarray, t: np.ndarray) -> np.ndarray:
    """Rosenthal's steady temperature around a heat source that moves above a cooled plate."""
    speed, cooling, height = mu
    along, across = nodes[:, 0] - 0.3, nodes[:, 1] - 0.5
    distance = np.sqrt(along**2 + across**2 + height**2)
    rate = np.sqrt(speed**2 / 4 + cooling)
    return (np.exp(speed * along / 2 - rate * distance) / distance)[None]


_RNG = np.random.default_rng(0)
_LINE = _RNG.permutation(np.linspace(0, 1, 400))[:, None]
_SQUARE = qmc.Halton(2, seed=0).random(1000)

FRONT = DataSet(
    "front",
    "A moving front (Burgers), 400 nodes",
    {"nu": (0.006, 0.02), "left": (0.8, 1.2), "right": (0.0, 0.3)},
    ("nu",),
    _LINE,
    1.0,
    _front,
)
PLUME = DataSet(
    "plume",
    "A drifting plume in 2D, 1,000 nodes",
    {"diffusivity": (0.002, 0.05), "speed": (0.0, 0.5), "decay": (0.0, 1.5)},
    ("diffusivity",),
    _SQUARE,
    1.0,
    _plume,
)
PLATE = DataSet(
    "plate",
    "A steady plate in 2D, 1,000 nodes",
    {"speed": (0.0, 8.0), "cooling": (0.5, 20.0), "height": (0.15, 0.4)},
    ("cooling",),
    _SQUARE,
    0.0,
    _plate,
)
