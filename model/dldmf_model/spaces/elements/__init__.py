"""Finite elements on meshes of simplices, in any number of dimensions."""

from ._assembly import Assembly
from ._element_space import ElementSpace
from ._element_system import ElementSystem, Unknowns
from ._mesh import CellPoints, SimplexMesh
from ._operators import PointOperator, Solve
from ._reference import DEGREES
from ._terms import JacobianEntry, WeakTerms, name_on

__all__ = [
    "DEGREES",
    "Assembly",
    "CellPoints",
    "ElementSpace",
    "ElementSystem",
    "JacobianEntry",
    "PointOperator",
    "SimplexMesh",
    "Solve",
    "Unknowns",
    "WeakTerms",
    "name_on",
]
