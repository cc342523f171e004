"""The guard's promise, over twice what was trained. Rewrites a table in docs/trust.md."""

import sys
import tempfile

import numpy as np

import dldmf_model
from dldmf_model import Model, NotConvergedError, Store
from dldmf_training import train

from . import cdr, flow
from .report import percent, publish

TOLERANCES = (1e-2, 1e-3)
_FACES = (0, 1e-4, 1e-2)
_TOGETHER = 50  # μ that share their times, so that their true solutions come in one batch.

_rng = np.random.default_rng()


def undertrained() -> Model:
    with tempfile.TemporaryDirectory() as folder:
        return Model(train(dldmf_model.load("cdr").spec, Store(folder), steps=400))


def cases(model: Model, count: int):
    """μ, where, and the true u. Half lie in the trained box; a tenth of the values are near 0."""
    low, high = np.transpose([*model.card.validation.region.mu.values()])
    for batch in range(count // _TOGETHER):
        reach = 1 + batch % 2
        mu = _rng.uniform(low / reach, high * reach, (_TOGETHER, len(low)))
        if model.spec.domain.y:
            step = model.spec.horizon * reach / _rng.integers(4, 6)
            t, space = step * np.arange(5), {"x": flow.X, "y": flow.X}
            exact = flow.truth(mu[:, 0], t)
        else:
            mu = np.where(_rng.random(mu.shape) < 0.1, _rng.choice(_FACES, mu.shape), mu)
            t, space = model.spec.horizon * reach * np.sort(_rng.random(3)) ** 2, {"x": cdr.X}
            exact = cdr.truth(mu, t, cdr.sine if "sine" in model.card.name else cdr.gaussian)
        yield from ((row, {"t": t, **space}, truth) for row, truth in zip(mu, exact, strict=True))


def within(region, mu: np.ndarray, t: np.ndarray) -> bool:
    low, high = np.transpose([*region.mu.values()])
    return bool(((low <= mu) & (mu <= high)).all() and t.max() <= region.t_max)


def measure(label: str, model: Model, count: int) -> list[list[object]]:
    validation, floor = model.card.validation, 0.01 * model.card.scales.magnitude[0]
    seen = {
        tolerance: {"ratio": [], "in range": [], "faces": [], "accurate": [], "refused": []}
        for tolerance in TOLERANCES
    }

    def error(u: np.ndarray, truth: np.ndarray) -> float:
        miss, size = (np.sqrt(np.square(v).reshape(len(v), -1).mean(1)) for v in (u - truth, truth))
        return (miss / np.maximum(size, floor)).max()

    for mu, where, truth in cases(model, count):
        bare = error(model.solve(mu, **where, fallback="none").u, truth)
        for tolerance, notes in seen.items():
            try:
                found = model.solve(mu, **where, tolerance=tolerance)
            except NotConvergedError:
                notes["refused"].append(mu)
                continue
            notes["ratio"].append(error(found.u, truth) / tolerance)
            if notes["ratio"][-1] > 1:
                print("over:", label, tolerance, mu, where["t"], found.source, notes["ratio"][-1])
            if within(validation.region, mu, where["t"]):
                notes["faces" if np.isin(mu, _FACES).any() else "in range"].append(
                    found.source == ["surrogate"]
                )
            if within(validation.measured, mu, where["t"]) and bare < tolerance / 5:
                notes["accurate"].append(found.source == ["surrogate"])
    return [
        [
            f"{label}, {percent(tolerance)}",
            f"{sum(np.greater(notes['ratio'], 1))} of {len(notes['ratio']):,}",
            f"{max(notes['ratio']):.2f}",
            f"{np.mean(notes['in range']):.1%}",
            *(f"{np.mean(notes[k]):.1%}" if notes[k] else "–" for k in ("faces", "accurate")),
            len(notes["refused"]),
        ]
        for tolerance, notes in seen.items()
    ]


def main(names: list[str]) -> None:
    header = [
        "model and tolerance",
        "answers over it",
        "worst ÷ tolerance",
        "surrogate's share in range",
        "on its faces",
        "of the accurate",
        "refused",
    ]
    for name in names or ["cdr", "cdr-sine", "cdr-paper", "navier-stokes", "undertrained"]:
        model = undertrained() if name == "undertrained" else dldmf_model.load(name)
        label = "`cdr` after 400 steps" if name == "undertrained" else f"`{name}`"
        rows = measure(label, model, 300 if model.spec.domain.y else 2000)
        publish("trust.md", "promise", header, rows, merge=True)


if __name__ == "__main__":
    main(sys.argv[1:])
