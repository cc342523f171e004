"""Models from data beside EZyRB: python -m benchmarks.from_data [MINUTES [front|plume|plate]]."""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from dldmf_model import Model, Spec, Store
from dldmf_model.problem import ERROR_FLOOR
from dldmf_training import train

from .data_sets import FRONT, PLATE, PLUME, DataSet
from .report import machine, percent, publish, race

_FRESH, _FRAMES, _REQUESTS = 100, 41, 4000
_TOLERANCES = np.geomspace(1e-3, 0.1, 9)


def fresh_unit(data: DataSet, count: int, seed: int) -> np.ndarray:
    """Within the box that the runs span."""
    design = data.design()
    return np.random.default_rng(seed).uniform(
        design.min(0), design.max(0), (count, design.shape[1])
    )


def frames(data: DataSet) -> np.ndarray:
    return np.linspace(0, data.horizon, _FRAMES if data.horizon else 1)


def mean_error(data: DataSet, predict: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> float:
    """Relative L2 over the nodes and the frames, at fresh μ."""
    t, errors = frames(data), []
    for unit in fresh_unit(data, _FRESH, 1):
        exact = data.exact(data.place(unit), data.nodes, t)
        errors.append(np.linalg.norm(predict(unit, t) - exact) / np.linalg.norm(exact))
    return float(np.mean(errors))


def request(data: DataSet, t: np.ndarray) -> dict[str, object]:
    return {"t": t if data.horizon else None, "fallback": "none"}


def estimates_and_errors(data: DataSet, model: Model, count: int) -> np.ndarray:
    """For requests at one fresh μ and one time each: the estimate, or inf, and the true error."""
    rng, found = np.random.default_rng(2), []
    floor = ERROR_FLOOR * model.card.scales.magnitude[0]
    for mu in data.place(fresh_unit(data, count, 3)):
        t = data.horizon * rng.random(1)
        answer = model.solve(mu, **request(data, t))
        exact, *whole = data.exact(mu, data.nodes, np.r_[t, frames(data)[::10]])
        miss = answer.u.ravel() - exact
        span, rms = np.ptp([exact, *whole]), np.sqrt(np.mean(exact**2))
        error = max(abs(miss).max() / max(span, floor), np.sqrt(np.mean(miss**2)) / max(rms, floor))
        found.append((answer.error_estimate[0] or np.inf, error))
    return np.transpose(found)


def _trust_row(data: DataSet, model: Model) -> list[str]:
    estimates, errors = estimates_and_errors(data, model, _REQUESTS)
    is_answered = estimates[:, None] <= _TOLERANCES
    over = is_answered & (errors[:, None] > _TOLERANCES)
    return [
        data.title,
        percent((estimates <= 0.01).mean()),
        percent((estimates <= 0.05).mean()),
        f"{over.sum()} of {is_answered.sum():,}",
        f"{np.median(estimates / errors):.0f}",
    ]


def _rows(data: DataSet, minutes: float, folder: Path) -> tuple[list[str], list[str]]:
    from .ezyrb_peer import peers

    unit, t = data.design(), frames(data)
    spec = Spec.read(data.write(folder, unit))
    model = Model(train(spec, Store(folder / "store"), minutes=minutes, device="cpu"), "cpu", 1)
    ours = mean_error(data, lambda unit, at: model.solve(data.place(unit), **request(data, at)).u)
    best = {}
    for peer in peers(data, unit, t, minutes):
        error = mean_error(data, peer.predict)
        if error < best.get(peer.method, (np.inf,))[0]:
            best[peer.method] = (error, peer)
    theirs, peer = min(best.values(), key=lambda pair: pair[0])

    rng, times = np.random.default_rng(4), []

    def draw() -> tuple[np.ndarray, np.ndarray]:
        own = rng.uniform(0.3, 0.7, unit.shape[1])  # No request here is refused.
        return own, data.place(own)

    for at in (t[-1:], t) if data.horizon else (t,):
        options = request(data, at) | {"fallback": "reject", "tolerance": 0.1}
        runners = {
            "ours": lambda given, options=options: model.solve(given[1], **options),
            "theirs": lambda given, at=at: peer.predict(given[0], at),
        }
        seconds = race(runners, draw, 100)
        times.append(f"{1e6 * seconds['ours']:,.0f} / {1e6 * seconds['theirs']:,.0f}")
    row = [
        data.title,
        f"**{percent(ours)}**",
        *(percent(best[method][0]) for method in ("RBF", "GPR", "ANN")),
        f"{ours / theirs:.2f}",
        *[*times, ""][:2],
    ]
    print(*row, f"{peer.method}: {peer.setup}", sep=" | ", flush=True)
    return row, _trust_row(data, model)


def main(minutes: str = "0.75", *names: str) -> None:
    found = []
    for data in (own for own in (FRONT, PLUME, PLATE) if own.name in names or not names):
        with tempfile.TemporaryDirectory() as folder:
            found.append(_rows(data, float(minutes), Path(folder)))
    accuracy, trust = zip(*found, strict=True)
    header = ["60 runs, 3 parameters", "dldmf", "RBF", "GPR", "ANN", "dldmf / best"]
    header += ["µs for one time: dldmf / best", f"µs for {_FRAMES} times"]
    note = f"`python -m benchmarks.from_data {minutes}`, on one of {machine()}."
    publish("from-data.md", "accuracy", header, accuracy, note, merge=True)
    header = ["", "answered at 1%", "at 5%", "over their tolerance", "estimate / error, median"]
    publish("from-data.md", "trust", header, trust, merge=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
