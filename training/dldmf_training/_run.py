"""What training and fine-tuning share: torch's set-up, and reports of progress."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeAlias

import torch

from dldmf_model.network import full_precision


@dataclass(frozen=True)
class Progress:
    """What a run is doing, and how much of that stage is done, from 0 to 1."""

    stage: str
    fraction: float


Report: TypeAlias = Callable[[Progress], None]


def stage(report: Report, name: str) -> Callable[[float], None]:
    report(Progress(name, 0.0))
    return lambda fraction: report(Progress(name, fraction))


@contextmanager
def training_mode(seed: int) -> Iterator[None]:
    """One thread: the tensors are too small to share out, and results do not vary with cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # Decayed latent modes would slow every product.
    try:
        with torch.random.fork_rng(devices=[]), full_precision():
            torch.manual_seed(seed)
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)
