"""Choosing the basis and the system that suit a spec's domain."""

from ._arrays import Array
from ._basis import Basis, Line, Plane
from ._bounded_system import BoundedSystem
from ._interval import Interval
from ._quadrature import PanelGrid
from ._spec import Spec
from ._system import System


def make_basis(spec: Spec, modes: int) -> Basis:
    kind = Plane if len(spec.axes) == 2 else Line if spec.is_periodic else Interval
    return kind(spec.domain.intervals, modes)


def make_system(spec: Spec, basis: Basis, mu: Array, panels: PanelGrid | None = None) -> System:
    return (System if spec.is_periodic else BoundedSystem)(spec, basis, mu, panels)
