"""The finite-element solver, for bounded domains. It refines its mesh where the error is."""

from ._comparison import COMPARISON_MARGIN, Comparison, Request
from ._modes import find_modes, has_modes
from ._pass import copies_of
from ._probes import LEAST_FLUX_SPAN, probe_for
from ._radau import radau_rule
from ._readers import output_reader
from ._solution import LEAST_SPAN, ElementRun, State
from ._solver import ElementSolver
from ._start import project_start, rule_for_samples
from ._step_control import ON_A_STOP, SETTLING_STEP

__all__ = [
    "COMPARISON_MARGIN",
    "LEAST_FLUX_SPAN",
    "LEAST_SPAN",
    "ON_A_STOP",
    "SETTLING_STEP",
    "Comparison",
    "ElementRun",
    "ElementSolver",
    "Request",
    "State",
    "copies_of",
    "find_modes",
    "has_modes",
    "output_reader",
    "probe_for",
    "project_start",
    "radau_rule",
    "rule_for_samples",
]
