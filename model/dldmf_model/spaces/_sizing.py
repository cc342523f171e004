"""How much of everything suits each kind of basis, so that no caller asks what kind it has."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Sizing:
    """Counts of modes and of points are along each axis."""

    fewest_modes: int
    most_modes: int
    """The range from which a network's modes are chosen."""
    survey_modes: int
    """The most that the solver uses in `dldmf check`."""
    truth_modes: Callable[[int, int], int]
    """The most that it uses to measure a network, from the network's and a wanted multiple."""
    probe_modes: int
    """Enough for a first look at an equation's sizes and rates."""
    projection_side: int
    """The points from which a network takes its initial condition. A kink aliases on fewer."""
    side_at_once: int
    """The points that one call of a network takes."""
    oversampling: int
    """Errors are measured on this many times the points of the basis's own grid."""
    adds_thin_places: bool
    """Whether they are also measured at every jump and peak of the formulas."""
    most_samples: int
    """The μ at which they are measured."""
    frames: int
    evaluation_side: int
    """The times and the points on which `dldmf evaluate` compares."""
    batch: tuple[int, int]
    """The μ in a training step: as a rule, and for a small basis with several parameters."""


LINE_SIZING = Sizing(
    fewest_modes=4,
    most_modes=256,
    survey_modes=1024,
    truth_modes=operator.mul,
    probe_modes=64,
    projection_side=4096,
    side_at_once=2048,
    oversampling=8,
    adds_thin_places=True,
    most_samples=2048,
    frames=100,
    evaluation_side=256,
    batch=(64, 128),
)
PLANE_SIZING = Sizing(
    fewest_modes=4,
    most_modes=32,
    survey_modes=128,
    truth_modes=operator.mul,
    probe_modes=16,
    projection_side=256,
    side_at_once=128,
    oversampling=2,
    adds_thin_places=False,
    most_samples=256,
    frames=21,
    evaluation_side=64,
    batch=(32, 128),
)
# The ends use up modes. Polynomials are sparse in the middle, so a front there needs more of them.
# Their products are dense, so the solver can afford fewer.
INTERVAL_SIZING = replace(
    LINE_SIZING,
    fewest_modes=12,
    most_modes=384,
    survey_modes=768,
    truth_modes=lambda modes, _: min(4 * modes, max(648, 3 * modes // 2)),
    projection_side=1024,
)
