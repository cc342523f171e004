"""How far the spectral solver refines on each kind of basis, and at what cost."""

from dataclasses import dataclass, replace

from ...problem import Spec
from ...spaces import Basis, FourierLine, FourierPlane, make_basis


@dataclass(frozen=True)
class Effort:
    """Work is counted in grid values × steps, of which one core does about 1e7 in a second."""

    modes: tuple[int, ...]
    tightening: float
    """Of the steps' accuracy, from each level to the next."""
    times_at_once: int
    work_for_a_call: float
    work_for_a_row: float


_EFFORT: dict[type[Basis], Effort] = {
    FourierLine: Effort(tuple(2**power for power in range(5, 15)), 2.0, 512, 8e7, 4e5),
    FourierPlane: Effort((12, 16, 24, 36, 54, 80, 120), 2.0, 128, 4e8, 1e8),
}


def effort_for(spec: Spec, most_modes: float) -> Effort:
    effort = _EFFORT[type(make_basis(spec, 0))]
    return replace(effort, modes=tuple(modes for modes in effort.modes if modes <= most_modes))
