"""The service's worker pools, with their limits on queues and memory, and a request's deadline."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from prometheus_client import Gauge
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive

from ._metrics import Metrics
from ._problems import HttpError
from ._settings import Settings

CONTEXT = "dldmf.context"
"""The key of a request's `RequestContext` in its ASGI scope."""

# For the bodies and answers of all requests under way. The largest single request fits.
_MEMORY_BYTES = 2**30
_FREE_BYTES = 2**18  # A request this small is never turned away for the sake of large ones.

_Result = TypeVar("_Result")


def _overloaded(what: str) -> HttpError:
    return HttpError(503, "overloaded", f"the service is overloaded: {what}. Try again shortly")


class WorkerPool:
    """A few threads, and a bounded queue in front of them."""

    def __init__(self, name: str, threads: int, most_waiting: int, depth: Gauge) -> None:
        self.name, self.places = name, threads + most_waiting
        self.executor, self.depth = ThreadPoolExecutor(threads, name), depth


class WorkerPools:
    """The solver has its own pool, so that it never holds up the surrogate's traffic."""

    def __init__(self, settings: Settings, threads: int, metrics: Metrics) -> None:
        self.surrogate, self.solver = (
            WorkerPool(name, count, settings.max_waiting, metrics.depth.labels(name))
            for name, count in (("surrogate", max(2, threads)), ("solver", 1))
        )
        self.deadline, self.memory = settings.deadline, _MEMORY_BYTES


class RequestContext:
    """One request's deadline and its reserved memory. Only the event loop changes it."""

    def __init__(self, pools: WorkerPools, receive: Receive) -> None:
        self._pools, self._receive = pools, receive
        self._ends = time.monotonic() + pools.deadline
        self._reserved, self._has_left = 0, False

    def reserve(self, size: int) -> None:
        self._reserved += size
        self._pools.memory -= size
        if self._pools.memory < 0 and self._reserved > _FREE_BYTES:
            raise _overloaded("too many large requests are under way")

    def release(self) -> None:
        self._pools.memory += self._reserved

    def raise_if_cancelled(self) -> None:
        """Raise if the work is no longer wanted. Worker threads call this."""
        if self._has_left:
            raise ClientDisconnect
        if time.monotonic() > self._ends:
            detail = (
                f"the work passed the deadline of {self._pools.deadline:g} s. Split the request"
            )
            raise HttpError(504, "deadline_exceeded", detail)

    async def receive(self) -> Message:
        """The next part of the body."""
        try:
            async with asyncio.timeout(self._ends - time.monotonic()):
                message = await self._receive()
        except TimeoutError:
            detail = f"the body did not arrive within {self._pools.deadline:g} s"
            raise HttpError(408, "body_too_slow", detail) from None
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        return message

    async def run(self, pool: WorkerPool, work: Callable[[], _Result]) -> _Result:
        """Do `work` on one of the pool's threads. The body must have been read."""
        if not pool.places:
            raise _overloaded(f"the {pool.name}'s queue is full")
        pool.places -= 1
        pool.depth.inc()
        task = pool.executor.submit(work)
        done, left = asyncio.wrap_future(task), asyncio.ensure_future(self._receive())
        try:
            wait = self._ends - time.monotonic()
            either: list[asyncio.Future[Any]] = [done, left]
            await asyncio.wait(either, timeout=wait, return_when=asyncio.FIRST_COMPLETED)
            self._has_left = left.done()
            if task.cancel():  # It never started.
                raise _overloaded(f"the request waited for the {pool.name} until its deadline")
            return await done
        except asyncio.CancelledError:
            self._has_left = True
            raise
        finally:
            left.cancel()
            pool.places += 1
            pool.depth.dec()
