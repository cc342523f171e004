"""Fine-tune jobs on a live server. Rewrites the table in docs/fine-tuning.md."""

import tempfile
import time
from pathlib import Path

import numpy as np

from dldmf_client import Client

from . import cdr
from .report import machine, percent, publish
from .servers import Server

TARGETS = 10
T = np.linspace(0, 10, 201)


def main() -> None:
    rng, rows = np.random.default_rng(), []
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder)) as server:
        client = Client(server.url)

        def error(model: str, mu: np.ndarray, exact: np.ndarray) -> np.ndarray:
            return cdr.relative_l2(client.solve(model, mu, x=cdr.X, t=T, fallback="none").u, exact)

        def latency() -> float:
            started = time.perf_counter()
            client.solve("cdr", rng.uniform(0, 20, 3), x=cdr.X, t=cdr.IN_T)
            return time.perf_counter() - started

        mu = rng.permutation(12 * cdr.draw_mixed(70, rng))
        exact = cdr.truth(mu, T)
        before = error("cdr", mu, exact)
        chosen = np.flatnonzero((before > 0.003) & (before < 0.06))[:TARGETS]
        idle = np.median([latency() for _ in range(500)])
        for method in ("svd", "full"):
            after, seconds, busy = [], [], []
            for row in chosen:
                started = time.perf_counter()
                job = client.finetune(
                    "cdr", dict(zip(("beta", "nu", "rho"), mu[row], strict=True)), method=method
                )
                while not (job := client.job(job)).has_ended:
                    busy += [latency() for _ in range(10)]
                    time.sleep(0.1)
                after.append(error(job.result.model, mu[[row]], exact[[row]])[0])
                seconds.append(time.perf_counter() - started)
            gain = before[chosen] / after
            rows.append(
                [
                    f"`{method}`",
                    f"{percent(np.median(before[chosen]))} → {percent(np.median(after))}",
                    f"{np.median(gain):.0f}× (least {gain.min():.0f}×)",
                    f"{np.median(seconds):.1f} s (most {max(seconds):.1f} s)",
                    f"{np.median(busy) / idle:.2f}×",
                ]
            )
    header = [
        "method",
        "median error",
        "median reduction",
        "submission to answer",
        "solve latency meanwhile",
    ]
    publish("fine-tuning.md", "finetune", header, rows, f"{len(chosen)} targets, on {machine()}.")


if __name__ == "__main__":
    main()
