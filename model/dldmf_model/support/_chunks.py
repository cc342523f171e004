"""Cutting long work into chunks, to bound its memory."""

from collections.abc import Iterator


def chunks(count: int, size: int) -> Iterator[slice]:
    """Slices that cover `range(count)`, each `size` long but for the last, and at least 1."""
    size = max(1, size)
    return (slice(start, start + size) for start in range(0, count, size))
