"""Jacobians, calibration and sensitivity. Rewrites their table in docs/analysis.md."""

import sys
import time

import numpy as np

import dldmf_model
from dldmf_model import Model, Readings, calibrate, sensitivity

from . import cdr
from .report import percent, publish, race

TRIALS = 200


def noisy_readings(mu: np.ndarray, t: np.ndarray, rng: np.random.Generator) -> Readings:
    """200 readings of the true solution at random points, each with 1% noise."""
    time, point = rng.integers(len(t), size=200), rng.integers(len(cdr.X), size=200)
    u = cdr.truth([mu], t)[0, time, point]
    return Readings(np.c_[cdr.X[point], t[time]], u * (1 + 0.01 * rng.standard_normal(200)))


def jacobians(model: Model, rng: np.random.Generator) -> list[list[str]]:
    mu, where = rng.uniform([0, 0.1, 0], 20, (100, 3)), {"x": cdr.X, "t": cdr.IN_T[::3]}
    found, exact = (model.jacobian(mu, **where, fallback=f).jacobian for f in ("none", "always"))
    errors = cdr.relative_l2(found, exact)
    rows = [
        [
            "Jacobian against the solver's, 100 μ with ν ≥ 0.1",
            f"mean {percent(errors.mean())}, worst {percent(errors.max())}; "
            f"{np.mean(errors <= 0.01):.0%} are within 1%",
        ]
    ]
    for batch, calls in ((1, 100), (256, 8)):
        runners = {
            call: lambda mu, call=call: getattr(model, call)(mu, x=cdr.X, t=cdr.IN_T)
            for call in ("solve", "jacobian")
        }
        seconds = race(runners, lambda batch=batch: rng.uniform(0, 20, (batch, 3)), calls)
        rows.append(
            [
                f"Jacobian's cost, {batch} μ on 100 × 256",
                f"{seconds['jacobian'] / seconds['solve']:.1f} solves",
            ]
        )
    return rows


def calibrations(model: Model, rng: np.random.Generator) -> list[list[str]]:
    covered, seconds = [], []
    for _ in range(TRIALS):
        mu = rng.uniform([1, 0.1, 0.5], [19, 5, 10])
        readings = noisy_readings(mu, np.sort(rng.random(20)), rng)
        started = time.perf_counter()
        low, high = np.transpose([*calibrate(model, readings).interval.values()])
        seconds.append(time.perf_counter() - started)
        covered.append((low <= mu) & (mu <= high))
    shares = ", ".join(f"{share:.1%}" for share in np.mean(covered, axis=0))
    return [
        [
            "Calibration from 200 readings",
            f"median {np.median(seconds):.2f} s, slowest {max(seconds):.2f} s",
        ],
        [f"95% intervals that held the true β, ν, ρ in {TRIALS} trials", shares],
    ]


def indices(model: Model, rng: np.random.Generator) -> list[list[str]]:
    rows = []
    for label, request in (
        ("the spatial mean", {"reduce": "mean"}),
        ("8 sensors", {"x": cdr.X[::32]}),
    ):
        started = time.perf_counter()
        found = sensitivity(model, t=np.linspace(0.1, 1, 10), seed=rng.integers(2**32), **request)
        figure = f"{time.perf_counter() - started:.1f} s"
        if "reduce" in request:
            figure += f"; β's total index is at most {np.nanmax(found.total.value[0]):.0e}"
        rows.append(
            [f"Sobol indices of {label} at 10 times, {found.evaluations:,} evaluations", figure]
        )
    return rows


def main() -> None:
    model, rng = dldmf_model.load("cdr", device="cpu"), np.random.default_rng()
    parts = {"jacobians": jacobians, "calibrations": calibrations, "indices": indices}
    for name in sys.argv[1:] or parts:
        publish(
            "analysis.md", "analysis", ["on `cdr`", "measured"], parts[name](model, rng), merge=True
        )


if __name__ == "__main__":
    main()
