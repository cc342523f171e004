"""Projected dynamics: a surrogate whose latent ODE is the equation itself, on a reduced basis.

Every μ is solved twice, on the whole basis and on its first modes, and the distance between the two
gives the error. numba compiles the loops over time, so this is imported only when it is needed.
"""

from ._surrogate import ProjectedSurrogate

__all__ = ["ProjectedSurrogate"]
