"""Fuzzing, overload and scaling, on a live server. Rewrites a table in docs/trust.md."""

import argparse
import asyncio
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import httpx
import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import dldmf_model
from dldmf_client import Client, wire

from . import cdr
from .report import publish
from .servers import Server

_VALID = {"model": "cdr", "mu": np.ones((2, 3)), "x": np.ones(3), "t": [0.5], "fallback": "none"}


def fuzz_openapi(server: Server, count: int) -> str:
    """schemathesis on the routes that take a body; the server's own log counts the requests."""
    before = len(server.log.splitlines())
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"]
    command += [
        "--checks",
        "not_a_server_error,response_schema_conformance",
        "--phases",
        "examples,coverage,fuzzing",
    ]
    command += [
        "--max-examples",
        str(count // 6),
        "--suppress-health-check",
        "all",
        "--generation-database",
        "none",
    ]
    with tempfile.TemporaryDirectory() as folder:
        result = subprocess.run(command, capture_output=True, text=True, cwd=folder, check=False)
    statuses = [json.loads(line).get("status", 0) for line in server.log.splitlines()[before:]]
    print(result.stdout[-3000:])
    verdict = "FAILED" if result.returncode else "every check passed"
    return f"{len(statuses):,} requests, {sum(s >= 500 for s in statuses)} with a 5xx; {verdict}"


def fuzz_binary(server: Server, count: int) -> str:
    """Valid messages with some bytes overwritten, cut or inserted."""
    statuses, valid = Counter(), wire.pack(_VALID)
    edit = st.tuples(
        st.integers(0, len(valid)), st.integers(0, 8), st.binary(max_size=8), st.booleans()
    )

    @settings(
        max_examples=count // 20,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(st.lists(edit, min_size=21, max_size=21))
    def attack(edits):
        for pair in (edits[i : i + 1 + i % 2] for i in range(20)):
            body = bytearray(valid)
            for at, cut, put, keeps_length in pair:
                body[at : at + (len(put) if keeps_length else cut)] = put
            headers = {"content-type": wire.MEDIA_TYPE, "accept": wire.MEDIA_TYPE}
            response = server.http.post(
                "/v1/solve", content=bytes(body), headers=headers, timeout=30
            )
            is_finite = (
                not response.is_success or np.isfinite(wire.unpack(response.content)["u"]).all()
            )
            statuses[response.status_code if is_finite else "non-finite"] += 1

    attack()
    return f"{statuses.total():,} requests: " + ", ".join(
        f"{n:,} × {s}" for s, n in statuses.most_common()
    )


async def soak(server: Server, minutes: float) -> list[list[str]]:
    """Closed loops of every kind, with twice as many numerical solves as the solver has places."""
    model, rng, end = (
        dldmf_model.load("cdr"),
        np.random.default_rng(),
        time.monotonic() + 60 * minutes,
    )
    plain = {"x": cdr.X, "t": cdr.IN_T[::10]}
    kinds = {
        "small": [{"mu": rng.uniform(0, 20, 3), **plain} for _ in range(200)],
        "huge": [{"mu": rng.uniform(0, 20, (1000, 3)), **plain} for _ in range(3)],
        "fallback": [{"mu": rng.uniform(35, 60, 3), **plain} for _ in range(20)],
    }
    solo = {
        kind: [(wire.pack(r | {"model": "cdr"}), model.solve(**r).u) for r in found]
        for kind, found in kinds.items()
    }
    solo["bad"] = [
        (b"\xc1", None),
        (wire.pack(_VALID | {"t": [-1]}), None),
        (wire.pack(_VALID | {"x": {"start": 0, "stop": 1, "num": 10**9}}), None),
    ]
    outcomes, worst, liveness, memory = Counter(), 0.0, [], []
    headers = {"content-type": wire.MEDIA_TYPE, "accept": wire.MEDIA_TYPE}

    async def loop(kind: str, pause: float = 0) -> None:
        nonlocal worst
        async with httpx.AsyncClient(base_url=server.url, timeout=120, verify=False) as http:
            while time.monotonic() < end:
                body, expected = solo[kind][rng.integers(len(solo[kind]))]
                response = await http.post("/v1/solve", content=body, headers=headers)
                outcomes[kind, response.status_code] += 1
                if response.is_success:
                    worst = max(worst, np.abs(wire.unpack(response.content)["u"] - expected).max())
                await asyncio.sleep(float(response.headers.get("retry-after", pause)))

    def probe() -> None:
        """curl times itself, so that this busy process does not count."""
        command = ["curl", "-so", "/dev/null", "-w", "%{time_total}", f"{server.url}/health/live"]
        while time.monotonic() < end:
            liveness.append(float(subprocess.check_output(command)))
            memory.append(server.memory())
            time.sleep(0.25)

    places = Client(server.url).limits().waiting_solves + 1
    loops = [*["small"] * 16, *["fallback"] * 2 * places]
    await asyncio.gather(
        asyncio.to_thread(probe),
        *map(loop, loops),
        loop("bad", 0.01),
        loop("huge", 0.2),
        loop("huge", 0.2),
    )
    fifth = len(memory) // 5
    warm, last = max(memory[fifth : 2 * fifth]), max(memory[-fifth:])
    return [
        [
            "Overload: the answers",
            f"in {minutes:g} minutes, "
            + ", ".join(f"{n:,} {k} × {s}" for (k, s), n in sorted(outcomes.items())),
        ],
        ["Overload: the largest difference from a solo answer", f"{worst:.1e}"],
        [
            "Overload: liveness",
            f"median {np.median(liveness) * 1e3:.0f} ms, slowest {max(liveness) * 1e3:.0f} ms",
        ],
        [
            "Overload: peak memory in the second fifth and in the last",
            f"{warm / 1e6:.0f} MB, {last / 1e6:.0f} MB",
        ],
    ]


def scaling(server: Server) -> list[list[str]]:
    rng, headers = (
        np.random.default_rng(),
        {"content-type": wire.MEDIA_TYPE, "accept": wire.MEDIA_TYPE},
    )

    def peak() -> int:
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        return 1024 * int(status.partition("VmHWM:")[2].split()[0])

    def seconds(rows: int) -> float:
        started = time.perf_counter()
        body = wire.pack(
            {"model": "cdr", "mu": rng.uniform(0, 20, (rows, 3)), "x": cdr.X, "t": cdr.IN_T}
        )
        with server.http.stream("POST", "/v1/solve", content=body, headers=headers) as response:
            assert sum(map(len, response.iter_raw())) > rows * 25_600 * 4
        return time.perf_counter() - started

    before = server.memory()
    times = [min(seconds(rows) for _ in range(3)) for rows in (3, 30, 300, 3000)]
    figure = ", ".join(f"{1e3 * value:.1f}" for value in times) + " ms"
    grown = f"{(peak() - before) / 1e6:.0f} MB for an answer of {3000 * 25_600 * 4 / 1e6:.0f} MB"
    return [
        ["Scaling: 3, 30, 300 and 3,000 μ on 100 × 256", figure],
        ["Scaling: the server's peak memory grew by", grown],
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["scaling", "openapi", "binary", "soak"])
    parser.add_argument("--minutes", type=float, default=10)
    given = parser.parse_args()
    parts = {
        "scaling": scaling,
        "openapi": lambda server: [
            ["schemathesis on the OpenAPI description", fuzz_openapi(server, 10_000)]
        ],
        "binary": lambda server: [
            ["hypothesis on the binary decoder", fuzz_binary(server, 95_000)]
        ],
        "soak": lambda server: asyncio.run(soak(server, given.minutes)),
    }
    for part in given.parts:
        with (
            tempfile.TemporaryDirectory() as folder,
            Server(Path(folder), "--max-jobs", 0) as server,
        ):
            publish("trust.md", "robustness", ["test", "measured"], parts[part](server), merge=True)


if __name__ == "__main__":
    main()
