"""EZyRB's POD with RBF, GPR or ANN, in every set-up that might be its best on a data set.

It gets μ in the unit cube, on the right scales, and as many modes as matter. Runs in time are tried
in two layouts: t as one more parameter, and each run as one long snapshot on common times.
"""

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from io import StringIO
from itertools import count

import numpy as np
import torch
from ezyrb import ANN, GPR, POD, RBF, Database, ReducedOrderModel
from scipy.interpolate import CubicSpline
from sklearn.gaussian_process import kernels

from .data_sets import DataSet

_MOST_POINTS_TO_TUNE = 500  # A GPR's kernel is tuned on so many, and then takes them all.


@dataclass(frozen=True)
class Peer:
    method: str
    setup: str
    predict: Callable[[np.ndarray, np.ndarray], np.ndarray]
    """From one μ in the unit cube, and times among the common ones, to u[t, node]."""


def peers(data: DataSet, unit: np.ndarray, t: np.ndarray, minutes: float) -> Iterator[Peer]:
    """`t` are the common times. The ANN trains for so many `minutes`, if they are not 0."""
    times = [data.times(row) for row in range(len(unit))]
    runs = [
        data.exact(mu, data.nodes, own) for mu, own in zip(data.place(unit), times, strict=True)
    ]
    if data.horizon:
        points = np.concatenate(
            [_with_times(mu, own / data.horizon) for mu, own in zip(unit, times, strict=True)]
        )
        for method, setup, rom in _fitted(points, np.concatenate(runs), minutes):
            yield Peer(
                method,
                f"{setup}, t as a parameter",
                lambda mu, at, rom=rom: rom.predict(_with_times(mu, at / data.horizon)),
            )
        runs, minutes = [CubicSpline(own, u)(t) for own, u in zip(times, runs, strict=True)], 0
    for method, setup, rom in _fitted(unit, np.reshape(runs, (len(unit), -1)), minutes):
        yield Peer(
            method,
            f"{setup}, whole runs" if data.horizon else setup,
            lambda mu, at, rom=rom: rom.predict(mu).reshape(len(t), -1)[t.searchsorted(at)],
        )


def _with_times(mu: np.ndarray, t: np.ndarray) -> np.ndarray:
    return np.c_[np.tile(mu, (len(t), 1)), t]


def _fitted(
    points: np.ndarray, snapshots: np.ndarray, minutes: float
) -> Iterator[tuple[str, str, ReducedOrderModel]]:
    left, sizes, _ = np.linalg.svd(snapshots, full_matrices=False)
    tails = np.sqrt(np.cumsum(sizes[::-1] ** 2)[::-1] / np.sum(sizes**2))
    rank = int((tails > 2e-5).sum())
    scores = left[:, :rank] * sizes[:rank]
    for method, setup, approximation in _approximations(points, scores, minutes):
        pod = POD("svd" if len(points) < 500 else "randomized_svd", rank=rank)
        rom = ReducedOrderModel(Database(points, snapshots), pod, approximation)
        with (
            suppress(np.linalg.LinAlgError),
            warnings.catch_warnings(action="ignore"),
            redirect_stdout(StringIO()),
        ):
            rom.fit()
        if rom.approximation.__dict__.get("interpolator", True) is not None:
            yield method, setup, rom


def _approximations(
    points: np.ndarray, scores: np.ndarray, minutes: float
) -> Iterator[tuple[str, str, object]]:
    is_large = len(points) > _MOST_POINTS_TO_TUNE
    for kernel in ("thin_plate_spline", "quintic"):
        yield "RBF", kernel, RBF(kernel)
    for kernel in ("multiquadric", "gaussian")[: 1 if is_large else 2]:
        for epsilon in (1.0, 2.5) if is_large else (0.15, 0.3, 0.5, 0.75, 1.0, 1.5):
            yield "RBF", f"{kernel} {epsilon:g}", RBF(kernel, epsilon=epsilon)

    lengths, some = (
        np.full(points.shape[1], 0.3 if is_large else 1.0),
        np.random.default_rng(0).permutation(len(points)),
    )
    shapes = {"Gaussian": kernels.RBF(lengths), "Matérn": kernels.Matern(lengths, nu=2.5)}
    for name, shape in shapes.items():
        # The modes are scaled alike when the kernel is tuned, so the small ones can mislead it.
        for modes in (8,) if is_large else (2, 4, 8, 16, scores.shape[1]):
            noise = kernels.WhiteKernel(1e-3 if is_large else 1e-6, (1e-12, 1e-2))
            tuner = GPR(kernels.ConstantKernel() * shape + noise, True, 0 if is_large else 3)
            rows = some[:_MOST_POINTS_TO_TUNE]
            with warnings.catch_warnings(action="ignore"):
                tuner.fit(points[rows], scores[rows, :modes])
            tuned = tuner.model.kernel_
            bounds = [key for key in tuned.get_params() if key.endswith("_bounds")]
            tuned.set_params(**dict.fromkeys(bounds, "fixed"))
            yield "GPR", f"{name}, tuned on {modes} modes", GPR(tuned, True, 0)
    if minutes:
        # On few runs a long training overfits, so a short one is tried too.
        for seconds in (60 * minutes, *(() if is_large else (0.4, 1.2, 4))):
            yield "ANN", f"3 layers of 64, {seconds:g} s", _ScaledAnn(seconds)


class _ScaledAnn(ANN):
    """With inputs and outputs of order 1, and a learning rate that decays to 0."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds

    def fit(self, points: np.ndarray, values: np.ndarray) -> None:
        self._mean, self._size = values.mean(axis=0), values.std(axis=0).max()
        started = time.perf_counter()
        self._train(points, values, 200)
        self._train(points, values, int(200 * self._seconds / (time.perf_counter() - started)))

    def _train(self, points: np.ndarray, values: np.ndarray, steps: int) -> None:
        def decaying(*arguments: object, **options: object) -> torch.optim.Optimizer:
            adam, taken = torch.optim.Adam(*arguments, **options, betas=(0.9, 0.99)), count()
            adam.register_step_pre_hook(
                lambda *_: adam.param_groups[0].update(lr=0.01 * max(1 - next(taken) / steps, 0))
            )
            return adam

        torch.manual_seed(0)
        super().__init__(
            [64] * 3, torch.nn.SiLU(), steps, optimizer=decaying, frequency_print=steps
        )
        super().fit(4 * points - 2, (values - self._mean) / self._size)

    def predict(self, new_point: np.ndarray) -> np.ndarray:
        return self._mean + self._size * super().predict(4 * np.asarray(new_point) - 2)
