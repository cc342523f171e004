"""Starting the server, in one process or several."""

import gc
import os
import sys
import tempfile
from contextlib import nullcontext

import uvicorn
from starlette.types import ASGIApp

from dldmf_model import InvalidRequestError
from dldmf_model.runtime import choose_device

from .._logs import start_logging
from ._app import create_app
from ._settings import Settings, is_loopback

# uvicorn starts each worker afresh, so settings reach it through the environment.
_SETTINGS_VARIABLE = "DLDMF_INTERNAL_SETTINGS"
_KEEP_ALIVE_SECONDS = 65  # Longer than clients' and proxies', so that they close first.
# A quick request takes the interpreter's lock back several times from any thread that is busy.
_SWITCH_SECONDS = 2e-4


def serve(settings: Settings) -> None:
    if not (
        is_loopback(settings.host) or settings.api_key or settings.read_key or settings.no_auth
    ):
        raise InvalidRequestError(
            f"listening on {settings.host} lets other machines in. Set DLDMF_API_KEY, or pass "
            "--no-auth if something else guards the service"
        )
    choose_device(settings.device)  # Fail here, and not in every worker.
    start_logging()
    os.environ[_SETTINGS_VARIABLE] = settings.model_dump_json()
    with (
        tempfile.TemporaryDirectory(prefix="dldmf-metrics-")
        if settings.workers > 1
        else nullcontext() as shared
    ):
        if shared:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = shared
        uvicorn.run(
            f"{__name__}:{app_for_worker.__name__}",
            factory=True,
            host=settings.host,
            port=settings.port,
            workers=settings.workers,
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=int(settings.deadline) + 5,
            ws="none",
        )


def app_for_worker() -> ASGIApp:
    start_logging()
    app = create_app(Settings.model_validate_json(os.environ.pop(_SETTINGS_VARIABLE)))
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.freeze()  # Or every full collection would walk the imported modules, in mid-request.
    return app
