"""The bundled models on CUDA beside the CPU. Rewrites a table in docs/performance.md."""

import numpy as np
import torch

import dldmf_model

from . import cdr, flow
from .report import machine, publish, race

_LINE = {"x": cdr.X, "t": cdr.IN_T}
_PLANE = {"x": flow.X, "y": flow.X, "t": flow.T}
# The model, the batch size, where, and the calls in a round.
CASES = [
    ("cdr", 1, _LINE, 100),
    ("cdr", 1024, _LINE, 5),
    ("cdr", 100_000, {"x": cdr.X[5::32], "t": np.linspace(0, 1, 10)}, 3),
    ("cdr-paper", 1, _LINE, 20),
    ("cdr-paper", 256, _LINE, 3),
    ("navier-stokes", 1, _PLANE, 50),
    ("navier-stokes", 256, _PLANE, 3),
]


def compare(name: str, batch: int, where: dict[str, np.ndarray], calls: int) -> list[str]:
    models = {device: dldmf_model.load(name, device=device) for device in ("cpu", "cuda")}
    low, high = np.transpose([*models["cpu"].card.validation.region.mu.values()])
    rng = np.random.default_rng()

    def draw() -> np.ndarray:
        return rng.uniform(low, high, (batch, len(low)))

    # The solver always runs on the CPU, so it is left out.
    runners = {
        device: lambda mu, model=model: model.solve(mu, **where, fallback="none").u
        for device, model in models.items()
    }
    seconds, mu = race(runners, draw, calls), draw()
    on_cpu, on_cuda = (run(mu) for run in runners.values())
    return [
        f"`{name}`, {batch:,} μ on {' × '.join(map(str, on_cpu.shape[1:]))}",
        *(f"{seconds[device] * 1e3:.3g} ms" for device in models),
        f"{abs(on_cuda - on_cpu).max() / np.ptp(on_cpu):.0e}",
    ]


def main() -> None:
    header = ["request", "CPU", "CUDA", "largest difference ÷ span"]
    note = f"On an {torch.cuda.get_device_name()} with torch {torch.__version__}, and {machine()}."
    publish("performance.md", "gpu", header, [compare(*case) for case in CASES], note)


if __name__ == "__main__":
    main()
