"""Measuring format 1 versions again, for `dldmf models upgrade` and by the service itself."""

import logging
import subprocess
import sys
import threading
from collections.abc import Callable

from filelock import FileLock

from dldmf_model import DldmfError, Store
from dldmf_model.storage import Entry

from ._children import child_command, child_environment, run_as_child

_log = logging.getLogger("dldmf")


def unmeasured(entries: list[Entry]) -> list[str]:
    """The versions that the solver answers for until they are measured; the defaults first."""
    entries = sorted(entries, key=lambda entry: not entry.is_default)
    return [entry.reference for entry in entries if entry.card and not entry.is_measured]


def upgrade(
    store: Store,
    reference: str,
    samples: int | None = None,
    report: Callable[[str, float], None] = lambda *_: None,
) -> None:
    """Measure a version in place, unless that has been done. Processes on a store take turns."""
    with FileLock(store.root / ".dldmf-upgrade-lock"):
        if (checkpoint := store.read(reference)).error_model is None:
            from dldmf_training import remeasure

            store.keep_measurement(
                remeasure(checkpoint, samples=samples, report=lambda p: report(p.stage, p.fraction))
            )


class Upgrader:
    """Upgrades versions one at a time in a child process. The latest one asked for goes first."""

    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._waiting: list[str] = []
        self._tried: set[str] = set()
        self._is_running = False

    def ask_for(self, reference: str) -> None:
        with self._lock:
            if reference in self._tried or self._waiting[-1:] == [reference]:
                return
            self._waiting = [other for other in self._waiting if other != reference] + [reference]
            if not self._is_running:
                self._is_running = True
                threading.Thread(target=self._work, daemon=True).start()

    def _next(self) -> str | None:
        with self._lock:
            self._is_running = bool(self._waiting)
            self._tried.update(self._waiting[-1:])
            return self._waiting.pop() if self._waiting else None

    def _work(self) -> None:
        while reference := self._next():
            _log.info("Measuring the errors of %s again; the solver answers meanwhile", reference)
            with subprocess.Popen(
                child_command(__name__, self._store.root, reference),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=child_environment(),
                text=True,
            ) as child:
                assert child.stdout is not None
                reason = child.stdout.read().strip()
                if child.wait():
                    _log.warning("%s stays with the solver: %s", reference, reason or "it crashed")
                else:
                    _log.info("Measured %s", reference)


if __name__ == "__main__":
    run_as_child()
    try:
        upgrade(Store(sys.argv[1]), sys.argv[2])
    except (DldmfError, OSError) as error:
        print(error)
        sys.exit(1)
