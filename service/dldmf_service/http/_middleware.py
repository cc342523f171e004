"""What happens to every request: an id, the access check, a deadline, a log line and a metric."""

import os
import re
import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .._logs import emit
from ._access import Access
from ._metrics import Metrics
from ._pools import CONTEXT, RequestContext, WorkerPools
from ._problems import HttpError, problem
from ._settings import Settings

_REQUEST_ID = re.compile(rb"[\w.:-]{1,128}")


class RequestMiddleware:
    def __init__(
        self, app: ASGIApp, settings: Settings, pools: WorkerPools, metrics: Metrics
    ) -> None:
        self._app, self._pools, self._metrics = app, pools, metrics
        self._access, self._logs_all = Access(settings), settings.access_log

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, headers, status = time.perf_counter(), dict(scope["headers"]), 500
        request_id = headers.get(b"x-request-id", b"")
        if not _REQUEST_ID.fullmatch(request_id):
            request_id = os.urandom(8).hex().encode()

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id)]
            await send(message)

        scope[CONTEXT] = context = RequestContext(self._pools, receive)
        try:
            self._access.check(scope, headers)
            await self._app(scope, receive, send_with_id)
        except HttpError as error:
            await problem(scope, error.status, error.code, str(error))(scope, receive, send_with_id)
        finally:
            context.release()
            seconds = time.perf_counter() - started
            # The route's pattern, never the path: that could hold a secret, or anything at all.
            route = getattr(scope.get("route"), "path", "other")
            self._metrics.latency(route, status).observe(seconds)
            if self._logs_all or status >= 400:
                emit(
                    "info" if status < 500 else "error",
                    request_id=request_id.decode(),
                    method=scope["method"],
                    route=route,
                    status=status,
                    ms=round(seconds * 1e3, 3),
                )
