"""Train users' kinds of equation with no tuning, and rewrite their tables in docs/accuracy.md."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from dldmf_model import Model, Spec, Store
from dldmf_training import evaluate, evaluate_against, train

from .exact import PROBLEMS
from .report import percent, publish

EXAMPLES = Path(__file__).parent.parent / "examples"
# Maziar Raissi's published solutions, as x, t and u[t, x], and the μ of each.
PUBLISHED = {
    "burgers": ("burgers_sine.npz", 0.1),
    "allen-cahn": ("allen_cahn.npz", 1e-4),
    "kdv": ("kdv.npz", 0.0025),
    "burgers-shock": ("burgers_shock.npz", 0.01 / np.pi),
}


def trained(spec: Spec, minutes: float | None) -> tuple[Model, list[object]]:
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        model = Model(train(spec, Store(folder), minutes=minutes))
    return model, [model.card.network.modes, f"{(time.perf_counter() - started) / 60:.1f}"]


def closed_form(name: str, minutes: float | None) -> list[object]:
    problem = PROBLEMS[name]
    model, cost = trained(problem.spec, minutes)
    errors, ratios = [], []
    for a in np.random.default_rng().uniform(*model.spec.parameters["a"].range, 20):
        found = model.solve([a], **problem.where(), field=model.spec.fields[-1], fallback="none")
        exact = (problem.exact(a) - problem.offset).reshape(len(found.u), -1)
        errors.append(
            np.linalg.norm((found.u - problem.offset).ravel() - exact.ravel())
            / np.linalg.norm(exact)
        )
        ratios.append(found.error_estimate[0] or np.inf)
    return [
        name,
        *cost,
        percent(np.mean(errors)),
        percent(np.max(errors)),
        percent(np.median(ratios)),
    ]


def example(name: str, minutes: float | None, references: Path | None) -> list[object]:
    model, cost = trained(Spec.read(EXAMPLES / f"{name}.toml"), minutes)
    fresh = evaluate(model, samples=8).scores[0]
    row = [
        f"`{name}`",
        *cost,
        percent(fresh.mean["relative_l2"]),
        percent(fresh.worst["relative_l2"]),
    ]
    if not (references and name in PUBLISHED):
        return [*row, "–", "–"]
    path, mu = references / PUBLISHED[name][0], [PUBLISHED[name][1]]
    file = np.load(path)
    solved = model.solve(mu, x=file["x"], t=file["t"], tolerance=2e-3, fallback="always")
    by_solver = np.linalg.norm(solved.u - file["u"]) / np.linalg.norm(file["u"])
    return [
        *row,
        percent(evaluate_against(model, path, mu).scores[0].mean["relative_l2"]),
        percent(by_solver),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="of examples or closed forms; by default all")
    parser.add_argument("--minutes", type=float)
    parser.add_argument("--references", type=Path, help=f"a folder with {list(PUBLISHED.values())}")
    given = parser.parse_args()
    examples = [
        str(p.relative_to(EXAMPLES).with_suffix("")) for p in sorted(EXAMPLES.rglob("*.toml"))
    ]
    common = ["modes", "minutes in all", "mean error", "worst"]
    for name in given.names or [*PROBLEMS, *examples]:
        if name in PROBLEMS:
            row, header = closed_form(name, given.minutes), ["problem", *common, "median estimate"]
            publish("accuracy.md", "closed-forms", header, [row], merge=True)
        else:
            header = ["spec", *common, "against the published file", "the solver against it"]
            row = example(name, given.minutes, given.references)
            publish("accuracy.md", "examples", header, [row], merge=True)


if __name__ == "__main__":
    main()
