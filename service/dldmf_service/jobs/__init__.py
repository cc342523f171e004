"""Background jobs. The store holds the truth about each one; Redis only says who runs it."""

from ._queue import Queue
from ._records import JobNotFoundError, Jobs, QueueFullError, result_of
from ._submit import submit_finetune

__all__ = ["JobNotFoundError", "Jobs", "Queue", "QueueFullError", "result_of", "submit_finetune"]
