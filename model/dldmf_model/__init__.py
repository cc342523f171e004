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
from ._model import Model, Solution, load
from ._spec import Spec
from ._store import Store

__all__ = [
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
    "Solution",
    "Spec",
    "SpecError",
    "Store",
    "TooLargeError",
    "UnansweredError",
    "load",
]
