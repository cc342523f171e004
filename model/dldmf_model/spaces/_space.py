"""The `Space` seam: the functions that a field may be, as vectors of real coefficients."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from jaxtyping import Float, Float64
from numpy import ndarray

from ..problem import Domain


class Space(ABC):
    """A linear space of functions on a `domain`, with a quadrature rule that suits them.

    The contract, which `tests/model/spaces/test_space.py` checks for every kind:

    - `project` gives the nearest function in the mean square, so it keeps the space's own.
    - `at` evaluates a function anywhere in the domain.
    - `mean` and `norm` are exact for the space's functions.
    - `refined` holds all that this space does, and brings any smooth function nearer.
    """

    domain: Domain

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of coefficients."""

    @abstractmethod
    def quadrature_points(self) -> dict[str, Float64[ndarray, " point"]]:
        """Each coordinate, by name, at the points where `project` wants a function's values."""

    @abstractmethod
    def project(self, values: Float[ndarray, "*batch point"]) -> Float[ndarray, "*batch size"]:
        """The coefficients of the L² projection of a function, from its values."""

    @abstractmethod
    def at(
        self,
        coefficients: Float[ndarray, "mu block time size"],
        axes: Sequence[Float64[ndarray, "block _points"]],
    ) -> Float[ndarray, "mu block time *point"]:
        """The values on each block's grid, which is the product of its `axes`."""

    @abstractmethod
    def mean(self, coefficients: Float[ndarray, "*batch size"]) -> Float[ndarray, "*batch"]:
        """∫ u dV / ∫ dV over the domain."""

    @abstractmethod
    def norm(self, coefficients: Float[ndarray, "*batch size"]) -> Float[ndarray, "*batch"]:
        """The root of the mean of u² over the domain."""

    @abstractmethod
    def refined(self) -> "Space":
        """A space with about twice the resolution along each axis."""
