"""The `System` seam: a spec's equations, discretised in space, for a batch of μ."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Self

from jaxtyping import Float, Inexact, Shaped
from numpy import ndarray

from ..problem import Spec
from ..support import Array


class System(ABC):
    """The equations in time R(u, u_t, t) = M u_t − L u − N(u, t) = 0, for unknowns u in a space.

    M is the mass, L the linear part and N the rest. Each kind keeps M and L in the form that its
    solver wants. The contract, which `tests/model/spaces/test_system.py` checks for every kind:

    - `residual` vanishes on a solution that the space holds, and on nothing else.
    - It is affine in the rate.
    - Each μ's row depends on that μ alone, so `take` changes no row.
    """

    spec: Spec
    mu: Float[Array, "mu parameter"]

    @abstractmethod
    def unknowns(self, values: Callable[[str, Mapping[str, Array]], Array]) -> Array:
        """The unknowns [mu, time, ...] of given fields.

        `values` gets a field's name and the coordinates of some points, and gives [mu, time,
        point].
        """

    @abstractmethod
    def residual(
        self,
        unknowns: Inexact[Array, "mu time *unknown"],
        rate: Inexact[Array, "mu time *unknown"],
        t: Float[Array, "mu time"],
    ) -> Inexact[Array, "mu time *unknown"]:
        """R, tested against each of the space's functions."""

    @abstractmethod
    def take(self, rows: Shaped[ndarray, " _rows"]) -> Self:
        """The same system for some of its μ, which are given by index or by a mask."""
