"""Child processes for long work. A crash or a leak there cannot hurt the service."""

import os
import sys
import threading

_NICENESS = 10  # Solves on the same machine come first.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def child_command(module: str, *arguments: object) -> list[str]:
    return [sys.executable, "-P", "-m", module, *map(str, arguments)]


def child_environment() -> dict[str, str]:
    return os.environ | _ONE_THREAD | {"LOKY_MAX_CPU_COUNT": "1"}  # That is joblib's limit.


def run_as_child() -> None:
    """Lower this process's priority, and end it when the parent closes its standard input."""

    def leave_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)  # The parent never writes to it.
        os._exit(1)

    threading.Thread(target=leave_with_parent, daemon=True).start()
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
