"""Merging calls that wait for one device at the same time."""

from collections.abc import Callable, Hashable
from concurrent.futures import Future
from threading import Lock

import numpy as np

from ...support import Array

_Call = tuple[tuple[Array, ...], Future[Array]]


class Batcher:
    """Whoever gets the device also does the waiting calls of its kind, and waits for no more."""

    def __init__(self) -> None:
        self._device, self._listing = Lock(), Lock()
        self._waiting: dict[Hashable, list[_Call]] = {}

    def run(self, kind: Hashable, work: Callable[..., Array], *arrays: Array) -> Array:
        """`work(*arrays)`, which must treat each of their rows by itself."""
        own: Future[Array] = Future()
        with self._listing:
            self._waiting.setdefault(kind, []).append((arrays, own))
        with self._device:
            if not own.done():
                with self._listing:
                    calls = self._waiting.pop(kind)
                _run_together(work, calls)
        return own.result()


def _run_together(work: Callable[..., Array], calls: list[_Call]) -> None:
    given, futures = zip(*calls, strict=True)
    try:
        result = work(*map(np.concatenate, zip(*given, strict=True)))
    except BaseException as error:
        for future in futures:
            future.set_exception(error)
    else:
        ends = np.cumsum([len(arrays[0]) for arrays in given])
        for future, part in zip(futures, np.split(result, ends[:-1]), strict=True):
            future.set_result(part)
