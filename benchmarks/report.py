"""Timing, and writing measured tables into the docs."""

import os
import platform
import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

DOCS = Path(__file__).parent.parent / "docs"


def race(
    runners: Mapping[str, Callable[[object], object]], draw: Callable[[], object], calls: int
) -> dict[str, float]:
    """Median seconds for a call. Runners take turns in rounds, and no input is used twice."""
    seconds: dict[str, list[float]] = {name: [] for name in runners}
    for _ in range(5):
        for name, run in runners.items():
            time.sleep(0.2)  # Lets the last runner's threads stop spinning.
            run(draw())
            for given in [draw() for _ in range(calls)]:
                started = time.perf_counter()
                run(given)
                seconds[name].append(time.perf_counter() - started)
    return {name: float(np.median(found)) for name, found in seconds.items()}


def machine() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    cpu = named[1] if named else platform.machine()
    return f"{os.cpu_count()} cores of {cpu}, Python {platform.python_version()}"


def percent(share: float) -> str:
    return f"{100 * share:.2g}%" if share < 0.1 else f"{share:.0%}"


def publish(
    page: str,
    name: str,
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    note: str = "",
    *,
    merge: bool = False,
) -> None:
    """Print a table, and put it between `<!-- name -->` and `<!-- end -->` in a page of docs/.

    With `merge`, the rows already there stay, but for those with the same first cell.
    """
    lines = [
        "| " + " | ".join(map(str, row)) + " |" for row in (header, ["---"] * len(header), *rows)
    ]
    print(*lines, note, sep="\n", flush=True)
    path = DOCS / page
    text = path.read_text(encoding="utf-8")
    if not (place := re.search(rf"<!-- {name} -->\n(.*?)<!-- end -->", text, re.DOTALL)):
        raise LookupError(f"{path} has no place for the table {name!r}")
    kept = [line for line in place[1].splitlines() if merge and line.startswith("|")]
    table = "\n".join({line.split(" | ")[0]: line for line in (*kept, *lines)}.values())
    table += f"\n\n{note}\n" if note else "\n"
    path.write_text(text[: place.start(1)] + table + text[place.end(1) :], encoding="utf-8")
