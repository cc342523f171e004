"""Answer "what is u(x, t) for these parameters?" in-process: `load("cdr").solve(...)`."""

from .analysis import (
    Calibration,
    Readings,
    Sensitivity,
    calibrate,
    read_readings,
    read_signals,
    sensitivity,
)
from .problem import Spec
from .serving import Model, NumericalModel, Solution, Twin, load
from .storage import Card, Checkpoint, Store
from .support import (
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
    "NumericalModel",
    "OutOfToleranceError",
    "Readings",
    "Sensitivity",
    "Solution",
    "Spec",
    "SpecError",
    "Store",
    "TooLargeError",
    "Twin",
    "UnansweredError",
    "calibrate",
    "load",
    "read_readings",
    "read_signals",
    "sensitivity",
]
