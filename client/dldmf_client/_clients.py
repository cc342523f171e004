"""The two clients. Each only carries out the operations, one blocking and one awaiting."""

import asyncio
import functools
import inspect
import time
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

import httpx

from . import _jobs, _models, _solve
from ._errors import ClientError
from ._exchange import Call, Operation, Policy, Result
from ._solve import Mu, Solution
from ._twin import Twin

_Arguments = ParamSpec("_Arguments")
_Http = TypeVar("_Http", httpx.Client, httpx.AsyncClient)
_Method = TypeVar("_Method", bound=Callable[..., Any])

_CONNECT_TIMEOUT = 5.0
# Shorter than the server's, so that a request never races the closing of its connection.
_KEEP_ALIVE = 4.0


class _Base(Generic[_Http]):
    _http_type: type[_Http]

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        *,
        api_key: str | None = None,
        timeout: float = 120.0,
        retries: int = 3,
        backoff: float = 0.2,
        chunk_values: int = 2**22,
        transport: Any = None,
    ) -> None:
        """
        Args:
            api_key: Needed if the service was started with keys.
            timeout: Seconds to wait for each request's answer.
            retries: Further attempts after a failed connection, a 429, 502, 503 or 504.
            backoff: Seconds before the first retry. It doubles each time, on top of Retry-After.
            chunk_values: A batch with more output values is sent as several requests.
            transport: An httpx transport to use in place of the network.
        """
        self._policy = Policy(retries, backoff, chunk_values)
        try:
            self._http: _Http = self._http_type(
                base_url=url if "://" in url else f"http://{url}",
                timeout=httpx.Timeout(timeout, connect=min(timeout, _CONNECT_TIMEOUT)),
                limits=httpx.Limits(max_connections=100, keepalive_expiry=_KEEP_ALIVE),
                transport=transport,
                headers={"authorization": f"Bearer {api_key.strip()}"} if api_key else None,
            )
        except httpx.InvalidURL as error:
            raise ClientError(f"the service's URL is not valid: {error}") from error

    def _request(self, call: Call) -> httpx.Request:
        return self._http.build_request(
            call.method, call.path, content=call.content, headers=call.headers
        )


def _documented(method: _Method, operation: Callable[..., Any]) -> _Method:
    functools.update_wrapper(method, operation)
    policy, *arguments = inspect.signature(operation).parameters.values()
    own = policy.replace(name="self", annotation=policy.empty)
    method.__dict__["__signature__"] = inspect.Signature([own, *arguments])
    return method


def _blocking(
    operation: Callable[Concatenate[Policy, _Arguments], Operation[Result]],
) -> Callable[Concatenate["Client", _Arguments], Result]:
    def method(self: "Client", /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> Result:
        return self._run(operation(self._policy, *args, **kwargs))

    return _documented(method, operation)


def _awaiting(
    operation: Callable[Concatenate[Policy, _Arguments], Operation[Result]],
) -> Callable[Concatenate["AsyncClient", _Arguments], Coroutine[Any, Any, Result]]:
    async def method(
        self: "AsyncClient", /, *args: _Arguments.args, **kwargs: _Arguments.kwargs
    ) -> Result:
        return await self._run(operation(self._policy, *args, **kwargs))

    return _documented(method, operation)


class Client(_Base[httpx.Client]):
    """Calls a dldmf service. Keep one for many calls; threads may share it."""

    _http_type = httpx.Client

    solve = _blocking(_solve.solve)
    jacobian = _blocking(_solve.jacobian)
    models = _blocking(_models.models)
    card = _blocking(_models.card)
    mesh = _blocking(_models.mesh)
    promote = _blocking(_models.promote)
    remove = _blocking(_models.remove)
    ready = _blocking(_models.ready)
    limits = _blocking(_models.limits)
    finetune = _blocking(_jobs.finetune)
    train = _blocking(_jobs.train)
    job = _blocking(_jobs.job)
    jobs = _blocking(_jobs.jobs)
    wait = _blocking(_jobs.wait)
    cancel = _blocking(_jobs.cancel)

    def twin(self, model: str, mu: Mu, **options: Any) -> Twin[Solution]:
        """Something to step through time. The options are those of `solve`, without t."""
        return Twin(self._run, self._policy, model, mu, options)

    def _run(self, steps: Operation[Result]) -> Result:
        outcome = None
        try:
            while True:
                outcome = self._carry_out(steps.send(outcome))
        except StopIteration as end:
            return end.value

    def _carry_out(self, step: Call | float) -> Any:
        if not isinstance(step, Call):
            return time.sleep(step)
        try:
            return self._http.send(self._request(step))
        except httpx.RequestError as error:
            return error

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_Base[httpx.AsyncClient]):
    """`Client` for asyncio: the same methods, awaited."""

    _http_type = httpx.AsyncClient

    solve = _awaiting(_solve.solve)
    jacobian = _awaiting(_solve.jacobian)
    models = _awaiting(_models.models)
    card = _awaiting(_models.card)
    mesh = _awaiting(_models.mesh)
    promote = _awaiting(_models.promote)
    remove = _awaiting(_models.remove)
    ready = _awaiting(_models.ready)
    limits = _awaiting(_models.limits)
    finetune = _awaiting(_jobs.finetune)
    train = _awaiting(_jobs.train)
    job = _awaiting(_jobs.job)
    jobs = _awaiting(_jobs.jobs)
    wait = _awaiting(_jobs.wait)
    cancel = _awaiting(_jobs.cancel)

    def twin(self, model: str, mu: Mu, **options: Any) -> Twin[Coroutine[Any, Any, Solution]]:
        """Something to step through time. The options are those of `solve`, without t."""
        return Twin(self._run, self._policy, model, mu, options)

    async def _run(self, steps: Operation[Result]) -> Result:
        outcome = None
        try:
            while True:
                outcome = await self._carry_out(steps.send(outcome))
        except StopIteration as end:
            return end.value

    async def _carry_out(self, step: Call | float) -> Any:
        if not isinstance(step, Call):
            return await asyncio.sleep(step)
        try:
            return await self._http.send(self._request(step))
        except httpx.RequestError as error:
            return error

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
