"""Numerical solvers, and the `solve` signature that they share with the surrogate."""

from ._absent import AbsentSolver
from ._choice import make_solver
from ._remote import SolverJob, SolverRecipe, run_job, solver_from
from ._solver import NumericalSolver, Solved, Task
from .spectral import is_too_coarse, transport_speeds

__all__ = [
    "AbsentSolver",
    "NumericalSolver",
    "Solved",
    "SolverJob",
    "SolverRecipe",
    "Task",
    "is_too_coarse",
    "make_solver",
    "run_job",
    "solver_from",
    "transport_speeds",
]
