import json

import pytest

from dldmf_client import AccessError, Client
from tests.support import Server, dldmf, wait_until

FULL, READ = "full-key-0123", "read-key-4567"
SOLVE = {"model": "cdr", "mu": [1, 1, 1], "x": [0], "t": [1]}
TARGET = {"beta": 3, "nu": 1, "rho": 55}


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("keyed"), "--api-key", FULL, "--read-key", READ) as server:
        yield server


def test_another_address_needs_a_key_or_an_opt_out():
    result = dldmf("serve", "--host", "0.0.0.0", "--port", 0, timeout=60)
    assert result.returncode == 1
    assert "--no-auth" in result.stderr


@pytest.mark.parametrize("origin", ["https://example.org", "null", "http://127.0.0.1:1"])
def test_a_foreign_page_can_neither_start_jobs_nor_read_answers(server, origin):
    headers = {"origin": origin, "content-type": "text/plain"}
    job = server.http.post("/v1/finetune", json={"model": "cdr", "mu": TARGET}, headers=headers)
    assert (job.status_code, job.json()["code"]) == (403, "cross_origin")
    assert (
        "access-control-allow-origin" not in server.http.get("/v1/models", headers=headers).headers
    )


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("rebound.example:8000", 403),
        ("127.0.0.1.example", 403),
        ("[", 403),
        ("LocalHost:80", 200),
        ("[::1]:80", 200),
    ],
)
def test_a_name_that_was_pointed_at_loopback_is_refused(server, host, status):
    assert server.http.get("/v1/models", headers={"host": host}).status_code == status


def test_keys_are_read_only_or_full(keyed, cdr):
    for key in (None, "wrong-key-89"):
        with pytest.raises(AccessError, match="valid key"):
            Client(keyed.url, api_key=key).solve(**SOLVE)
    assert keyed.http.get("/metrics").status_code == 401
    assert Client(keyed.url).ready().status == "ok"

    reader = Client(keyed.url, api_key=READ)
    assert reader.solve(**SOLVE).model == cdr.reference
    for change in (
        reader.promote,
        reader.remove,
        reader.cancel,
        lambda m: reader.finetune(m, TARGET),
    ):
        with pytest.raises(AccessError, match="not change"):
            change(cdr.reference)
    assert Client(keyed.url, api_key=FULL).promote(cdr.reference) == cdr.reference


def test_logs_are_json_with_request_ids_and_hold_no_key(keyed):
    headers = {"authorization": f"Bearer {FULL}", "x-request-id": "trace-7"}
    assert (
        keyed.http.get(f"/v1/models?key={FULL}", headers=headers).headers["x-request-id"]
        == "trace-7"
    )
    forged = keyed.http.get(f"/{FULL}", headers={"x-request-id": '"}{ x'})
    wait_until(lambda: forged.headers["x-request-id"] in keyed.log)
    lines = {line.get("request_id"): line for line in map(json.loads, keyed.log.splitlines())}
    assert (lines["trace-7"]["route"], lines["trace-7"]["status"]) == ("/v1/models", 200)
    assert FULL not in keyed.log
