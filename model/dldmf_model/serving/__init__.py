"""From a request to its answer: checking, the error estimate, the fallback and `Model`."""

from ._axes import MAX_AXIS, MAX_VALUES
from ._error_model import FACE_ROUNDING, LARGEST_ESTIMATE, log_error
from ._model import Model, NumericalModel, is_spec_path, load
from ._mu import MAX_BATCH
from ._nodal_query import checker_for
from ._options import DEFAULT_TOLERANCE
from ._query import Query
from ._routing import Plan
from ._signals import MAX_SAMPLES
from ._solution import Solution
from ._target import sides_of, target_region
from ._twin import Twin

__all__ = [
    "DEFAULT_TOLERANCE",
    "FACE_ROUNDING",
    "LARGEST_ESTIMATE",
    "MAX_AXIS",
    "MAX_BATCH",
    "MAX_SAMPLES",
    "MAX_VALUES",
    "Model",
    "NumericalModel",
    "Plan",
    "Query",
    "Solution",
    "Twin",
    "checker_for",
    "is_spec_path",
    "load",
    "log_error",
    "sides_of",
    "target_region",
]
