"""Running one delivered job to its end, in child processes."""

import asyncio
import logging
from asyncio import to_thread
from contextlib import suppress

from .._children import child_command, child_environment
from ._records import Jobs

LEASE_SECONDS = 15.0
"""After this much silence a running job counts as abandoned."""

_FROZEN_SECONDS = 3 * LEASE_SECONDS
_POLL_SECONDS = 0.2
_ATTEMPT = f"{__package__}._attempt"

_log = logging.getLogger("dldmf.jobs")


class Runner:
    def __init__(self, jobs: Jobs, device: str) -> None:
        self._jobs, self._device = jobs, device
        self.is_stopping = False

    async def run(self, job_id: str) -> None:
        """A delivery is only a hint: the store says whether the job needs running."""
        jobs = self._jobs
        if self.is_stopping or not await to_thread(jobs.claim, job_id, LEASE_SECONDS):
            return None
        while not (job := await to_thread(jobs.get, job_id)).has_ended:
            _log.info("job %s: attempt %d", job_id, job.attempts)
            await self._attempt(job_id)
            if self.is_stopping:
                return await to_thread(jobs.hand_back, job_id)
            await to_thread(jobs.retry, job_id)
        _log.info("job %s %s", job_id, job.status)
        return None

    async def _attempt(self, job_id: str) -> None:
        child = await asyncio.create_subprocess_exec(
            *child_command(_ATTEMPT, self._jobs.store.root, self._device, job_id),
            stdin=asyncio.subprocess.PIPE,
            env=child_environment(),
            start_new_session=True,  # Ctrl-C goes to the worker alone, which hands the job back.
        )
        try:
            while child.returncode is None and not self.is_stopping:
                if await to_thread(self._is_pointless, job_id):
                    break
                with suppress(TimeoutError):
                    await asyncio.wait_for(child.wait(), _POLL_SECONDS)
        finally:
            with suppress(ProcessLookupError):
                child.kill()
            await child.wait()

    def _is_pointless(self, job_id: str) -> bool:
        """The job has ended, or the attempt is frozen."""
        return self._jobs.get(job_id).has_ended or self._jobs.silence(job_id) > _FROZEN_SECONDS
