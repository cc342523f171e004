"""The finite-element solver's speed. Rewrites four tables in docs/performance.md."""

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import repeat, timeit

import numpy as np
from numpy.typing import ArrayLike

import dldmf_model
from dldmf_model import NotConvergedError

from ..report import DOCS, machine, percent, publish, race
from . import fipy_peer, py_pde_peer
from .problems import CELLS, PROBLEMS, Problem, Tuned

CASES = DOCS.parent / "tests/data/cases"
PEERS = {"py-pde": py_pde_peer.tune, "FiPy": fipy_peer.tune}
MISSED = {"py-pde": f"over {CELLS[-1]:,} cells", "FiPy": f"over {fipy_peer.MOST_STEPS} steps"}
TOLERANCES = (0.5, 0.2, 0.1, 0.05, 0.02, 0.01, 5e-3, 2e-3, 1e-3, 5e-4, 2e-4, 1e-4, 5e-5, 2e-5, 1e-5)
FINER_GOAL = 1e-5
# A call that takes more seconds than this is timed three times, and not in rounds.
SLOW = 0.1
SWEEP, SWEEP_SPREAD = 256, 0.1
LONGEST_REPEATED = 10.0  # In seconds: a sweep that takes more is timed once.


class Fresh:
    """A solve whose μ moves by up to 0.1% at each call, so that no answer can be reused."""

    def __init__(self, path: Path, mu: ArrayLike, **request: object) -> None:
        self._solve = partial(dldmf_model.load(str(path)).solve, **request)
        self._mu, self._rng, self._refused = np.array(mu), np.random.default_rng(0), []

    def __call__(self) -> None:
        try:
            self._solve(self._mu * self._rng.uniform(0.999, 1.001, self._mu.shape))
            self._refused.append(False)
        except NotConvergedError:
            self._refused.append(True)

    def remark(self) -> str:
        refused, calls = sum(self._refused), len(self._refused)
        return f", with {refused} of {calls} calls not converged" if refused else ""


def seconds(runs: Mapping[str, Callable[[], object]], calls: int) -> dict[str, float]:
    first = {name: float(np.median(repeat(run, number=1, repeat=3))) for name, run in runs.items()}
    quick = {name: lambda _, run=run: run() for name, run in runs.items() if first[name] < SLOW}
    return first | race(quick, lambda: None, calls)


def milliseconds(taken: float) -> str:
    return f"{taken * 1e3:.3g} ms" if taken < 0.1 else f"{taken * 1e3:,.0f} ms"


def default_tolerance() -> tuple[list[list[str]], str]:
    taken: dict[str, float] = {}
    remarks = []
    for path in sorted(CASES.glob("*.toml")):
        for line in path.read_text(encoding="utf-8").splitlines():
            if line.startswith("# expect:"):
                request = json.loads(line.removeprefix("# expect:"))["request"]
                kept = {key: v for key, v in request.items() if key not in ("tolerance", "atol")}
                run = Fresh(path, **kept)
                median = np.median(repeat(run, number=1, repeat=5))
                taken[path.stem] = max(taken.get(path.stem, 0), median)
                remarks += [f"`{path.stem}` is timed{run.remark()}."] if run.remark() else []
    slowest = max(taken, key=taken.__getitem__)
    return [
        [f"the median of {len(taken)}", milliseconds(np.median([*taken.values()])), "50 ms"],
        [f"the slowest, `{slowest}`", milliseconds(taken[slowest]), "3,000 ms"],
    ], " ".join(remarks)


def sweep(name: str, problem: Problem, tolerance: float) -> str:
    """The time for each μ of one batch."""
    shares = np.random.default_rng(0).uniform(-1, 1, (SWEEP, len(problem.mu)))
    mu = problem.mu * (1 + SWEEP_SPREAD * shares)
    run = Fresh(CASES / f"{name}.toml", mu, x=problem.x, t=problem.t, tolerance=tolerance)
    first = timeit(run, number=1)
    taken = first if first > LONGEST_REPEATED else np.median(repeat(run, number=1, repeat=3))
    return "not converged" if run.remark() else milliseconds(taken / SWEEP)


def tune(name: str, problem: Problem) -> tuple[Tuned, float]:
    """With the tolerance that it found."""
    path, where = CASES / f"{name}.toml", {"x": problem.x, "t": problem.t}
    model = dldmf_model.load(str(path))
    for tolerance in TOLERANCES:
        try:
            error = problem.error(model.solve(problem.mu, tolerance=tolerance, **where).u)
        except NotConvergedError:
            continue
        if error <= problem.goal:
            run = Fresh(path, problem.mu, tolerance=tolerance, **where)
            return Tuned(run, error, f"tolerance {tolerance:g}"), tolerance
    raise RuntimeError(f"dldmf is not accurate enough on {name} at any tolerance")


def compare(name: str, problem: Problem) -> list[str]:
    own, tolerance = tune(name, problem)
    tuned = {"dldmf": own} | {label: peer(problem) for label, peer in PEERS.items()}
    taken = seconds({label: found.run for label, found in tuned.items() if found}, 5)
    cells = [
        f"{milliseconds(taken[label])} ({percent(found.error)}; {found.settings})"
        if found
        else MISSED[label]
        for label, found in tuned.items()
    ]
    cells[0] += own.run.remark()
    gain = min(taken[label] for label in PEERS if label in taken) / taken["dldmf"]
    return [f"`{name}`", *cells, f"**{gain:.2g}×**", sweep(name, problem, tolerance)]


def wall(layers: int) -> str:
    """The case `layered-wall`, with its brick and wool in turns through the same thickness."""
    head, _, rest = (CASES / "layered-wall.toml").read_text(encoding="utf-8").partition("[regions")
    materials = ("k = 0.8\nrho_c = 1.6e6", 'k = "k_wool"\nrho_c = 5e4')
    faces = np.linspace(0, 0.3, layers + 1).tolist()
    regions = (
        f"[regions.r{n}]\nx = {faces[n : n + 2]}\n{materials[n % 2]}\n" for n in range(layers)
    )
    return head + "".join(regions) + rest[rest.index("[equation]") :]


def scaling() -> list[list[str]]:
    problem = PROBLEMS["layered-wall"]

    def solve(path: Path, times: int) -> Callable[[], object]:
        return Fresh(path, problem.mu, x=problem.x, t=np.linspace(0, problem.until, times + 1)[1:])

    with TemporaryDirectory() as folder:
        walls = {layers: Path(folder, f"wall-{layers}.toml") for layers in (10, 100)}
        for layers, path in walls.items():
            path.write_text(wall(layers), encoding="utf-8")
        pairs = {
            "100 and 1,000 times": [solve(CASES / "layered-wall.toml", n) for n in (100, 1000)],
            "10 and 100 layers": [solve(path, 100) for path in walls.values()],
        }
        rows = []
        for name, (few, many) in pairs.items():
            small, large = seconds({"few": few, "many": many}, 5).values()
            rows.append(
                [name, milliseconds(small), milliseconds(large), f"**{large / small:.1f}×**"]
            )
    return rows


def main() -> None:
    page = "performance.md"
    publish(page, "elements-cases", ["case", "time", "target"], *default_tolerance())
    # Barenblatt's front is a kink, which keeps every side from the finer goal.
    finer = {n: replace(p, goal=FINER_GOAL) for n, p in PROBLEMS.items() if p.power == 1}
    for table, problems in (("elements-peers", PROBLEMS), ("elements-peers-finer", finer)):
        publish(
            page,
            table,
            ["case", "dldmf", *PEERS, "gain on the faster", f"dldmf, for each of {SWEEP} μ"],
            [compare(*case) for case in problems.items()],
            f"With py-pde {version('py-pde')} and FiPy {version('fipy')}, on {machine()}.",
        )
    publish(page, "elements-scaling", ["request", "fewer", "ten times more", "ratio"], scaling())


if __name__ == "__main__":
    main()
