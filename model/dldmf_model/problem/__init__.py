"""What is to be solved: formulas, equations, the domain, the spec, and the outputs asked for."""

from ._calculus import along_axis, by_name, differentiate, without
from ._domain import Domain
from ._driven import Drive, Snapshot, driven, signals_in, with_signals_named
from ._equation import Equation, Order, rate_name
from ._expression import (
    INVERSE_LAPLACIAN,
    PIECEWISE,
    Call,
    Expression,
    calls,
    evaluate,
    is_local,
    limited,
    minus,
    names,
    over,
    plus,
    show,
    substitute,
    times,
)
from ._output import (
    ANY_ERROR,
    ERROR_FLOOR,
    Errors,
    Floors,
    Goal,
    Output,
    Result,
    guaranteed_span,
    learned_outputs,
    no_ranges,
)
from ._parameters import MOST_CORNERS, Parameter, ParameterBox, Region
from ._points import EvaluationPoints
from ._poles import undefined_beyond_poles
from ._probe import interior_points, start_values
from ._profile import Profile, Sampled, profile_nodes
from ._reduction import Reduce, Reduction
from ._series import Series, SeriesKey, SignalFunction, signal_key
from ._settings import FrozenModel, NetworkSettings, Scales, TrainingSettings
from ._spec import Spec
from ._spec_file import MODEL_NAME, DomainTable, spec_error_at
from ._spec_reader import Signal
from ._start_formulas import StartFormulas
from ._tape import Tape
from ._weak_form import ELEMENT_SIZE, WeakForm, normal_name, weak_form
from ._well_posed import flux_obstacle, missing_conditions
from .data import OUTLINE, DataSpec, NodeCloud, Outline, read_run
from .detail import (
    Detail,
    DetailFinder,
    Scan,
    SpecDetail,
    SpecDetailFinder,
    TooIntricateError,
    nonlinear_parts,
    scan_lines,
)

__all__ = [
    "ANY_ERROR",
    "ELEMENT_SIZE",
    "ERROR_FLOOR",
    "INVERSE_LAPLACIAN",
    "MODEL_NAME",
    "MOST_CORNERS",
    "OUTLINE",
    "PIECEWISE",
    "Call",
    "DataSpec",
    "Detail",
    "DetailFinder",
    "Domain",
    "DomainTable",
    "Drive",
    "Equation",
    "Errors",
    "EvaluationPoints",
    "Expression",
    "Floors",
    "FrozenModel",
    "Goal",
    "NetworkSettings",
    "NodeCloud",
    "Order",
    "Outline",
    "Output",
    "Parameter",
    "ParameterBox",
    "Profile",
    "Reduce",
    "Reduction",
    "Region",
    "Result",
    "Sampled",
    "Scales",
    "Scan",
    "Series",
    "SeriesKey",
    "Signal",
    "SignalFunction",
    "Snapshot",
    "Spec",
    "SpecDetail",
    "SpecDetailFinder",
    "StartFormulas",
    "Tape",
    "TooIntricateError",
    "TrainingSettings",
    "WeakForm",
    "along_axis",
    "by_name",
    "calls",
    "differentiate",
    "driven",
    "evaluate",
    "flux_obstacle",
    "guaranteed_span",
    "interior_points",
    "is_local",
    "learned_outputs",
    "limited",
    "minus",
    "missing_conditions",
    "names",
    "no_ranges",
    "nonlinear_parts",
    "normal_name",
    "over",
    "plus",
    "profile_nodes",
    "rate_name",
    "read_run",
    "scan_lines",
    "show",
    "signal_key",
    "signals_in",
    "spec_error_at",
    "start_values",
    "substitute",
    "times",
    "undefined_beyond_poles",
    "weak_form",
    "with_signals_named",
    "without",
]
