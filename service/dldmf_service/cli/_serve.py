"""dldmf serve."""

from pathlib import Path
from typing import Any

import click

from ._options import device_option, option, store_option


@click.command()
@option("--host", default="127.0.0.1")
@option("--port", type=click.IntRange(0, 65535), default=8000)
@store_option
@device_option
@option("--workers", type=click.IntRange(min=1), default=1, help="Server processes.")
def serve(host: str, port: int, store: Path | None, device: Any, workers: int) -> None:
    """Answer requests over HTTP."""
    from dldmf_model import Store

    from .. import http

    settings = http.Settings(store=Store(store).root, device=device)
    http.serve(settings, host=host, port=port, workers=workers)
