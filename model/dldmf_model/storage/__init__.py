"""Checkpoints, their cards, and the store that holds them."""

from ._basis_file import read_basis, write_basis
from ._card import Card, DataRecord, Description, FineTuneRecord, Misses, TrainingRecord, Validation
from ._checkpoint import (
    BASIS,
    ERROR_MODEL,
    GRAPH,
    PROJECTION,
    RUNS,
    STEP_GRAPH,
    WEIGHTS,
    Checkpoint,
    data_file,
)
from ._error_file import modelled_outputs, read_error_model
from ._projection_file import write_projection
from ._store import LOCK_SECONDS, Entry, Store

__all__ = [
    "BASIS",
    "ERROR_MODEL",
    "GRAPH",
    "LOCK_SECONDS",
    "PROJECTION",
    "RUNS",
    "STEP_GRAPH",
    "WEIGHTS",
    "Card",
    "Checkpoint",
    "DataRecord",
    "Description",
    "Entry",
    "FineTuneRecord",
    "Misses",
    "Store",
    "TrainingRecord",
    "Validation",
    "data_file",
    "modelled_outputs",
    "read_basis",
    "read_error_model",
    "write_basis",
    "write_projection",
]
