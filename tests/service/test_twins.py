"""Twins through real replicas, the clients and the command."""

import asyncio
import io
import json

import httpx
import numpy as np
import pandas as pd
import pytest

import dldmf_client
from benchmarks import wall
from dldmf_client import AsyncClient, Client
from dldmf_model import load
from tests.support import Server, dldmf

pytestmark = pytest.mark.slow

MU, WALL = [0.04, 25], "layered-wall"
T, OUTDOOR = wall.HOUR * np.arange(1001), np.random.default_rng(0).uniform(-20, 40, 1001)
HELD = {"outdoor": {"t": T, "value": OUTDOOR, "between": "hold"}}


@pytest.fixture(scope="module")
def replica(walls):
    with Server(walls.root) as server, Client(server.url) as client:
        yield server, client


@pytest.mark.parametrize(("name", "share"), [(WALL, 1e-5), ("radiating-wall", 1e-3)])
def test_steps_alternate_between_two_replicas_and_one_restarts(walls, replica, name, share):
    state, steps = None, []
    for half in np.split(np.arange(1000), 2):
        with Server(walls.root) as server, Client(server.url) as other:
            for index in half:
                twin = (replica[1], other)[index % 2].twin(
                    name, MU, sensors=wall.SENSORS, state=state
                )
                steps.append(twin.step(wall.HOUR, {"outdoor": OUTDOOR[index]}).u)
                state = twin.state
    whole = replica[1].solve(name, MU, sensors=wall.SENSORS, t=T[1:], signals=HELD).u
    assert abs(np.vstack(steps) - whole).max() < share * np.ptp(whole)


def test_an_awaited_twin_gives_the_named_outputs(walls, replica):
    async def second_step():
        async with AsyncClient(replica[0].url) as client:
            twin = client.twin(WALL, MU)
            return [await twin.step(600, {"outdoor": value}) for value in (0, 9)][-1]

    here = load(WALL, store=walls.root).twin(MU)
    expected = [here.step(600, {"outdoor": value}) for value in (0, 9)][-1]
    assert asyncio.run(second_step()).u == pytest.approx(expected.u, rel=1e-9)


def test_a_batch_in_chunks_keeps_each_state_with_its_mu(walls, replica):
    mu, series = (
        np.c_[np.linspace(0.03, 0.06, 5), np.full(5, 20)],
        pd.Series(OUTDOOR, pd.to_timedelta(T, "s")),
    )
    request = {"x": [0.25], "signals": {"outdoor": series}}
    with Client(replica[0].url, chunk_values=2) as client:
        first = client.solve(WALL, mu, t=[9000], **request)
        second = client.solve(WALL, mu, t=[20000], state=first.state, **request)
    assert second.u == pytest.approx(load(WALL, store=walls.root).solve(mu, t=[20000], **request).u)


def test_as_json_and_what_is_refused(replica):
    server, client = replica
    body = {"model": WALL, "mu": MU, "x": [0.3], "t": [60], "initial": {"T": [20, 10]}}
    answer = httpx.post(f"{server.url}/v1/solve", json=body | {"signals": {"outdoor": 10}}).json()
    assert answer["u"] == [[pytest.approx(10, abs=0.1)]]
    for model, state, cause in (
        ("radiating-wall", answer["state"], f"is from {answer['model']}"),
        (WALL, answer["state"][:-30], "damaged"),
    ):
        with pytest.raises(dldmf_client.InvalidRequestError, match=cause):
            client.solve(model, MU, x=[0], t=[99], state=state)
    with pytest.raises(dldmf_client.InvalidRequestError, match=r"row 1 .* is NaN"):
        client.solve(
            WALL, MU, x=[0], t=[1], signals={"outdoor": {"t": [0, 2], "value": [0, np.nan]}}
        )


def test_the_command_reads_signals_and_saves_a_state(walls, replica, tmp_path):
    log, saved = tmp_path / "load.csv", tmp_path / "state.txt"
    pd.DataFrame({"t [h]": T / 3600, "Outdoor [K]": OUTDOOR + 273.15}).to_csv(log, index=False)
    common = (
        "solve",
        WALL,
        "--mu",
        "0.04,25",
        "--signals",
        log,
        "--between",
        "hold",
        "--outputs",
        "joint",
    )
    dldmf(*common, "--t", "7200", "--save-state", saved, "--store", walls.root)
    result = dldmf(*common, "--t", "36000", "--state", saved, "--url", replica[0].url)
    exact = wall.truth(MU, HELD["outdoor"], np.array([36000.0]), is_radiating=False)
    assert pd.read_csv(io.StringIO(result.stdout)).joint.item() == pytest.approx(
        exact[0, 120], abs=0.01
    )
    late = dldmf(*common, "--t", "9e6", "--store", walls.root)
    assert "last value in row 1002" in late.stderr
    indices = dldmf(
        "sensitivity",
        WALL,
        "--signals",
        "outdoor=0",
        "--outputs",
        "joint",
        "--t",
        "9e4",
        "--evaluations",
        512,
        "--store",
        walls.root,
        "--json",
    )
    assert json.loads(indices.stdout)["total"]["overall"][0] > 0.9
