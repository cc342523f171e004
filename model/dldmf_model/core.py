"""The parts that the training and service packages build on. Not promised to other programs."""

from ._arrays import Array, Doubles, Singles
from ._axes import MAX_AXIS, MAX_VALUES
from ._backend import OnnxBackend
from ._basis import Basis
from ._blocks import Blocks, spans
from ._card import Description, FineTuneRecord, Region, TrainingRecord, Validation
from ._characteristics import transport_speeds
from ._checkpoint import ERROR_MODEL, WEIGHTS, data_file
from ._detail import ProblemDetail
from ._device import Device, choose_device
from ._discretise import make_basis, make_system
from ._error_file import modelled_outputs
from ._error_model import LARGEST_ESTIMATE, log_error
from ._errors import first_problem, listing, quote, unknown
from ._expression import evaluate, show
from ._files import write_durably
from ._judging import sure_span
from ._numbers import as_list
from ._output import ERROR_FLOOR, Goal, Output, Result
from ._query import DEFAULT_TOLERANCE, MAX_BATCH, Query, QueryChecker
from ._routing import Plan
from ._settings import NetworkSettings, Scales, Table, TrainingSettings
from ._solver import Solver
from ._spec_file import mistake
from ._store import LOCK_SECONDS, Entry
from ._surrogate import Surrogate
from ._system import System, initial_spectrum
from ._target import target_region
from ._threads import usable_cores

__all__ = [
    "DEFAULT_TOLERANCE",
    "ERROR_FLOOR",
    "ERROR_MODEL",
    "LARGEST_ESTIMATE",
    "LOCK_SECONDS",
    "MAX_AXIS",
    "MAX_BATCH",
    "MAX_VALUES",
    "WEIGHTS",
    "Array",
    "Basis",
    "Blocks",
    "Description",
    "Device",
    "Doubles",
    "Entry",
    "FineTuneRecord",
    "Goal",
    "NetworkSettings",
    "OnnxBackend",
    "Output",
    "Plan",
    "ProblemDetail",
    "Query",
    "QueryChecker",
    "Region",
    "Result",
    "Scales",
    "Singles",
    "Solver",
    "Surrogate",
    "System",
    "Table",
    "TrainingRecord",
    "TrainingSettings",
    "Validation",
    "as_list",
    "choose_device",
    "data_file",
    "evaluate",
    "first_problem",
    "initial_spectrum",
    "listing",
    "log_error",
    "make_basis",
    "make_system",
    "mistake",
    "modelled_outputs",
    "quote",
    "show",
    "spans",
    "sure_span",
    "target_region",
    "transport_speeds",
    "unknown",
    "usable_cores",
    "write_durably",
]
