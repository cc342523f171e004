"""Answer "what is u(x, t) for these parameters?" in-process: `load("cdr").solve(...)`."""

from ._card import Card
from ._checkpoint import Checkpoint
from ._errors import (
    CheckpointError,
    ConflictError,
    DeviceError,
    DldmfError,
    InvalidRequestError,
    ModelNotFoundError,
    NonFiniteError,
    NotConvergedError,
    OutOfToleranceError,
    SpecError,
    TooLargeError,
    UnansweredError,
)
from ._model import Model, load
from ._solution import Solution
from ._spec import Spec
from ._store import Store
from .analysis import Calibration, Readings, Sensitivity, calibrate, read_readings, sensitivity

__all__ = [
    "Calibration",
    "Card",
    "Checkpoint",
    "CheckpointError",
    "ConflictError",
    "DeviceError",
    "DldmfError",
    "InvalidRequestError",
    "Model",
    "ModelNotFoundError",
    "NonFiniteError",
    "NotConvergedError",
    "OutOfToleranceError",
    "Readings",
    "Sensitivity",
    "Solution",
    "Spec",
    "SpecError",
    "Store",
    "TooLargeError",
    "UnansweredError",
    "calibrate",
    "load",
    "read_readings",
    "sensitivity",
]
