"""What training finds for projected dynamics."""

from dataclasses import dataclass, replace

from jaxtyping import Float64
from numpy import ndarray

from ..support import Coordinates

LEAST_MARGIN = 2.0
"""An error counts as at least this many times the distance from the checking solution."""

YOUNGEST = 3e-4
"""Of the horizon. Training reads no run sooner after a jump."""
FLUX_SHARE = 0.25
"""A flux's span is at least this share of the one that is typical for its field's span so far."""


@dataclass(frozen=True, eq=False)
class Projection:
    """A reduced basis in finite elements. Its first `check_modes` give the checking solution."""

    edges: Coordinates
    degree: int
    functions: tuple[Float64[ndarray, "mode _size"], ...]
    """For each unknown of the weak form. All but the first two vanish on the boundary."""
    check_modes: int
    spans: Float64[ndarray, " output"]
    """The typical span of each of the `learned_outputs`."""
    least_errors: Float64[ndarray, " output"]
    """For each, the share of its span that is added for what both solutions miss alike."""
    margin: float = LEAST_MARGIN

    @property
    def modes(self) -> int:
        return len(self.functions[0])

    def truncated(self, modes: int, check_modes: int) -> "Projection":
        functions = tuple(own[:modes] for own in self.functions)
        return replace(self, functions=functions, check_modes=check_modes)
