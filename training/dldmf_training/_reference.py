"""Measuring a network against the reference solver. A small loss is no proof of accuracy."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dldmf_model import Spec
from dldmf_model.core import (
    ERROR_FLOOR,
    Blocks,
    Doubles,
    Region,
    Singles,
    Solver,
    Surrogate,
    spans,
)
from dldmf_model.network import Blueprint

from ._errors import TrainingError
from ._sampling import corners, sample_mu

TIMES_IN_A_BIN = 3

# Samples in all, by the number of parameters that vary.
_SAMPLES = (32, 192, 768, 2048)
_MOST_SAMPLES_IN_2D = 256
_ROWS_AT_ONCE = 32
_ACCURACY = 5e-5
_CONVERGED = 2.5e-3
# What this many times the network's modes cannot resolve, the network cannot either.
_MOST_MODES = 16
_MOST_POLYNOMIALS = 648
_MOST_SECONDS = 60
_MOST_VALUES = 2e8
_FEWEST_SAMPLES = 32
_WIDER = 0.5
_AROUND_A_POINT = 0.005


@dataclass(frozen=True)
class Errors:
    """The largest over the fields, for each μ."""

    overall: Doubles
    """Relative L2 over the region's space and time."""
    by_time: Doubles
    """Relative RMS [mu, time]."""


def widen(spec: Spec, region: Region) -> Region:
    """The region in which errors are measured. It never passes a valid limit, or crosses zero."""
    sides = {}
    for name, parameter in spec.parameters.items():
        low, high = region.mu[name]
        if low == high:
            below = above = _AROUND_A_POINT * abs(low)
        elif parameter.scale == "log":
            factor = (high / low) ** (_WIDER / 2)
            below, above = low - low / factor, high * factor - high
        else:
            reach = _WIDER * (high - low)
            below = min(reach, low / 2) if low >= 0 else reach
            above = min(reach, -high / 2) if high <= 0 else reach
        sides[name] = (max(low - below, parameter.valid[0]), min(high + above, parameter.valid[1]))
    return Region(mu=sides, t_max=region.t_max * (1 + _WIDER))


class Reference:
    """The solver's answers on a sample of a region and its surroundings, faces included."""

    def __init__(
        self, blueprint: Blueprint, region: Region, report: Callable[[float], None]
    ) -> None:
        spec, basis = blueprint.spec, blueprint.basis
        self.region, self.measured = region, widen(spec, region)
        mu = _draw(spec, region, self.measured)
        late = np.linspace(0.2, 1 + _WIDER, 14)
        self.bin_ends = region.t_max * np.concatenate([np.geomspace(1e-3, 0.1, 7), late])
        edges = np.concatenate([[0], self.bin_ends])
        places = np.arange(TIMES_IN_A_BIN * len(self.bin_ends) + 1) / TIMES_IN_A_BIN
        self.t = np.interp(places, np.arange(len(edges)), edges)
        self.in_time = self.t <= region.t_max * (1 + 1e-9)
        # An odd count, finer than the network's own grid: its errors cannot hide between points.
        side = (max(256, 4 * basis.modes) if len(spec.axes) == 1 else basis.side) + 1
        self._where = Blocks.grid(self.t, *basis.even_axes(side))
        self._floor = ERROR_FLOOR * np.array(blueprint.scales.magnitude)[:, None, None]

        most_modes = _MOST_MODES * max(basis.modes, 16)
        if not basis.is_periodic:  # Their products are dense, and cost far more.
            most_modes = min(most_modes // 4, max(_MOST_POLYNOMIALS, 3 * basis.modes // 2))
        solver, outputs = (
            Solver(spec, blueprint.scales.magnitude, most_modes),
            range(len(spec.outputs)),
        )
        started, fields, errors = time.process_time(), [], []
        for rows in spans(len(mu), _ROWS_AT_ONCE):
            u, error = solver.solve(mu[rows], self._where, outputs, _ACCURACY, dtype=np.float32)
            fields.append(u.reshape(*u.shape[:2], len(self.t), -1))
            errors.append(error[:, 0])
            # A costly equation gets fewer samples, and with them a wider margin.
            spent = max(
                (time.process_time() - started) / _MOST_SECONDS, u.size * len(fields) / _MOST_VALUES
            )
            report(min(1.0, max(spent, rows.stop / len(mu))))
            if spent >= 1 and rows.stop >= _FEWEST_SAMPLES:
                break
        self._u, self.error = np.concatenate(fields, axis=1), np.concatenate(errors)
        self.mu = mu[: len(self.error)]
        low, high = np.array([region.mu[name] for name in spec.parameters]).T
        self.in_region = ((low <= self.mu) & (self.mu <= high)).all(axis=1)

        self.judged = self.in_region & (self.error[:, self.in_time] <= _CONVERGED).all(axis=1)
        if not self.judged.any():
            raise TrainingError(
                f"the reference solver converged for no sampled μ in {region}, so nothing can be "
                "validated. Check that the equation's solution stays smooth and finite there"
            )

    def compare(self, surrogate: Surrogate) -> Errors:
        def answer(rows: slice) -> Singles:
            fields = [surrogate.solve(self.mu[rows], self._where, i) for i in range(len(self._u))]
            return np.stack(fields).reshape(self._u[:, rows].shape)

        return self._errors(answer)

    def error_of_doing_nothing(self) -> float:
        return float(self._errors(lambda rows: self._u[:, rows, :1]).overall[self.judged].mean())

    def _errors(self, answer: Callable[[slice], Singles]) -> Errors:
        miss, size = np.empty((2, *self._u.shape[:3]))
        with np.errstate(all="ignore"):
            for rows in spans(len(self.mu), _ROWS_AT_ONCE):
                truth = self._u[:, rows]
                miss[:, rows] = np.square(answer(rows) - truth, dtype=float).mean(axis=-1)
                size[:, rows] = np.square(truth, dtype=float).mean(axis=-1)
            size = np.maximum(size, self._floor**2)
            total, whole = (
                np.trapezoid(v[..., self.in_time], self.t[self.in_time]) for v in (miss, size)
            )
            return Errors(np.sqrt((total / whole).max(axis=0)), np.sqrt((miss / size).max(axis=0)))


def _draw(spec: Spec, region: Region, measured: Region) -> Doubles:
    """Distinct μ: the corners, and then the rest in a random order."""
    # A stream of its own, so that no μ here was trained on.
    rng = np.random.default_rng(np.random.SeedSequence(0, spawn_key=(1,)))
    varying = sum(low < high for low, high in region.mu.values())
    count = _SAMPLES[min(varying, len(_SAMPLES) - 1)]
    count = min(count, _MOST_SAMPLES_IN_2D) if len(spec.axes) == 2 else count
    boxes = (region, measured)
    rest = rng.permutation(np.concatenate([sample_mu(spec, box, count // 2, rng) for box in boxes]))
    mu = np.concatenate([*(corners(spec, box, rng) for box in boxes), rest])
    return mu[np.sort(np.unique(mu, axis=0, return_index=True)[1])]
