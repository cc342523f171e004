"""Dispatch through pydocket: on Redis, or on its embedded back end where there is none."""

import asyncio
import importlib
import logging
from asyncio import to_thread
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from typing import Any, NoReturn
from urllib.parse import urlsplit

from ._records import Jobs
from ._runner import LEASE_SECONDS, Runner

_EMBEDDED = "memory://"
_TASK = "run_job"
_SWEEP_SECONDS = 2.0
_REDIS_SECONDS = 3.0  # pydocket has no read time-out of its own.

_log = logging.getLogger("dldmf.jobs")


class Queue:
    """Offers the store's unfinished jobs to workers, again and again until each has ended.

    So nothing is lost with Redis's data, and no request ever waits for Redis. Only ids are queued.
    With `works`, this process is a worker too.
    """

    def __init__(self, jobs: Jobs, url: str | None, device: str, *, works: bool) -> None:
        self._jobs, self._url, self._works = jobs, url, works
        self._runner, self._has_complained = Runner(jobs, device), False
        self._wake = asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        self.is_connected = url is None

    @property
    def is_running(self) -> bool:
        return self._task is not None and not self._task.done()

    def wake(self) -> None:
        """Look for new jobs now."""
        self._wake.set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[asyncio.Task[None]]:
        self._task = task = asyncio.create_task(self._serve())
        try:
            yield task
        finally:
            self._runner.is_stopping = True
            task.cancel()
            await asyncio.wait([task], timeout=_REDIS_SECONDS)

    async def _serve(self) -> None:
        # Most servers never get a job, and those need not load a queue.
        while not self._url and not await self._waiting():
            await self._pause()
        while True:
            try:
                await self._connect()
            except Exception as error:
                self._lost(error)
                await asyncio.sleep(_SWEEP_SECONDS)

    async def _connect(self) -> None:
        docket = await to_thread(importlib.import_module, "docket")
        async with docket.Docket(
            "dldmf", self._url or _EMBEDDED, execution_ttl=timedelta(0)
        ) as queue:
            # A replica only names the task, but pydocket wants it registered there too.
            queue.register(self._runner.run, [_TASK])
            if not self._works:
                await self._sweep(queue)
            worker = docket.Worker(
                queue,
                concurrency=1,
                redelivery_timeout=timedelta(seconds=LEASE_SECONDS),
                reconnection_delay=timedelta(seconds=1),
            )
            async with worker, asyncio.TaskGroup() as tasks:
                tasks.create_task(worker.run_forever())
                tasks.create_task(self._sweep(queue))

    async def _sweep(self, queue: Any) -> NoReturn:
        while True:
            waiting = await self._waiting()
            try:
                async with asyncio.timeout(_REDIS_SECONDS):
                    if self._url:
                        async with queue.redis() as redis:
                            await redis.ping()
                    for job_id in waiting:
                        await queue.add(_TASK, key=job_id)(job_id)  # A known key is left alone.
            except Exception as error:
                self._lost(error)
            else:
                if not self.is_connected:
                    _log.info("Connected to the job queue")
                self.is_connected, self._has_complained = True, False
            await self._pause()

    def _lost(self, error: Exception) -> None:
        if not self._has_complained:
            password = urlsplit(self._url or "").password
            reason = repr(error).replace(password, "***") if password else repr(error)
            _log.warning("The job queue is unreachable, and jobs wait in the store: %s", reason)
        self.is_connected, self._has_complained = False, True

    async def _waiting(self) -> list[str]:
        with suppress(OSError):
            return await to_thread(self._jobs.waiting, LEASE_SECONDS)
        return []

    async def _pause(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._wake.wait(), _SWEEP_SECONDS)
        self._wake.clear()
