"""Jobs through a real server, and the rules of their records."""

import asyncio
import json
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from benchmarks import cdr as protocol
from dldmf_client import AsyncClient, Client, JobError, NotFoundError
from dldmf_client.schemas import FineTuneRequest
from dldmf_model import Store
from dldmf_model.storage import FineTuneRecord
from dldmf_service.jobs import Jobs, result_of
from dldmf_service.jobs import submit as submit_job
from tests.support import Server, dldmf, error_by_time, free_port, variant, wait_until

TARGET = {"beta": 3, "nu": 1, "rho": 55}
REQUEST = {"model": "cdr", "mu": TARGET}


@pytest.fixture(scope="module")
def idle(tmp_path_factory):
    """A replica whose Redis is down, so that its jobs stay queued."""
    down = f"redis://:hunter2@127.0.0.1:{free_port()}"
    with Server(tmp_path_factory.mktemp("idle"), "--redis", down, "--max-jobs", 3) as server:
        yield server


@pytest.mark.slow
def test_a_job_makes_a_version_that_answers_where_its_parent_could_not(client, cdr):
    t, mu = np.linspace(0, 1, 20), [*TARGET.values()]
    job = client.wait(client.finetune("cdr", TARGET))
    assert job.result.error_after < job.result.error_before / 5
    assert client.card(job.result.model)["finetune"]["parent"] == cdr.reference

    tuned = client.solve(job.result.model, mu, x=protocol.X, t=t)
    assert tuned.source == ["surrogate"]
    assert error_by_time(tuned.u, protocol.truth([mu], t)[0]) <= tuned.error_estimate[0]
    assert client.solve(job.result.model, [3, 1, 2], x=[0], t=t).source == ["solver"]
    bare = client.solve("cdr", mu, x=[0], t=t)
    assert (bare.model, bare.source) == (cdr.reference, ["solver"])
    assert client.cancel(job).status == "succeeded"


@pytest.mark.slow
def test_the_command_tunes_a_box_and_a_longer_horizon(server, client):
    target = ("--mu", "beta=3,nu=1,rho=190:210", "--t-max", 20, "--method", "full")
    result = json.loads(dldmf("finetune", "cdr", *target, "--url", server.url, "--json").stdout)
    assert result["error_after"] < result["error_before"] / 25
    assert client.solve(result["model"], [3, 1, 197], x=[0], t=[0.1, 20]).source == ["surrogate"]


def test_cancelling_stops_a_running_job(server):
    async def cancel():
        async with AsyncClient(server.url) as client:
            job = await client.finetune("cdr", TARGET | {"rho": 56})
            while (await client.job(job)).status == "queued":
                await asyncio.sleep(0.05)
            await client.cancel(job)
            await client.wait(job, progress=False)

    with pytest.raises(JobError, match="cancelled"):
        asyncio.run(cancel())
    wait_until(lambda: not server.children())


def test_an_idempotency_key_names_one_job(idle):
    def submit(request):
        return idle.http.post("/v1/finetune", json=request, headers={"Idempotency-Key": "k"})

    with ThreadPoolExecutor(4) as pool:
        responses = list(pool.map(submit, [REQUEST] * 4))
    assert {(response.status_code, response.json()["id"]) for response in responses} == {
        (202, responses[0].headers["location"].rpartition("/")[2])
    }
    assert submit(REQUEST | {"method": "full"}).status_code == 409
    idle.http.delete(responses[0].headers["location"])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"mu": TARGET | {"nu": -1}}, "mu.nu is -1"),
        ({"mu": TARGET | {"rho": [9, 2]}}, "[low, high]"),
        ({"mu": TARGET | {"rho": [1, 2, 3]}}, "at most 2"),
        ({"mu": TARGET | {"rho": 1e30}}, "at most"),
        ({"mu": TARGET | {"rho": float("nan")}}, "NaN"),
        ({"mu": TARGET | {"rho": True}}, "number"),
        ({"mu": {"beta": 1}}, "missing nu, rho"),
        ({"t_max": -1}, "t_max is -1"),
        ({"method": "lora"}, "method"),
        ({"model": "../cdr"}, "unknown model"),
    ],
)
def test_a_bad_target_is_refused_at_submission(idle, change, cause):
    response = idle.http.post("/v1/finetune", content=json.dumps(REQUEST | change))
    assert response.status_code in (404, 422)
    assert cause in response.json()["detail"]


def test_without_redis_solves_and_job_routes_work_until_the_queue_is_full(idle):
    client = Client(idle.url, retries=0, timeout=10)
    jobs = [client.finetune("cdr", TARGET) for _ in range(3)]
    refusal = idle.http.post("/v1/finetune", json=REQUEST)
    assert (refusal.status_code, refusal.headers["retry-after"]) == (429, "10")
    assert [job.id for job in client.jobs()][:3] == [job.id for job in reversed(jobs)]
    assert 'dldmf_jobs{status="queued"} 3' in idle.http.get("/metrics").text
    assert {client.cancel(job).status for job in jobs} == {"cancelled"}
    assert client.solve("cdr", [1, 1, 1], x=[0], t=[1]).source == ["surrogate"]
    assert client.ready().queue == "unreachable"
    wait_until(lambda: "unreachable" in idle.log)
    assert "hunter2" not in idle.log
    for job_id in ("0" * 32, "..", "open"):
        with pytest.raises(NotFoundError):
            client.job(job_id)


def running_job(store):
    jobs = Jobs(store)
    job = submit_job(jobs, FineTuneRequest(**REQUEST), None, 100)
    assert jobs.claim(job.id, lease=60)
    return jobs, job.id


def result(store, label):
    record = {"parent": "cdr@0", "method": "svd", "outer_layers": False, "steps": 1}
    tuned = FineTuneRecord(**record, error_before=1, error_after=0.1)
    checkpoint = variant(store.read("cdr"), description=label, finetune=tuned)
    return checkpoint, result_of(checkpoint.card)


def tuned_versions(store):
    return [entry.reference for entry in store.entries() if entry.card.finetune]


@pytest.mark.parametrize("head_start", range(6))
def test_of_a_cancel_and_two_completions_exactly_one_wins(store, head_start):
    (jobs, job_id), first, second = running_job(store), result(store, "a"), result(store, "b")
    racers = [
        lambda: jobs.succeed(job_id, *first),
        lambda: jobs.cancel(job_id),
        lambda: jobs.succeed(job_id, *second),
    ] * 3
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda racer: racer(), racers[head_start : head_start + 3]))
    job = jobs.get(job_id)
    assert job.status in ("succeeded", "cancelled")
    assert tuned_versions(store) == ([job.result.model] if job.status == "succeeded" else [])


@pytest.mark.parametrize("failing_call", range(13))
def test_a_crash_at_any_write_of_the_commit_publishes_one_version(store, monkeypatch, failing_call):
    (jobs, job_id), calls = running_job(store), iter(range(100))

    def fsync(_):
        if next(calls) == failing_call:
            raise SystemExit

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        with pytest.raises(SystemExit):
            jobs.succeed(job_id, *result(store, "first attempt"))
    jobs.succeed(job_id, *result(store, "second attempt"))
    assert tuned_versions(store) == [jobs.get(job_id).result.model]
    assert not jobs.unfinished()


def test_a_live_attempt_is_not_doubled_and_a_stopped_one_does_not_count(store):
    jobs, job_id = running_job(store)
    assert not jobs.claim(job_id, lease=60)
    jobs.hand_back(job_id)
    assert Jobs(Store(store.root)).waiting(lease=60) == [job_id]
    assert jobs.get(job_id).attempts == 0
