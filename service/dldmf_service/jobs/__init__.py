"""Background jobs. The store holds the truth about each one; Redis only says who runs it."""

from ._queue import Queue
from ._records import JobNotFoundError, Jobs, QueueFullError
from ._result import result_of
from ._submit import submit

__all__ = ["JobNotFoundError", "Jobs", "Queue", "QueueFullError", "result_of", "submit"]
