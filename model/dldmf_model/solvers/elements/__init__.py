"""The finite-element solver, for bounded domains. It refines its mesh where the error is."""

from ._solver import ElementSolver

__all__ = ["ElementSolver"]
