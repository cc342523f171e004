"""Job records in the store, and every change of state that a job can go through."""

import hashlib
import math
import os
import re
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from dldmf_client.schemas import FineTuneRequest, Job, JobResult, TrainRequest
from dldmf_model import Checkpoint, ConflictError, DldmfError, Store
from dldmf_model.storage import LOCK_SECONDS
from dldmf_model.support import first_problem, quote, write_durably

JobRequest = FineTuneRequest | TrainRequest

MOST_ATTEMPTS = 3
_ID = re.compile("[0-9a-f]{32}")


class JobNotFoundError(DldmfError, LookupError):
    code = "job_not_found"


class QueueFullError(DldmfError):
    code = "queue_full"


class _Record(BaseModel):
    format: int = 1
    job: Job
    sent: JobRequest
    """The request as it arrived, to tell a repeat from another one with the same key."""


class Jobs:
    """Each job is `jobs/ID.json`, and until it ends it has a marker `jobs/open/ID`.

    Delivery is at least once, so several attempts may run. The first to end the job wins, and
    the rest stop when they see that. The marker is an empty file, whose mtime is the running
    attempt's heartbeat.
    """

    def __init__(self, store: Store) -> None:
        self.store = store
        self._folder = store.root / "jobs"
        self._open = self._folder / "open"
        self._ended: dict[str, str] = {}

    def get(self, job_id: str) -> Job:
        return self._read(job_id).job

    def newest(self, count: int) -> list[Job]:
        paths = sorted(self._folder.glob("*.json"), key=lambda path: -path.stat().st_mtime)
        return sorted(self._readable([p.stem for p in paths[:count]]), key=lambda job: job.created)[
            ::-1
        ]

    def count(self) -> Counter[str]:
        """By status. Only jobs that had not ended the last time are read again."""
        ids = [path.stem for path in self._folder.glob("*.json")]
        fresh = {job.id: job for job in self._readable([i for i in ids if i not in self._ended])}
        self._ended |= {job.id: job.status for job in fresh.values() if job.has_ended}
        return Counter(
            [*self._ended.values(), *(j.status for j in fresh.values() if not j.has_ended)]
        )

    def unfinished(self) -> list[Job]:
        """Oldest first."""
        jobs = self._readable([marker.name for marker in self._open.glob("*")])
        return sorted((job for job in jobs if not job.has_ended), key=lambda job: job.created)

    def repeat_of(self, key: str | None, sent: JobRequest) -> Job | None:
        """The job that this idempotency key already has."""
        try:
            record = self._read(_id_for(key))
        except JobNotFoundError:
            return None
        if record.sent != sent:
            raise ConflictError(
                f"the Idempotency-Key belongs to the job {record.job.id}, which has another "
                "request. Use a new key"
            )
        return record.job

    def add(self, key: str | None, sent: JobRequest, pinned: JobRequest, limit: int) -> Job:
        job = Job(id=_id_for(key), request=pinned, created=datetime.now(UTC))
        self._open.mkdir(parents=True, exist_ok=True)
        with self._locked("submissions"):
            if earlier := self.repeat_of(key, sent):
                return earlier
            if len(self.unfinished()) >= limit:
                raise QueueFullError(f"{limit} jobs are unfinished, which is the limit. Try later")
            # The marker comes first: one without a record is harmless, the reverse a lost job.
            write_durably(self._open / job.id, b"")
            self._write(_Record(job=job, sent=sent))
        return job

    def cancel(self, job_id: str) -> Job:
        """A job that has ended stays as it is."""
        with self._change(job_id) as job:
            if not job.has_ended:
                job.status = "cancelled"
        return job

    def waiting(self, lease: float) -> list[str]:
        """The ids of the jobs that need a worker."""
        return [job.id for job in self.unfinished() if self._needs_worker(job, lease)]

    def claim(self, job_id: str, lease: float) -> bool:
        """Begin an attempt, unless another is alive."""
        with self._change(job_id) as job:
            if is_free := self._needs_worker(job, lease):
                self._begin(job)
        return is_free

    def retry(self, job_id: str) -> None:
        """Begin the next attempt, after one's own has died."""
        with self._change(job_id) as job:
            if not job.has_ended:
                self._begin(job)

    def _needs_worker(self, job: Job, lease: float) -> bool:
        return job.status == "queued" or (job.status == "running" and self.silence(job.id) > lease)

    def _begin(self, job: Job) -> None:
        if job.attempts >= MOST_ATTEMPTS:
            job.status = "failed"
            job.error = (
                f"its process died in each of {MOST_ATTEMPTS} attempts; see the worker's log"
            )
        else:
            job.status, job.attempts = "running", job.attempts + 1
            self.beat(job.id)

    def hand_back(self, job_id: str) -> None:
        """The attempt was stopped through no fault of the job, so it does not count."""
        with self._change(job_id) as job:
            if job.status == "running":
                job.status, job.attempts = "queued", max(0, job.attempts - 1)

    def report(self, job_id: str, stage: str, progress: float) -> None:
        with self._change(job_id) as job:
            if not job.has_ended:
                job.stage, job.progress = stage, round(progress, 3)

    def fail(self, job_id: str, reason: str) -> None:
        with self._change(job_id) as job:
            if not job.has_ended:
                job.status, job.error = "failed", reason

    def succeed(self, job_id: str, checkpoint: Checkpoint, result: JobResult) -> None:
        """Publish the result and end the job, unless it has ended."""
        with self._change(job_id) as job:
            if not job.has_ended:
                # Named before it is published, so that after a crash it is known whose it is.
                job.result = result
                self._write(self._read_raw(job_id).model_copy(update={"job": job}))
                self.store.add(checkpoint)
                job.status, job.stage, job.progress = "succeeded", None, 1.0

    def beat(self, job_id: str) -> None:
        with suppress(FileNotFoundError):
            os.utime(self._open / job_id)

    def silence(self, job_id: str) -> float:
        """Seconds since the job's last sign of life."""
        try:
            return time.time() - (self._open / job_id).stat().st_mtime
        except FileNotFoundError:
            return math.inf

    @contextmanager
    def _change(self, job_id: str) -> Iterator[Job]:
        self._read_raw(job_id)
        with self._locked(job_id):
            record = self._read_raw(job_id)
            before, job = record.job.model_copy(), record.job
            if job.result and not job.has_ended:  # An attempt died while it was publishing.
                if self.store.holds(job.result.model):
                    job.status, job.stage, job.progress = "succeeded", None, 1.0
                else:
                    job.result = None
            yield job
            if job != before:
                self._write(record)
            if job.has_ended:
                (self._open / job_id).unlink(missing_ok=True)

    def _locked(self, name: str) -> FileLock:
        return FileLock(self._folder / f"{name}.lock", timeout=LOCK_SECONDS)

    def _path(self, job_id: str) -> Path:
        return self._folder / f"{job_id}.json"

    def _read(self, job_id: str) -> _Record:
        record = self._read_raw(job_id)
        if record.job.status != "succeeded":
            record.job.result = None
        return record

    def _read_raw(self, job_id: str) -> _Record:
        try:
            if _ID.fullmatch(job_id):
                return _Record.model_validate_json(self._path(job_id).read_bytes())
        except FileNotFoundError:
            pass
        except ValidationError as error:
            raise ConflictError(
                f"the record of the job {job_id} is corrupt: {first_problem(error)}"
            ) from None
        raise JobNotFoundError(f"there is no job {quote(job_id)}; GET /v1/jobs lists them")

    def _readable(self, ids: list[str]) -> Iterator[Job]:
        for job_id in ids:
            with suppress(JobNotFoundError, ConflictError):
                yield self.get(job_id)

    def _write(self, record: _Record) -> None:
        write_durably(self._path(record.job.id), record.model_dump_json(indent=2).encode())


def _id_for(key: str | None) -> str:
    return hashlib.sha256(key.encode()).hexdigest()[:32] if key else uuid.uuid4().hex
