"""Checkpoints, their cards, and the store that holds them."""

from ._card import Card, Description, FineTuneRecord, TrainingRecord, Validation
from ._checkpoint import ERROR_MODEL, GRAPH, STEP_GRAPH, WEIGHTS, Checkpoint, data_file
from ._error_file import modelled_outputs, read_error_model
from ._store import LOCK_SECONDS, Entry, Store

__all__ = [
    "ERROR_MODEL",
    "GRAPH",
    "LOCK_SECONDS",
    "STEP_GRAPH",
    "WEIGHTS",
    "Card",
    "Checkpoint",
    "Description",
    "Entry",
    "FineTuneRecord",
    "Store",
    "TrainingRecord",
    "Validation",
    "data_file",
    "modelled_outputs",
    "read_error_model",
]
