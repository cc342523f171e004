"""Finite elements on meshes of simplices, in any number of dimensions."""

from ._assembly import Assembly
from ._element_system import ElementSystem, Unknowns
from ._mesh import CellPoints, SimplexMesh
from ._operators import PointOperator, Solve
from ._reference import DEGREES
from ._terms import WeakTerms

__all__ = [
    "DEGREES",
    "Assembly",
    "CellPoints",
    "ElementSystem",
    "PointOperator",
    "SimplexMesh",
    "Solve",
    "Unknowns",
    "WeakTerms",
]
