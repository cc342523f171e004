"""Logs as one JSON object a line, on standard error."""

import logging
import sys
from datetime import UTC, datetime

import orjson


def emit(level: str, **entries: object) -> None:
    """The request log calls this directly: `logging` would add a tenth to a small solve."""
    line = {"time": datetime.now(UTC), "level": level, **entries}
    sys.stderr.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE).decode())


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        message = self.format(record).encode(errors="replace").decode()
        emit(record.levelname.lower(), logger=record.name, message=message)


def start_logging() -> None:
    logging.basicConfig(level=logging.INFO, format="%(message)s", handlers=[_Handler()])
    # It repeats a traceback every second while Redis is down, which the queue reports once.
    logging.getLogger("docket").setLevel(logging.ERROR)
