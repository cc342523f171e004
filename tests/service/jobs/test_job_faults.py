"""Two replicas and two workers on a real Redis, with something breaking under a running job."""

import os
import shutil
import signal
import subprocess
import time
from contextlib import ExitStack

import pytest
import redis

from dldmf_client import Client, JobError
from dldmf_model import Store
from dldmf_service.jobs._runner import LEASE_SECONDS
from tests.support import DLDMF, Process, Redis, Server, wait_until

pytestmark = pytest.mark.slow

TARGET = {"beta": 3, "nu": 1, "rho": 55}


class Cluster:
    def __init__(self, store, stack):
        self.store, self._enter = store, stack.enter_context
        self.redis = self._enter(Redis())
        self.workers = [self.start_worker() for _ in range(2)]
        self.replicas = [self._enter(Server(store, "--redis", self.redis.url)) for _ in range(2)]
        self.first, self.second = (Client(replica.url) for replica in self.replicas)

    def start_worker(self):
        return self._enter(
            Process(*DLDMF, "worker", "--store", self.store, "--redis", self.redis.url)
        )

    def start_redis_again(self):
        self.redis = self._enter(Redis(self.redis.port))

    def busy_worker(self):
        wait_until(lambda: any(worker.children() for worker in self.workers))
        return next(worker for worker in self.workers if worker.children())

    def assert_ends_well(self, *jobs):
        results = [self.second.wait(job, timeout=120, progress=False).result.model for job in jobs]
        wait_until(lambda: not any(worker.children() for worker in self.workers))
        assert tuned_versions(self.store) == sorted(results)
        for job, model in zip(jobs, results, strict=True):
            assert self.second.job(job).result.model == model
            assert self.second.solve(model, job.request.mu, x=[0], t=[1]).source == ["surrogate"]
        assert not any(Redis.PASSWORD in part.log for part in (*self.workers, *self.replicas))


def tuned_versions(store):
    return sorted(entry.reference for entry in Store(store).entries() if entry.card.finetune)


@pytest.fixture
def start_cluster():
    if not shutil.which("redis-server"):
        pytest.skip("needs redis-server")
    with ExitStack() as stack:
        yield lambda store: Cluster(store, stack)


@pytest.fixture
def cluster(start_cluster, tmp_path):
    return start_cluster(tmp_path)


def test_a_worker_and_the_api_are_killed(cluster):
    job = cluster.first.finetune("cdr", TARGET)
    cluster.replicas[0].process.kill()
    cluster.busy_worker().process.kill()
    wait_until(lambda: cluster.second.job(job).attempts == 2, seconds=60)
    cluster.assert_ends_well(job)


def test_redis_is_flushed_and_restarted(cluster):
    jobs = [cluster.first.finetune("cdr", TARGET | {"rho": rho}) for rho in (55, 56, 57)]
    cluster.busy_worker()
    redis.Redis.from_url(cluster.redis.url).flushall()
    time.sleep(3)
    cluster.redis.process.kill()
    cluster.redis.process.wait()
    cluster.start_redis_again()
    cluster.assert_ends_well(*jobs)


def test_redis_is_down_for_longer_than_the_lease(cluster):
    running = cluster.first.finetune("cdr", TARGET)
    cluster.busy_worker()
    cluster.redis.process.kill()
    waiting = cluster.first.finetune("cdr", TARGET | {"rho": 56})
    time.sleep(LEASE_SECONDS + 2)
    cluster.start_redis_again()
    cluster.assert_ends_well(running, waiting)


def test_a_frozen_worker_thaws_after_another_has_done_its_job(cluster):
    job = cluster.first.finetune("cdr", TARGET)
    worker = cluster.busy_worker()
    frozen = [worker.process, *worker.children()]
    for process in frozen:
        process.send_signal(signal.SIGSTOP)
    try:
        assert cluster.second.wait(job, timeout=120, progress=False).attempts == 2
    finally:
        for process in reversed(frozen):
            process.send_signal(signal.SIGCONT)
    cluster.assert_ends_well(job)


def test_a_job_that_keeps_killing_its_worker_fails_after_three_attempts(cluster):
    job = cluster.first.finetune("cdr", TARGET)
    for _ in range(3):
        victim = cluster.busy_worker()
        victim.process.kill()
        cluster.workers = [w for w in cluster.workers if w is not victim] + [cluster.start_worker()]
    with pytest.raises(JobError, match="3 attempts"):
        cluster.second.wait(job, timeout=60, progress=False)
    assert not tuned_versions(cluster.store)


def test_a_stopped_worker_hands_its_job_to_another(cluster):
    job = cluster.first.finetune("cdr", TARGET)
    worker = cluster.busy_worker()
    worker.stop()
    assert worker.process.returncode == 0
    cluster.assert_ends_well(job)
    assert cluster.second.job(job).attempts == 1


@pytest.fixture
def small_disk(tmp_path):
    mount = ["mount", "-t", "tmpfs", "-o", "size=8m", "none", tmp_path]
    if (
        not shutil.which("mount")
        or subprocess.run(mount, capture_output=True, check=False).returncode
    ):
        pytest.skip("needs the right to mount a tmpfs")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


@pytest.mark.parametrize("room", [0, 20_000], ids=["no room at all", "no room for the checkpoint"])
def test_a_full_disk(small_disk, start_cluster, room):
    cluster = start_cluster(small_disk)
    job = cluster.first.finetune("cdr", TARGET)
    worker, filler = cluster.busy_worker(), small_disk / "filler"
    with filler.open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(small_disk).free - room)
    wait_until(lambda: not worker.children())
    assert cluster.second.solve("cdr", [1, 1, 1], x=[0], t=[1]).source == ["surrogate"]
    if room:
        with pytest.raises(JobError, match="No space left"):
            cluster.second.wait(job, timeout=10, progress=False)
        assert not tuned_versions(small_disk)
    else:
        refusal = cluster.replicas[0].http.post("/v1/finetune", json={"model": "cdr", "mu": TARGET})
        assert refusal.status_code == 503
        filler.unlink()
        cluster.assert_ends_well(job)


def test_an_embedded_job_survives_its_server_being_killed(tmp_path):
    with Server(tmp_path) as server:
        job = Client(server.url).finetune("cdr", TARGET)
        wait_until(server.children)
        server.process.kill()
    with Server(tmp_path) as server:
        done = Client(server.url).wait(job, timeout=120, progress=False)
    assert tuned_versions(tmp_path) == [done.result.model]
