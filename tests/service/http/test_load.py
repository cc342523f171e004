"""The service under more work than it can do."""

import json
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from dldmf_client import Client
from dldmf_model import Store
from tests.support import Server, variant, wait_until

QUICK = {"model": "cdr", "mu": [1, 1, 1], "x": [0], "t": [1]}


def for_the_solver(rows):
    return QUICK | {"mu": [[99, 1, 5]] * rows, "t": [0, 1, 2], "tolerance": 1e-4}


def metric(server, name, **labels):
    families = text_string_to_metric_families(server.http.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


def solver_depth(server):
    return metric(server, "dldmf_queue_depth", lane="solver")


@contextmanager
def endless_solve(server):
    """A request of many minutes, whose caller leaves when the block ends."""
    body = json.dumps(for_the_solver(50_000)).encode()
    head = f"POST /v1/solve HTTP/1.1\r\nhost: localhost\r\ncontent-length: {len(body)}\r\n\r\n"
    before = solver_depth(server)
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(head.encode() + body)
        wait_until(lambda: solver_depth(server) > before)
        yield


def test_a_full_solver_queue_refuses_its_own_kind_alone_and_work_stops_with_its_caller(tmp_path):
    with Server(tmp_path, "--max-waiting", 1, "--deadline", 600) as server:
        assert Client(server.url).limits().waiting_solves == 1
        with endless_solve(server), endless_solve(server):
            refusal = server.http.post("/v1/solve", json=for_the_solver(1))
            assert (refusal.status_code, refusal.headers["retry-after"]) == (503, "1")
            for quick in (QUICK, QUICK | {"mu": [[1, 1, 1]] * 9000}):
                assert server.http.post("/v1/solve", json=quick).status_code == 200
        wait_until(lambda: solver_depth(server) == 0, seconds=20)
        assert server.http.post("/v1/solve", json=for_the_solver(1)).status_code == 200


def test_the_deadline_ends_slow_work_and_slow_bodies(tmp_path):
    with Server(tmp_path, "--deadline", 0.5) as server:
        late = server.http.post("/v1/solve", json=for_the_solver(50_000))
        assert (late.status_code, late.json()["code"]) == (504, "deadline_exceeded")
        with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
            connection.sendall(
                b"POST /v1/solve HTTP/1.1\r\nhost: localhost\r\ncontent-length: 9\r\n\r\n{"
            )
            assert connection.recv(12) == b"HTTP/1.1 408"


def test_answers_that_nobody_reads_cannot_take_all_the_memory(server):
    axis = {"start": 0, "stop": 1, "num": 9999}
    huge = server.http.build_request("POST", "/v1/solve", json=QUICK | {"x": axis, "t": axis})
    unread = [server.http.send(huge, stream=True) for _ in range(3)]
    assert [response.status_code for response in unread] == [200, 200, 503]
    assert server.http.post("/v1/solve", json=QUICK).status_code == 200
    for response in unread:
        response.close()

    def is_served():
        response = server.http.send(huge, stream=True)
        response.close()
        return response.status_code == 200

    wait_until(is_served)


def test_sigterm_lets_requests_under_way_finish(tmp_path):
    with Server(tmp_path) as server, ThreadPoolExecutor(1) as pool:
        pending = pool.submit(server.http.post, "/v1/solve", json=for_the_solver(300))
        wait_until(lambda: solver_depth(server))
        server.process.terminate()
        assert pending.result().json()["source"] == ["solver"] * 300


def test_readiness_fails_without_the_store(tmp_path):
    with Server(tmp_path) as server:
        shutil.rmtree(tmp_path / "models")
        assert server.http.get("/health/ready").status_code == 503
        assert server.http.get("/health/live").status_code == 200


def test_metrics_add_up_over_workers(tmp_path):
    with Server(tmp_path, "--workers", 2) as server:
        wait_until(lambda: server.log.count("startup complete") == 2)
        request = QUICK | {"mu": [[1, 1, 1], [2, 2, 2], [99, 1, 1]]}
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: httpx.post(f"{server.url}/v1/solve", json=request), range(20)))
        wait_until(lambda: metric(server, "dldmf_request_seconds_count", route="/v1/solve") == 20)
        assert metric(server, "dldmf_rows_total", source="surrogate") == 40
        assert metric(server, "dldmf_rows_total", source="solver") == 20


@pytest.mark.slow
def test_versions_come_and_go_without_failing_a_request(tmp_path):
    store, is_done = Store(tmp_path), False
    bundled = store.read("cdr")

    def keep_asking():
        with Client(server.url, retries=0) as client:
            answered = set()
            while not is_done:
                answered.add(client.solve(**QUICK).model)
        return answered

    with Server(tmp_path) as server, ThreadPoolExecutor(3) as pool:
        askers, previous, memory = [pool.submit(keep_asking) for _ in range(3)], None, []
        try:
            for number in range(100):
                reference = store.promote(store.add(variant(bundled, description=str(number))))
                if previous:
                    store.remove(previous)
                assert server.http.post("/v1/solve", json=QUICK).json()["model"] == reference
                previous = reference
                memory.append(server.memory())
        finally:
            is_done = True
        assert all(len(asker.result()) > 10 for asker in askers)
    assert memory[-1] < 1.1 * memory[40]
