"""The HTTP routes. Each only adapts a function that also works in-process."""

from ._server import serve
from ._settings import Settings

__all__ = ["Settings", "serve"]
