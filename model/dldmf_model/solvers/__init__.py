"""Numerical solvers, and the `solve` signature that they share with the surrogate."""

from ._choice import make_solver
from ._solver import NumericalSolver, Solved, Solver, Task
from .spectral import is_too_coarse, transport_speeds

__all__ = [
    "NumericalSolver",
    "Solved",
    "Solver",
    "Task",
    "is_too_coarse",
    "make_solver",
    "transport_speeds",
]
