"""Sharing one solve's pieces among the cores."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import lru_cache
from typing import TypeVar

_Piece = TypeVar("_Piece")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@lru_cache(1)
def _helpers(process: int) -> ThreadPoolExecutor:
    """A forked process inherits no threads, and so needs a pool of its own."""
    return ThreadPoolExecutor(usable_cores(), "dldmf")


def parallel_for(
    work: Callable[[Iterator[_Piece]], None], pieces: Sequence[_Piece], threads: int
) -> None:
    """Each thread's `work` draws on the same pieces. The caller's own never waits for a helper."""
    left, pool = iter(pieces), _helpers(os.getpid())
    helping = [pool.submit(work, left) for _ in range(min(threads, len(pieces)) - 1)]
    try:
        work(left)
    finally:
        for _ in left:  # After a failure, the helpers find nothing more to do.
            pass
        wait(started := [future for future in helping if not future.cancel()])
    for future in started:
        future.result()
