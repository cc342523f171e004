"""Starting the server, in one process or several."""

import logging
import os
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel

from dldmf_model import Store
from dldmf_model.core import Device, choose_device

from .._catalog import Catalog
from ._app import create_app

# uvicorn starts each worker afresh, so settings reach it through the environment.
_SETTINGS_VARIABLE = "DLDMF_INTERNAL_SETTINGS"
_KEEP_ALIVE_SECONDS = 65  # Longer than clients' and proxies', so that they close first.

_log = logging.getLogger("uvicorn.error")


class Settings(BaseModel):
    store: Path
    device: Device


def serve(settings: Settings, *, host: str, port: int, workers: int) -> None:
    choose_device(settings.device)  # Fail here, and not in every worker.
    os.environ[_SETTINGS_VARIABLE] = settings.model_dump_json()
    uvicorn.run(
        f"{__name__}:{app_for_worker.__name__}",
        factory=True,
        host=host,
        port=port,
        workers=workers,
        access_log=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        ws="none",
    )


def app_for_worker() -> FastAPI:
    settings = Settings.model_validate_json(os.environ[_SETTINGS_VARIABLE])
    catalog = Catalog(Store(settings.store), settings.device)
    for entry in catalog.store.entries():
        if entry.error:
            _log.warning("%s", entry.error)
        elif entry.is_default:
            catalog.load(entry.reference)
            _log.info("Serving %s on %s", entry.reference, catalog.device)
    return create_app(catalog)
