"""Full float32 precision, whatever the host program has asked of torch."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Lock

import torch


class _MatmulPrecision:
    """The setting is the whole process's: the first thread in sets it, the last out restores it.

    torch keeps it under an old name and under new ones, and raises if they disagree.
    """

    def __init__(self) -> None:
        self._lock, self._users = Lock(), 0
        self._settings = (torch.backends.cuda.matmul, torch.backends.mkldnn.matmul)  # type: ignore[attr-defined]

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._old, self._new = "highest", [s.fp32_precision for s in self._settings]
                with suppress(RuntimeError):  # The host has used only the new names.
                    self._old = torch.get_float32_matmul_precision()
            torch.set_float32_matmul_precision("highest")
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                torch.set_float32_matmul_precision(self._old)
                for setting, value in zip(self._settings, self._new, strict=True):
                    setting.fp32_precision = value


_HIGHEST = _MatmulPrecision()


@contextmanager
def full_precision() -> Iterator[None]:
    """Turns off TF32, bfloat16 and autocast, any of which costs more than a network's own error."""
    with _HIGHEST, torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
        yield
