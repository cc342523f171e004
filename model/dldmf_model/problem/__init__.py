"""What is to be solved: formulas, equations, the domain, the spec, and the outputs asked for."""

from ._calculus import along_axis, by_name, differentiate
from ._domain import Domain
from ._equation import Equation, Order
from ._expression import (
    INVERSE_LAPLACIAN,
    Call,
    Expression,
    evaluate,
    is_local,
    names,
    plus,
    show,
    substitute,
    times,
)
from ._output import Errors, Floors, Goal, Output, Reduce, Reduction, Result, guaranteed_span
from ._parameters import MOST_CORNERS, Parameter, ParameterBox, Region
from ._points import EvaluationPoints
from ._settings import FrozenModel, NetworkSettings, Scales, TrainingSettings
from ._spec import Spec
from ._spec_file import MODEL_NAME, DomainTable, spec_error_at
from ._start_formulas import StartFormulas
from .detail import Detail, DetailFinder, Scan, SpecDetail, SpecDetailFinder, TooIntricateError

__all__ = [
    "INVERSE_LAPLACIAN",
    "MODEL_NAME",
    "MOST_CORNERS",
    "Call",
    "Detail",
    "DetailFinder",
    "Domain",
    "DomainTable",
    "Equation",
    "Errors",
    "EvaluationPoints",
    "Expression",
    "Floors",
    "FrozenModel",
    "Goal",
    "NetworkSettings",
    "Order",
    "Output",
    "Parameter",
    "ParameterBox",
    "Reduce",
    "Reduction",
    "Region",
    "Result",
    "Scales",
    "Scan",
    "Spec",
    "SpecDetail",
    "SpecDetailFinder",
    "StartFormulas",
    "TooIntricateError",
    "TrainingSettings",
    "along_axis",
    "by_name",
    "differentiate",
    "evaluate",
    "guaranteed_span",
    "is_local",
    "names",
    "plus",
    "show",
    "spec_error_at",
    "substitute",
    "times",
]
