"""Train engineers' problems on runs for two minutes each. Rewrites a table in docs/accuracy.md."""

import argparse

import numpy as np

from dldmf_model import Spec
from dldmf_model.problem import ParameterBox

from .equations import trained
from .finite_volumes import TRUTHS
from .report import DOCS, machine, percent, publish

CASES = DOCS.parent / "tests/data/cases"
JUDGED, ASKED, TIMES = 24, 1000, 200
TOLERANCE = 0.01


def row(name: str, minutes: float) -> list[object]:
    model, cost = trained(spec := Spec.read(CASES / f"{name}.toml"), minutes)
    rng, (x,) = np.random.default_rng(), spec.domain.even_axes(201)
    mu = ParameterBox(spec.parameters, spec.region.mu).uniform(ASKED, rng)
    t = np.linspace(0, spec.horizon, TIMES + 1)[1:]

    def times(own: np.ndarray) -> dict[str, np.ndarray]:
        return {} if spec.is_steady else {"t": own}

    def share(own: np.ndarray, rows: np.ndarray) -> float:
        plans = (model.plan(model.check(rows, x=x, **times(own), field=f)) for f in spec.fields)
        return 1 - max(len(plan.solver_rows) for plan in plans) / len(rows)

    errors, over = [], []
    for own in mu[:JUDGED]:
        by_field = []
        for field, truth in zip(spec.fields, TRUTHS[name](own, x, t), strict=True):
            bare = model.solve(own, x=x, **times(t), field=field, fallback="none").u
            by_field.append(np.linalg.norm(bare - truth) / np.linalg.norm(truth))
            guarded = model.solve(own, x=x, **times(t), field=field).u
            over.append(abs(guarded - truth).max() / np.ptp(truth) / TOLERANCE)
        errors.append(max(by_field))
    at_one_time = np.mean([share(spec.horizon * rng.random(1), own[None]) for own in mu])
    shares = f"{at_one_time:.1%}, {share(t, mu):.1%}"
    return [
        f"`{name}`",
        *cost,
        percent(np.mean(errors)),
        percent(max(errors)),
        shares,
        f"{max(over):.2g}",
    ]


def report(name: str, minutes: float) -> None:
    header = ["case", "modes", "minutes in all", "mean error", "worst"]
    header += ["by the surrogate", "worst value ÷ tolerance"]
    publish("accuracy.md", "runs", header, [row(name, minutes)], f"On {machine()}.", merge=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"by default all of {', '.join(TRUTHS)}")
    parser.add_argument("--minutes", type=float, default=2)
    given = parser.parse_args()
    for name in given.names or TRUTHS:
        report(name, given.minutes)


if __name__ == "__main__":
    main()
