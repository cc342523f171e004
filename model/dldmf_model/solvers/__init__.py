"""Numerical solvers, and the `solve` signature that they share with the surrogate."""

from ._absent import AbsentSolver
from ._choice import make_solver
from ._remote import SolverJob, SolverRecipe, run_job, solver_from
from ._sensitivities import Stencil, copies_for, stencil_variables
from ._solver import Answers, NumericalSolver, Solved, Task, joined_rows
from .elements import (
    COMPARISON_MARGIN,
    LEAST_FLUX_SPAN,
    LEAST_SPAN,
    ON_A_STOP,
    SETTLING_STEP,
    Comparison,
    ElementRun,
    Request,
    State,
    copies_of,
    find_modes,
    has_modes,
    output_reader,
    probe_for,
    project_start,
    radau_rule,
    rule_for_samples,
)
from .spectral import is_too_coarse, transport_speeds

__all__ = [
    "COMPARISON_MARGIN",
    "LEAST_FLUX_SPAN",
    "LEAST_SPAN",
    "ON_A_STOP",
    "SETTLING_STEP",
    "AbsentSolver",
    "Answers",
    "Comparison",
    "ElementRun",
    "NumericalSolver",
    "Request",
    "Solved",
    "SolverJob",
    "SolverRecipe",
    "State",
    "Stencil",
    "Task",
    "copies_for",
    "copies_of",
    "find_modes",
    "has_modes",
    "is_too_coarse",
    "joined_rows",
    "make_solver",
    "output_reader",
    "probe_for",
    "project_start",
    "radau_rule",
    "rule_for_samples",
    "run_job",
    "solver_from",
    "stencil_variables",
    "transport_speeds",
]
