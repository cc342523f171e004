"""Real server processes on loopback, for benchmarks and tests."""

import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

import httpx
import psutil

DLDMF = (sys.executable, "-m", "dldmf_service")
QUIET_BROWSER = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition: Callable[[], object], seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition} did not come true in {seconds} s")
        time.sleep(0.02)


class Process:
    """A child process that keeps its output, and ends with its `with` block."""

    def __init__(self, *command: object, **options: object) -> None:
        self._output = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            list(map(str, command)), stdout=self._output, stderr=subprocess.STDOUT, **options
        )

    @property
    def log(self) -> str:
        return Path(self._output.name).read_text()

    def children(self) -> list[psutil.Process]:
        return (
            [] if self.process.poll() is not None else psutil.Process(self.process.pid).children()
        )

    def memory(self) -> int:
        return psutil.Process(self.process.pid).memory_info().rss

    def wait_for(self, condition: Callable[[], object]) -> None:
        try:
            wait_until(lambda: self.process.poll() is not None or condition())
        except TimeoutError:
            self.stop()
        if self.process.poll() is not None:
            raise RuntimeError(f"the process did not get going:\n{self.log}")

    def stop(self) -> None:
        self.process.terminate()
        try:
            self.process.wait(20)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


class Server(Process):
    """`dldmf serve`, once it is ready."""

    def __init__(
        self, store: Path, *arguments: object, command: Sequence[object] = DLDMF, **options: object
    ) -> None:
        self.store, self.port = store, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=self.url, timeout=120)
        super().__init__(
            *command, "serve", "--store", store, "--port", self.port, *arguments, **options
        )
        self.wait_for(self._answers)

    def _answers(self) -> bool:
        try:
            self.http.get("/health/live")
        except httpx.TransportError:
            return False
        return True

    def stop(self) -> None:
        super().stop()
        self.http.close()


class Redis(Process):
    """A private redis-server that keeps nothing on disk."""

    PASSWORD = "not-for-logs"

    def __init__(self, port: int | None = None) -> None:
        self.port = port or free_port()
        self.url = f"redis://:{self.PASSWORD}@127.0.0.1:{self.port}/0"
        settings = {
            "port": self.port,
            "bind": "127.0.0.1",
            "save": "",
            "requirepass": self.PASSWORD,
        }
        super().__init__("redis-server", *(p for k, v in settings.items() for p in (f"--{k}", v)))
        self.wait_for(lambda: "Ready to accept" in self.log)
