"""dldmf serve and dldmf worker."""

from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import click

from ._options import device_option, option, store_option

_REDIS_SCHEMES = ("redis", "rediss", "redis+sentinel", "rediss+sentinel", "unix")
_SHORTEST_KEY = 8


def _check_redis(_: click.Context, __: click.Parameter, url: str | None) -> str | None:
    """The message never repeats the URL, which holds a password."""
    try:
        if url is None or ((parts := urlsplit(url)).scheme in _REDIS_SCHEMES and parts.port != 0):
            return url
    except ValueError:
        pass
    raise click.BadParameter("expected redis://:PASSWORD@HOST:PORT, with the password URL-encoded")


def _check_keys(_: click.Context, __: click.Parameter, keys: tuple[str, ...]) -> list[str]:
    if any(len(key.strip()) < _SHORTEST_KEY for key in keys):
        raise click.BadParameter(f"a key needs at least {_SHORTEST_KEY} characters")
    return [key.strip() for key in keys]


@click.command()
@option("--host", default="127.0.0.1", help="Any but a loopback address needs a key.")
@option("--port", type=click.IntRange(0, 65535), default=8000)
@store_option
@option(
    "--redis", callback=_check_redis, help="Leave jobs to `dldmf worker`s.  [default: run them]"
)
@device_option
@option("--workers", type=click.IntRange(min=1), default=1, help="Server processes.")
@option("--api-key", multiple=True, callback=_check_keys, help="A key that may do everything.")
@option("--read-key", multiple=True, callback=_check_keys, help="A key that may solve and read.")
@option("--no-auth", is_flag=True, help="Listen on any address without a key.")
@option(
    "--deadline", type=click.FloatRange(0.01, 86_400), default=60.0, help="Seconds for a solve."
)
@option("--max-waiting", type=click.IntRange(min=0), default=64, help="Slow solves that may queue.")
@option("--max-jobs", type=click.IntRange(min=0), default=100, help="Unfinished jobs.")
@option("--access-log", type=bool, default=True, help="Log every request, or only failures.")
def serve(store: Path | None, **given: Any) -> None:
    """Answer requests over HTTP."""
    from dldmf_model import Store

    from .. import http

    http.serve(http.Settings(store=Store(store).root, **given))


@click.command()
@store_option
@option("--redis", required=True, callback=_check_redis, help="The Redis that the service uses.")
@device_option
def worker(store: Path | None, redis: str, device: Any) -> None:
    """Run the service's jobs, one at a time. It must share the service's store."""
    import asyncio
    import signal

    from dldmf_model import Store
    from dldmf_model.runtime import choose_device

    from .._logs import start_logging
    from ..jobs import Jobs, Queue

    queue = Queue(Jobs(Store(store)), redis, choose_device(device), works=True)
    start_logging()

    async def work() -> None:
        async with queue.running() as task:
            stop = asyncio.Event()
            task.add_done_callback(lambda _: stop.set())
            for number in (signal.SIGINT, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(number, stop.set)
            await stop.wait()

    asyncio.run(work())
