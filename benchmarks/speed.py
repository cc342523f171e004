"""The surrogate against classical solvers, in-process. Rewrites tables in docs/performance.md."""

from collections.abc import Callable
from itertools import product

import numpy as np

import dldmf_model
from dldmf_model.problem import EvaluationPoints, Output
from dldmf_model.runtime import Surrogate
from dldmf_model.serving import Plan
from dldmf_model.solvers import Task

from . import cdr, flow, peers
from .report import machine, percent, publish, race

ALLOWED_ERROR = 1e-3

# The name, the batch size, the times, which of the 256 points, and the calls in a round.
CASES = [
    ("1 μ, 100 × 256", 1, cdr.IN_T, slice(None), 200),
    ("1,024 μ, 100 × 256", 1024, cdr.IN_T, slice(None), 8),
    ("10,000 μ, 10 × 8", 10_000, np.linspace(0, 1, 10), slice(5, None, 32), 3),
    ("1 μ, 100 × 255", 1, cdr.IN_T, slice(255), 200),
    ("1,024 μ, 100 × 255", 1024, cdr.IN_T, slice(255), 8),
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
    check = cdr.draw_mixed(140, rng)
    exact = cdr.truth(check, t)[..., points]

    def error(solve: peers.Solve) -> float:
        return cdr.relative_l2(solve(check), exact).mean()

    def ours(mu: np.ndarray) -> np.ndarray:
        return model.solve(mu, x=x, t=t).u

    tuned = {"dldmf": (ours, percent(error(ours)))}
    tuned |= {label: tune(peer, t, x, error) for label, peer in PEERS.items()}
    tuned["POD"] = (pod := interpolation(t, x), percent(error(pod)))
    seconds = race(
        {label: solve for label, (solve, _) in tuned.items()},
        lambda: rng.permutation(cdr.draw_mixed(max(batch, 7), rng))[:batch],
        calls,
    )
    cells = [f"{seconds[label] * 1e3:.3g} ms ({note})" for label, (_, note) in tuned.items()]
    gain = min(seconds[label] for label in PEERS) / seconds["dldmf"]
    return [name, *cells[:-1], f"**{gain:.1f}×**", cells[-1]]


def interpolation(t: np.ndarray, x: np.ndarray) -> peers.Solve:
    """POD of 700 accurate solutions, with radial basis functions between them."""
    from scipy.interpolate import RBFInterpolator

    mu = cdr.draw_mixed(700, np.random.default_rng(0))
    snapshots = peers.strang(64, 4, t, x)(mu).reshape(len(mu), -1)
    modes = np.linalg.eigh(snapshots @ snapshots.T)[1][:, -60:].T @ snapshots
    modes /= np.linalg.norm(modes, axis=1, keepdims=True)
    weights = RBFInterpolator(mu, snapshots @ modes.T)
    return lambda mu: (np.float32(weights(mu)) @ modes).reshape(len(mu), len(t), -1)


def navier_stokes() -> list[str]:
    model, rng = dldmf_model.load("navier-stokes", device="cpu"), np.random.default_rng()
    # The error climbs steeply with Re, so a small sample can flatter a coarse setting twofold.
    check = np.sort(flow.draw(4800, rng))[50::100]
    exact = flow.truth(check)

    def error(solve: Callable[[float], np.ndarray]) -> float:
        return cdr.relative_l2(np.array([solve(value) for value in check]), exact).mean()

    def ours(reynolds: float) -> np.ndarray:
        return model.solve([reynolds], x=flow.X, y=flow.X, t=flow.T).u

    settings = product((24, 28, 32, 36, 48), (1, 2, 3, 4, 6, 8), (2, 4))
    for points, substeps, order in sorted(settings, key=lambda s: s[0] ** 2 * s[1] * s[2]):
        if (found := error(peer := flow.exponax(points, substeps, flow.T, order))) <= ALLOWED_ERROR:
            break
    seconds = race({"ours": ours, "peer": peer}, lambda: flow.draw(1, rng)[0], 40)
    note = f"{percent(found)}; {points}² points, {40 * substeps} steps of order {order}"
    return _pair("Navier–Stokes, 41 × 64²", seconds, percent(error(ours)), f"exponax ({note})")


def paper_network() -> list[str]:
    import torch

    from dldmf_model.network import load_network
    from dldmf_model.runtime.cuda import TorchBackend

    model, rng = dldmf_model.load("cdr-paper", device="cpu"), np.random.default_rng()
    network = load_network(dldmf_model.Store().read("cdr-paper"))
    eager = Surrogate(model.spec, network.basis, TorchBackend(network, "cpu"))
    runners = {
        "ours": lambda mu: model.solve(mu, x=cdr.X, t=cdr.IN_T),
        "peer": lambda mu: eager.solve(
            mu[None], Task(EvaluationPoints.grid(cdr.IN_T, cdr.X), [Output(0)])
        ).values[0],
    }
    seconds = race(runners, lambda: rng.uniform(1, 5, 3), 40)
    peer = f"eager torch with torchdiffeq, {torch.get_num_threads()} threads"
    return _pair("`cdr-paper`, 100 × 256", seconds, "the same weights", peer)


def _pair(name: str, seconds: dict[str, float], ours: str, peer: str) -> list[str]:
    mine, theirs = seconds["ours"], seconds["peer"]
    return [
        name,
        f"{mine * 1e3:.3g} ms ({ours})",
        f"{theirs * 1e3:.3g} ms: {peer}",
        f"**{theirs / mine:.1f}×**",
    ]


def guard_share() -> str:
    model, rng = dldmf_model.load("cdr", device="cpu"), np.random.default_rng()

    def whole(mu: np.ndarray) -> None:
        model.solve(mu, x=cdr.X, t=cdr.IN_T)

    def unguarded(mu: np.ndarray) -> None:
        model.answer(Plan(model.check(mu, x=cdr.X, t=cdr.IN_T), *decided))

    decided = (np.zeros((2, 1)), np.zeros(0, int), True)
    seconds = race({"whole": whole, "unguarded": unguarded}, lambda: rng.uniform(0, 20, 3), 500)
    share = seconds["whole"] / seconds["unguarded"] - 1
    return f"The error estimate adds {share:.0%} to the first row's solve."


def main() -> None:
    header = ["request", "dldmf", *PEERS, "gain on the faster", "POD, for information"]
    publish(
        "performance.md",
        "cdr",
        header,
        [compare(*case) for case in CASES],
        f"{guard_share()} On {machine()}.",
    )
    publish(
        "performance.md",
        "others",
        ["request", "dldmf", "peer", "gain"],
        [navier_stokes(), paper_network()],
    )


if __name__ == "__main__":
    main()
