"""What `dldmf serve` was told."""

import ipaddress
from pathlib import Path

from pydantic import BaseModel, Field

from dldmf_model.runtime import Device


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Settings(BaseModel):
    host: str
    port: int
    workers: int
    store: Path
    device: Device
    redis: str | None = Field(repr=False)
    api_key: list[str] = Field(repr=False)
    read_key: list[str] = Field(repr=False)
    no_auth: bool
    deadline: float
    max_waiting: int
    max_jobs: int
    access_log: bool
