import asyncio
import pickle
import socket

import httpx
import numpy as np
import pandas as pd
import pytest

import dldmf_client
from dldmf_client import AsyncClient, Client, wire
from dldmf_model import Store
from tests.support import free_port, variant

MU, WHERE = [3, 0.5, 2], {"x": np.linspace(0, 6, 5), "t": np.float32([0.5, 0])}


class Recording(httpx.HTTPTransport):
    def __init__(self):
        super().__init__()
        self.sent = []

    def handle_request(self, request):
        self.sent.append(wire.unpack(request.content))
        return super().handle_request(request)


def scripted(*outcomes):
    """A transport that gives each outcome in turn, and the list of those left."""
    left = list(outcomes)

    def answer(_):
        if isinstance(outcome := left.pop(0), Exception):
            raise outcome
        return outcome

    return httpx.MockTransport(answer), left


@pytest.mark.parametrize(
    "mu",
    [
        MU,
        {"rho": np.int64(2), "beta": np.float32(3), "nu": np.array(0.5)},
        np.array([MU, [50, 1, 1]], order="F"),
        [np.array(MU, ">f4")],
        pd.DataFrame({"rho": [1, 2], "nu": [3, 4], "beta": [5, 6]}),
    ],
)
def test_the_client_gives_the_in_process_answer(client, cdr, mu):
    found, expected = client.solve("cdr", mu, **WHERE), cdr.solve(mu, **WHERE)
    np.testing.assert_allclose(found.u, expected.u, atol=1e-5)
    assert (found.model, found.dims, found.source) == (
        expected.model,
        expected.dims,
        expected.source,
    )
    assert found.u.flags.writeable


def test_the_async_client(server, cdr):
    async def ask():
        async with AsyncClient(server.url, chunk_values=10) as client:
            with pytest.raises(dldmf_client.NotFoundError):
                await client.card("nothing")
            calls = (client.solve("cdr", [[beta, 1, 1]] * 2, **WHERE) for beta in range(8))
            return await asyncio.gather(*calls)

    for beta, found in enumerate(asyncio.run(ask())):
        np.testing.assert_allclose(found.u[1], cdr.solve([beta, 1, 1], **WHERE).u, atol=1e-5)


def test_a_big_batch_goes_in_chunks_to_one_version(server, cdr):
    mu, transport = np.random.default_rng(0).uniform(0, 20, (25, 3)), Recording()
    mu[22, 0] = 900
    client = Client(server.url, chunk_values=100, transport=transport)
    found = client.solve("cdr", mu, **WHERE)
    assert [(request["model"], len(request["mu"])) for request in transport.sent] == [
        ("cdr", 10),
        (cdr.reference, 10),
        (cdr.reference, 5),
    ]
    np.testing.assert_allclose(found.u, cdr.solve(mu, **WHERE).u, atol=1e-5)
    assert found.source.index("solver") == 22
    with pytest.raises(dldmf_client.UnansweredError) as refusal:
        client.solve("cdr", mu, **WHERE, fallback="reject")
    assert pickle.loads(pickle.dumps(refusal.value)).rows == [22]


@pytest.mark.parametrize(
    "mu", [[np.nan, 1, 1], np.ones(3, bool), [object(), 1, 1], np.ma.masked_equal([1, 2, 3], 2), []]
)
def test_bad_values_are_invalid_requests(client, mu):
    with pytest.raises(dldmf_client.InvalidRequestError):
        client.solve("cdr", mu, **WHERE)


def test_managing_models(client, server):
    store = Store(server.store)
    reference = store.add(variant(store.read("cdr"), name="managed"))
    assert reference in [version.model for version in client.models()]
    assert client.card("managed")["parameters"] == ["beta", "nu", "rho"]
    assert client.promote(reference) == reference
    with pytest.raises(dldmf_client.ConflictError):
        client.remove("managed")
    client.remove(reference)
    for name in ("managed", "..", "", "cdr?x"):
        with pytest.raises(dldmf_client.NotFoundError):
            client.card(name)


def test_retries_back_off_and_honour_retry_after(monkeypatch):
    waits = []
    monkeypatch.setattr("time.sleep", waits.append)
    transport, _ = scripted(
        httpx.ConnectError("refused"),
        httpx.Response(503, text="<h1>busy</h1>"),
        httpx.Response(429, headers={"retry-after": "7"}),
        httpx.Response(200, json={"device": "cpu"}),
    )
    assert Client(transport=transport, backoff=1).ready().device == "cpu"
    assert 0.5 <= waits[0] <= 1 <= waits[1] <= 2
    assert 9 <= waits[2] <= 11


@pytest.mark.parametrize(
    ("outcome", "attempts", "error"),
    [
        (httpx.Response(503), 3, dldmf_client.UnavailableError),
        (httpx.Response(413, text="Too large"), 1, dldmf_client.InvalidRequestError),
        (httpx.Response(200, text="<html>"), 1, dldmf_client.ServiceError),
        (httpx.ReadTimeout("slow"), 1, dldmf_client.RequestTimeoutError),
    ],
)
def test_only_passing_failures_are_retried(outcome, attempts, error):
    transport, left = scripted(*[outcome] * 5)
    with pytest.raises(error):
        Client(transport=transport, retries=2, backoff=0).solve("cdr", MU, **WHERE)
    assert len(left) == 5 - attempts


def test_real_connection_failures_are_typed():
    with pytest.raises(dldmf_client.ConnectionFailedError, match="dldmf serve"):
        Client(f"127.0.0.1:{free_port()}", backoff=0).ready()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        client = Client(f"127.0.0.1:{silent.getsockname()[1]}", timeout=0.1)
        with pytest.raises(dldmf_client.RequestTimeoutError):
            client.ready()
