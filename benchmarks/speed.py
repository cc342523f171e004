"""The surrogate against classical solvers, in-process. Rewrites a table in docs/performance.md."""

from collections.abc import Callable
from itertools import product

import numpy as np

import dldmf_model

from . import cdr, peers
from .report import machine, percent, publish, race

ALLOWED_ERROR = 1e-3

# The name, the batch size, the times, which of the 256 points, and the calls in a round.
CASES = [
    ("1 μ, 100 × 256", 1, cdr.IN_T, slice(None), 200),
    ("1,024 μ, 100 × 256", 1024, cdr.IN_T, slice(None), 3),
    ("10,000 μ, 10 × 8", 10_000, np.linspace(0, 1, 10), slice(5, None, 32), 3),
]
PEERS = {"numpy Strang": peers.strang, "exponax": peers.exponax}


def tune(
    peer: Callable[..., peers.Solve], t: np.ndarray, x: np.ndarray, error: Callable[..., float]
) -> tuple[peers.Solve, str]:
    """The peer at the least work that keeps its mean error within the allowance."""
    grids, steps = (16, 20, 24, 28, 32, 40, 48, 64, 96), (1, 2, 3, 4, 6, 8, 12, 16, 24)
    for points, substeps in sorted(product(grids, steps), key=np.prod):
        solve = peer(points, substeps, t, x)
        if (found := error(solve)) <= ALLOWED_ERROR:
            return solve, f"{percent(found)}; {points} points, {substeps * (len(t) - 1)} steps"
    raise RuntimeError(f"{peer.__name__} is not accurate enough at any setting")


def compare(name: str, batch: int, t: np.ndarray, points: slice, calls: int) -> list[str]:
    model, rng, x = dldmf_model.load("cdr", device="cpu"), np.random.default_rng(), cdr.X[points]
    check = cdr.draw_mixed(70, rng)
    exact = cdr.truth(check, t)[..., points]

    def error(solve: peers.Solve) -> float:
        return cdr.relative_l2(solve(check), exact).mean()

    def ours(mu: np.ndarray) -> np.ndarray:
        return model.solve(mu, x=x, t=t).u

    tuned = {"dldmf": (ours, percent(error(ours)))}
    tuned |= {label: tune(peer, t, x, error) for label, peer in PEERS.items()}
    seconds = race(
        {label: solve for label, (solve, _) in tuned.items()},
        lambda: rng.permutation(cdr.draw_mixed(max(batch, 7), rng))[:batch],
        calls,
    )
    cells = [f"{seconds[label] * 1e3:.3g} ms ({note})" for label, (_, note) in tuned.items()]
    return [name, *cells, *(f"{seconds[label] / seconds['dldmf']:.1f}×" for label in PEERS)]


def main() -> None:
    header = ["request", "dldmf", *PEERS, *(f"gain on {label}" for label in PEERS)]
    publish("performance.md", "cdr", header, [compare(*case) for case in CASES], f"On {machine()}.")


if __name__ == "__main__":
    main()
