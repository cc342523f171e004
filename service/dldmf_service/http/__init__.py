"""The HTTP routes. Each only adapts a function that also works in-process."""

from ._app import create_app
from ._server import Settings, serve

__all__ = ["Settings", "create_app", "serve"]
