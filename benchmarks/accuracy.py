"""The bundled model's errors on fresh μ. Rewrites a table in docs/accuracy.md."""

import numpy as np

import dldmf_model

from . import cdr
from .report import percent, publish

SAMPLES = 40


def main() -> None:
    model, rng = dldmf_model.load("cdr"), np.random.default_rng()
    t, split = np.concatenate([cdr.IN_T, np.linspace(1.1, 10, 90)]), len(cdr.IN_T)
    rows = []
    for kind in cdr.TYPES:
        mu = cdr.draw(kind, SAMPLES, rng)
        u, exact = model.solve(mu, x=cdr.X, t=t, fallback="none").u, cdr.truth(mu, t)
        errors = [cdr.relative_l2(u[:, s], exact[:, s]) for s in (np.s_[:split], np.s_[split:])]
        rows.append([kind, *(f"{percent(e.mean())} ({percent(e.max())})" for e in errors)])
    publish("accuracy.md", "cdr", ["type", "t ≤ 1", "1 < t ≤ 10"], rows, f"`{model.reference}`.")


if __name__ == "__main__":
    main()
