"""Signals and twins on the two walls of `examples/`. Rewrites the tables in docs/twins.md."""

import argparse
import asyncio
import json
import re
import tempfile
import time
import tracemalloc
from functools import partial

import numpy as np

from dldmf_client import Client
from dldmf_model import Model, Spec, Store
from dldmf_training import train
from tests.support import Server

from . import wall
from .equations import EXAMPLES
from .pymor_peer import reduced_wall
from .report import machine, percent, publish, race

NAMES = ("layered-wall", "radiating-wall")
YEAR = wall.HOUR * np.arange(8761)
TOLERANCE = 0.01

_rng = np.random.default_rng()


def draw_mu():
    return _rng.uniform([0.03, 10], [0.06, 30])


def weather(t):
    seasons, days = np.cos(2 * np.pi * t / YEAR[-1]), np.sin(2 * np.pi * t / 86400)
    # It begins at the wall's own 20 °C, since pyMOR's second-order steps would ring after a jump.
    value = -10 - 10 * seasons + 6 * days + _rng.standard_normal(len(t))
    return {"t": t, "value": 20 + value * np.minimum(t / 86400, 1)}


def accuracy(model, signals):
    worst, over, numbers, by_surrogate = [], 0, 0, 0
    for _ in range(signals):
        mu, duration = draw_mu(), wall.HORIZON * 10 ** _rng.uniform(-0.5, 2)
        signal, t = wall.random_signal(_rng, duration), np.sort(_rng.uniform(0, duration, 200))
        exact = wall.truth(mu, signal, t, is_radiating=model.spec.name != NAMES[0])
        found = model.solve(mu, sensors=wall.SENSORS, t=t, signals={"outdoor": signal})
        errors = abs(found.u - exact[:, ::60]) / np.ptp(exact)
        worst.append(errors.max())
        over, numbers = over + (errors > TOLERANCE).sum(), numbers + errors.size
        by_surrogate += found.source == ["surrogate"]
    shares = percent(np.median(worst)), percent(max(worst))
    return [*shares, f"{over} of {numbers:,}", f"{by_surrogate / signals:.1%}"]


def chained(model):
    """1,000 steps against one call, as a share of the span."""
    mu, t, value = draw_mu(), wall.HOUR * np.arange(1001), _rng.uniform(-20, 40, 1001)
    twin = model.twin(mu, sensors=wall.SENSORS)
    steps = np.vstack([twin.step(wall.HOUR, {"outdoor": own}).u for own in value[:-1]])
    signal = {"t": t, "value": value, "between": "hold"}
    whole = model.solve(mu, sensors=wall.SENSORS, t=t[1:], signals={"outdoor": signal}).u
    return f"{abs(steps - whole).max() / np.ptp(whole):.0e}"


def solve(model, given, **options):
    mu, signal = given
    asked = {"sensors": wall.SENSORS, "t": signal["t"][1:], "signals": {"outdoor": signal}}
    return model.solve(mu, **asked, **options)


def worst_error(u, mu, signal, *, is_radiating=False):
    exact = wall.truth(mu, signal, signal["t"][1:], is_radiating=is_radiating)
    return abs(u - exact[:, ::60]).max() / np.ptp(exact)


def ms(seconds):
    return f"{1e3 * seconds:,.3g} ms" if seconds < 1 else f"{seconds:.3g} s"


def peak_memory(run):
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def linear_speed(model):
    mu, signal = draw_mu(), weather(YEAR)
    ours = worst_error(solve(model, (mu, signal)).u, mu, signal)
    # The peer need only reach 0.05%, which is more than our error.
    peer, error, setting = reduced_wall(lambda run: worst_error(run(mu, signal), mu, signal), 5e-4)
    runners = {"ours": lambda given: solve(model, given), "peer": lambda given: peer(*given)}
    year = race(runners, lambda: (draw_mu(), weather(YEAR)), 3)
    decade = wall.HOUR * np.arange(87601)
    (ten,) = race({"": runners["ours"]}, lambda: (draw_mu(), weather(decade)), 3).values()
    memory = [peak_memory(partial(solve, model, (draw_mu(), weather(t)))) for t in (YEAR, decade)]
    twin = model.twin(mu, sensors=wall.SENSORS)
    stepping = {"": lambda value: twin.step(wall.HOUR, {"outdoor": value})}
    (step,) = race(stepping, lambda: _rng.uniform(-20, 40), 2000).values()
    gain = f"{year['peer'] / year['ours']:,.0f}"
    return [
        ["A year of hourly data, for a new μ", f"{ms(year['ours'])} ({percent(ours)})"],
        ["The same by pyMOR", f"{ms(year['peer'])} ({percent(error)}; {setting}): **{gain}×**"],
        [
            "Ten years",
            f"{ten / year['ours']:.1f} times the time, and {memory[1] / memory[0]:.1f} the memory",
        ],
        ["A twin's step, in-process", f"{1e6 * step:.0f} µs"],
    ]


def nonlinear_speed(model):
    rows = []
    for between in ("linear", "hold"):

        def draw(between=between):
            return draw_mu(), weather(YEAR[:721]) | {"between": between}

        runners = {key: partial(solve, model, fallback=key) for key in ("reject", "always")}
        seconds, given = race(runners, draw, 1), draw()
        errors = [
            percent(worst_error(run(given).u, *given, is_radiating=True))
            for run in runners.values()
        ]
        gain = seconds["always"] / seconds["reject"]
        rows.append(
            [
                f"Radiating, a month of hourly data, `{between}`",
                f"{ms(seconds['reject'])} ({errors[0]}), against our solver's "
                f"{ms(seconds['always'])} ({errors[1]}): **{gain:.0f}×**",
            ]
        )
    twin = model.twin(draw_mu(), sensors=wall.SENSORS)
    stepping = {"": lambda value: twin.step(wall.HOUR, {"outdoor": value})}
    (step,) = race(stepping, lambda: _rng.uniform(-20, 40), 200).values()
    return [*rows, ["Radiating, a twin's step", f"{1e6 * step:.0f} µs"]]


async def _steps_over_http(port, seconds):
    """One twin on a bare connection, so that the client takes little of the machine."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    request = {"model": NAMES[0], "mu": draw_mu().tolist(), "sensors": wall.SENSORS.tolist()}
    until = time.perf_counter() + seconds
    done = 0
    while time.perf_counter() < until:
        done += 1
        request |= {"t": [wall.HOUR * done], "signals": {"outdoor": _rng.uniform(-20, 40)}}
        body = json.dumps(request).encode()
        head = f"POST /v1/solve HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {len(body)}\r\n\r\n"
        writer.write(head.encode() + body)
        length = re.search(rb"content-length: (\d+)", await reader.readuntil(b"\r\n\r\n"))[1]
        request["state"] = json.loads(await reader.readexactly(int(length)))["state"]
    writer.close()
    return done


def service_speed(store):
    async def rate(port, twins, seconds):
        each = (_steps_over_http(port, seconds) for _ in range(twins))
        return sum(await asyncio.gather(*each)) / seconds

    with Server(store.root) as server, Client(f"http://127.0.0.1:{server.port}") as client:
        twin = client.twin(NAMES[0], draw_mu(), sensors=wall.SENSORS)
        stepping = {"": lambda value: twin.step(wall.HOUR, {"outdoor": value})}
        (step,) = race(stepping, lambda: _rng.uniform(-20, 40), 200).values()
        asking = {
            "": lambda own: client.solve(
                NAMES[0], draw_mu(), sensors=wall.SENSORS, t=YEAR[1:], signals={"outdoor": own}
            )
        }
        (year,) = race(asking, lambda: weather(YEAR), 5).values()
        one, many = (asyncio.run(rate(server.port, twins, 3)) for twins in (1, 16))
    return [
        ["Steps a second over HTTP", f"{one:,.0f} for one twin, and {many:,.0f} for 16"],
        ["Through the client", f"{ms(step)} a step, and {ms(year)} a year"],
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--signals", type=int, default=200, help="0 leaves out the accuracy")
    parser.add_argument("--no-speed", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        store, models, rows = Store(folder), [], []
        for name in NAMES:
            started = time.perf_counter()
            models.append(model := Model(train(Spec.read(EXAMPLES / f"{name}.toml"), store)))
            cost = [f"`{name}`", model.card.network.modes, f"{time.perf_counter() - started:.0f}"]
            if given.signals:
                rows.append([*cost, *accuracy(model, given.signals), chained(model)])
        header = ["spec", "modes", "seconds to train", "median worst error", "worst"]
        header += ["over the tolerance", "by the surrogate", "1,000 steps against one call"]
        if rows:
            publish("twins.md", "accuracy", header, rows)
        if not given.no_speed:
            rows = [*linear_speed(models[0]), *service_speed(store), *nonlinear_speed(models[1])]
            publish("twins.md", "speed", ["work", "measured"], rows, f"On {machine()}.")


if __name__ == "__main__":
    main()
