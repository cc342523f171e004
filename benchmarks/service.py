"""The service against LitServe, and each interface's own cost. Needs wrk and dldmf[benchmarks]."""

import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
import numpy as np

from dldmf_client import Client, wire

from . import cdr
from .report import machine, publish, race
from .servers import DLDMF, Process, Server, free_port

SECONDS = 4
# Every request has a μ of its own.
_SCRIPT = """
local rest = [[%s]]
local headers = {["Content-Type"] = "application/json", Accept = "%s"}
local function draw() return 20 * math.random() end
request = function()
  local mu = string.format('{"mu": [%%f, %%f, %%f], ', draw(), draw(), draw())
  return wrk.format("POST", "/v1/solve", headers, mu .. rest)
end
"""


def load(url: str, accept: str, connections: int) -> tuple[float, float]:
    """Requests a second, and the 99th percentile in milliseconds."""
    rest = json.dumps({"model": "cdr", "x": cdr.X.tolist(), "t": cdr.IN_T.tolist()})[1:]
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        print(_SCRIPT % (rest, accept), file=script, flush=True)
        command = [
            "wrk",
            "-t1",
            f"-c{connections}",
            f"-d{SECONDS}s",
            "--latency",
            "-s",
            script.name,
            url,
        ]
        report = subprocess.check_output(command, text=True)
    if "Non-2xx" in report:
        raise RuntimeError(report)
    value, unit = re.search(r"99%\s+([\d.]+)(\w+)", report).groups()
    return float(re.search(r"Requests/sec:\s+(\S+)", report)[1]), float(value) * {
        "us": 1e-3,
        "ms": 1,
        "s": 1e3,
    }[unit]


def litserve(*options: str) -> list[tuple[float, float]]:
    url = f"http://127.0.0.1:{(port := free_port())}"

    def is_up() -> bool:
        try:
            return httpx.get(f"{url}/health").is_success
        except httpx.TransportError:
            return False

    with Process(sys.executable, "-m", "benchmarks.litserve_peer", port, *options) as peer:
        peer.wait_for(is_up)
        workers = peer.children()
        found = [load(url, "*/*", connections) for connections in (1, 16)]
    for worker in workers:
        if worker.is_running():
            worker.kill()
    return found


def seconds_of(*arguments: object) -> float:
    def once() -> float:
        started = time.perf_counter()
        subprocess.run([*DLDMF, *map(str, arguments)], check=True, capture_output=True)
        return time.perf_counter() - started

    return float(np.median([once() for _ in range(3)]))


def main() -> None:
    rng = np.random.default_rng()
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        with Server(Path(folder)) as server:
            ready = time.perf_counter() - started
            rates = {
                f"dldmf, {name}": [load(server.url, accept, connections) for connections in (1, 16)]
                for name, accept in (("binary", wire.MEDIA_TYPE), ("JSON", "application/json"))
            }
            memory, client = server.memory(), Client(server.url)
            runner = {"client": lambda mu: client.solve("cdr", mu, x=cdr.X, t=cdr.IN_T)}
            one = race(runner, lambda: rng.uniform(0, 20, 3), 200)["client"]
            many = race(runner, lambda: rng.uniform(0, 20, (1024, 3)), 1)["client"]
        request = (
            "solve",
            "cdr",
            "--mu",
            "3,1,2",
            "--x",
            "0:6:256",
            "--t",
            "0:1:100",
            "--store",
            folder,
        )
        solve, helped = seconds_of(*request, "-o", Path(folder) / "u.npy"), seconds_of("--help")
    rates |= {"LitServe, binary": litserve(), "LitServe, binary, `fast_queue`": litserve("fast")}

    rows = [
        [name, *(f"{rate:,.0f} ({p99:.2g} ms)" for rate, p99 in found)]
        for name, found in rates.items()
    ]
    publish(
        "performance.md",
        "http",
        ["requests a second (p99)", "1 connection", "16 connections"],
        rows,
    )
    rows = [
        ["`Client.solve`, 1 μ on 100 × 256", f"{one * 1e3:.2f} ms"],
        [
            "of which the client, beyond wrk's round trip",
            f"{one * 1e3 - 1e3 / rates['dldmf, binary'][0][0]:.2f} ms",
        ],
        ["`Client.solve`, 1,024 μ on 100 × 256", f"{many * 1e3:.0f} ms"],
        ["`dldmf solve`, start to finish", f"{solve:.2f} s"],
        ["`dldmf --help`", f"{helped:.2f} s"],
        ["`dldmf serve` until it answers, on an empty store", f"{ready:.2f} s"],
        ["its memory after the load above", f"{memory / 1e6:.0f} MB"],
    ]
    publish("performance.md", "interfaces", ["", "median"], rows, f"On {machine()}.")


if __name__ == "__main__":
    main()
