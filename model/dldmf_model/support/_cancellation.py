"""Stopping long work that is no longer wanted."""

from collections.abc import Callable
from typing import TypeAlias

CancelCheck: TypeAlias = Callable[[], None]
"""Is called now and then during long work, and raises to stop it."""


def never_cancelled() -> None:
    """The `CancelCheck` of work that always runs to its end."""
