"""The parts that the training and service packages build on. Not promised to other programs."""

from ._arrays import Array, Doubles, Singles
from ._backend import OnnxBackend
from ._basis import FourierBasis
from ._blocks import Blocks, spans
from ._card import Description, Region, TrainingRecord, Validation
from ._device import Device, choose_device
from ._errors import first_problem, listing, quote, unknown
from ._files import write_durably
from ._model import Plan
from ._query import DEFAULT_TOLERANCE, MAX_AXIS, MAX_BATCH, MAX_VALUES, Query, QueryChecker
from ._settings import NetworkSettings, Scales, Table, TrainingSettings
from ._solver import ERROR_FLOOR, Solver
from ._store import Entry
from ._surrogate import Surrogate
from ._system import System, initial_spectrum

__all__ = [
    "DEFAULT_TOLERANCE",
    "ERROR_FLOOR",
    "MAX_AXIS",
    "MAX_BATCH",
    "MAX_VALUES",
    "Array",
    "Blocks",
    "Description",
    "Device",
    "Doubles",
    "Entry",
    "FourierBasis",
    "NetworkSettings",
    "OnnxBackend",
    "Plan",
    "Query",
    "QueryChecker",
    "Region",
    "Scales",
    "Singles",
    "Solver",
    "Surrogate",
    "System",
    "Table",
    "TrainingRecord",
    "TrainingSettings",
    "Validation",
    "choose_device",
    "first_problem",
    "initial_spectrum",
    "listing",
    "quote",
    "spans",
    "unknown",
    "write_durably",
]
