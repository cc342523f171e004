"""Spectral bases: the spaces that networks are built on.

A *spectrum* holds modes on its last axis, and a field's values on the basis's *grid* lie flat on
the last axis too. Networks work on real *coefficients*, whose basis functions are products of one
*feature* of each coordinate. Methods take numpy arrays or torch tensors, and `like` gives the
library, the precision and the device of a result.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, TypeAlias

import numpy as np
from array_api_compat import array_namespace, device
from jaxtyping import Float, Float64, Inexact, Int
from numpy import ndarray

from ..problem import Domain, EvaluationPoints, Order
from ..support import Array, Coordinates, Doubles, finite_difference
from ._sizing import Sizing
from ._space import Space

Interpolant: TypeAlias = Callable[[Sequence[Doubles]], Doubles]
"""From axes [block, point] to the values [block, *point]."""

_FEATURES_AT_ONCE = 2**21
_CHEAP_SIZE = 128


@dataclass(frozen=True)
class Basis(Space):
    """The products of `modes` functions along each axis of a box."""

    domain: Domain
    modes: int

    sizing: ClassVar[Sizing]
    suits_float32: ClassVar[bool]
    """False where derivatives are so ill-conditioned that a residual needs float64."""
    can_translate: ClassVar[bool] = False

    @property
    def intervals(self) -> tuple[tuple[float, float], ...]:
        return self.domain.intervals

    @property
    def lengths(self) -> tuple[float, ...]:
        return self.domain.lengths

    @property
    def size(self) -> int:
        return self.feature_count ** len(self.intervals)

    @property
    def grid_size(self) -> int:
        return self.side ** len(self.intervals)

    @property
    def is_cheap(self) -> bool:
        """Whether it is so small that its size hardly adds to a network's cost."""
        return self.size <= _CHEAP_SIZE

    def batch_for(self, parameter_count: int) -> int:
        """The μ in a training step: more for more parameters, unless each is costly."""
        return self.sizing.batch[parameter_count > 1 and self.is_cheap]

    def grid(self, like: Array, side: int | None = None) -> dict[str, Float[Array, " point"]]:
        """Each coordinate at every point of the grid, or of one with `side` points on an axis."""
        xp = array_namespace(like)
        mesh = xp.meshgrid(*self.axes(like, side), indexing="ij")
        return {name: xp.reshape(x, (-1,)) for name, x in zip(self.domain.axes, mesh, strict=True)}

    def quadrature_points(self) -> dict[str, Float64[ndarray, " point"]]:
        return self.grid(np.zeros(1))

    def project(self, values: Float[ndarray, "*batch point"]) -> Float[ndarray, "*batch size"]:
        return self.to_coefficients(self.from_grid(values))

    def at(
        self,
        coefficients: Float[ndarray, "mu block time size"],
        axes: Sequence[Float64[ndarray, "block _points"]],
    ) -> Float[ndarray, "mu block time *point"]:
        where = EvaluationPoints(np.zeros(coefficients.shape[1:3]), axes)
        values = np.empty((len(coefficients), *where.shape))
        for place, tile in where.tiles(where.t.size, _FEATURES_AT_ONCE // self.feature_count):
            features = [self.features(i, x, np.float64) for i, x in enumerate(tile.space)]
            values[:, *place] = self.evaluate(coefficients[:, *place[:2]], features)
        return values

    def mean(self, coefficients: Float[ndarray, "*batch size"]) -> Float[ndarray, "*batch"]:
        return coefficients[..., 0]  # The first function is 1, and the others are orthogonal to it.

    def norm(self, coefficients: Float[ndarray, "*batch size"]) -> Float[ndarray, "*batch"]:
        return self.rms(self.from_coefficients(coefficients))

    def refined(self) -> "Basis":
        return replace(self, modes=2 * self.modes)

    def feature_slopes(
        self, axis: int, x: Float64[ndarray, "*batch point"]
    ) -> Float64[ndarray, "*batch feature point"]:
        """The derivatives of `features` along their axis."""
        x = self.domain.fold(axis, x)  # Far from the domain the step would be lost in rounding.
        step = ((x + 1e-8 * self.lengths[axis]) - x)[..., None, :]
        return finite_difference(lambda by: self.features(axis, x + by[..., 0, :], float), step)

    def translate(self, coefficients: Array, turns: Array) -> Array:
        """The coefficients after a move by `turns` of the period, if it `can_translate`."""
        raise NotImplementedError

    @property
    @abstractmethod
    def feature_count(self) -> int:
        """The number of functions along one axis."""

    @property
    @abstractmethod
    def side(self) -> int:
        """The grid's points along an axis: enough for a product of two fields not to alias."""

    @abstractmethod
    def axes(self, like: Array, side: int | None = None) -> list[Float[Array, " side"]]:
        """The grid's coordinates along each axis."""

    @abstractmethod
    def quadrature(self) -> Float64[ndarray, " side"]:
        """The weights along an axis of the grid, which sum to 1."""

    @abstractmethod
    def search_axes(self, oversampling: int) -> list[Coordinates]:
        """So many times the grid's points, evenly spaced in the basis's angle, ends included."""

    @abstractmethod
    def search_values(
        self, spectrum: Inexact[ndarray, "*batch mode"], oversampling: int = 1
    ) -> Float[ndarray, "*batch point"]:
        """The values on `search_axes`."""

    @abstractmethod
    def neighbours(self, index: Int[ndarray, "*shape"], count: int) -> Int[ndarray, "*shape"]:
        """Indices on a search axis of `count` points, for indices that may lie past its ends."""

    @abstractmethod
    def panel_edges(self) -> list[Coordinates]:
        """The edges of panels on which 16 Gauss points integrate a product of basis functions."""

    @abstractmethod
    def spacing(self, axis: int, x: Array) -> Array:
        """The width of the thinnest thing that the basis can hold at x: half its shortest wave."""

    @abstractmethod
    def falloff(self) -> Float64[ndarray, " size"]:
        """Each coefficient's typical size, which falls with the mode number."""

    @abstractmethod
    def low_features(self, count: int) -> list[int]:
        """The indices of the smoothest features that are not constant."""

    @abstractmethod
    def features(
        self, axis: int, x: Float[Array, "*batch point"], dtype: object
    ) -> Float[Array, "*batch feature point"]:
        """The functions along one axis."""

    @abstractmethod
    def evaluate(
        self,
        coefficients: Float[Array, "mu block time size"],
        features: Sequence[Float[Array, "block feature _points"]],
    ) -> Float[Array, "mu block time *point"]:
        """As `at`, from each axis's `features`."""

    @abstractmethod
    def indices(self, like: Array) -> list[Float[Array, " mode"]]:
        """Each mode's whole number of waves along each axis."""

    @abstractmethod
    def derivative(self, order: Order, like: Array) -> Array:
        """The operator that `apply` takes, for a derivative of this order along each axis."""

    @abstractmethod
    def apply(
        self, factor: Array, spectrum: Inexact[Array, "*batch mode"]
    ) -> Inexact[Array, "*batch mode"]:
        """Apply what `derivative` gave."""

    @abstractmethod
    def rms(self, spectrum: Inexact[Array, "*batch mode"]) -> Float[Array, "*batch"]:
        """As `norm`, from a spectrum."""

    @abstractmethod
    def without_transport(
        self, spectrum: Inexact[ndarray, "*batch mode"]
    ) -> Float[ndarray, "*batch mode"]:
        """What is left of a spectrum when a move of the whole field does not count as a change."""

    @abstractmethod
    def to_grid(self, spectrum: Inexact[Array, "*batch mode"]) -> Float[Array, "*batch point"]: ...

    @abstractmethod
    def from_grid(self, values: Float[Array, "*batch point"]) -> Inexact[Array, "*batch mode"]:
        """The spectrum of values on this basis's grid, or on a finer one."""

    @abstractmethod
    def to_coefficients(
        self, spectrum: Inexact[Array, "*batch mode"]
    ) -> Float[Array, "*batch size"]: ...

    @abstractmethod
    def from_coefficients(
        self, coefficients: Float[Array, "*batch size"]
    ) -> Inexact[Array, "*batch mode"]: ...

    @abstractmethod
    def resize(
        self, spectrum: Inexact[Array, "*batch other"], modes: tuple[int, ...]
    ) -> Inexact[Array, "*batch mode"]:
        """A spectrum with so many `modes` along each axis, cut or padded to fit this basis."""

    @abstractmethod
    def project_samples(self, samples: Float64[ndarray, "*side"]) -> Inexact[ndarray, " mode"]:
        """The spectrum of the function through samples on the domain's `even_axes`."""

    @abstractmethod
    def interpolate_samples(self, samples: Float64[ndarray, "*side"], order: Order) -> Interpolant:
        """That function itself, or a derivative: waves if it is periodic, and else a spline."""


def fit_last_axis(values: Array, size: int) -> Array:
    """Cut the last axis to `size`, or pad it with zeros."""
    xp = array_namespace(values)
    shape = (*values.shape[:-1], max(0, size - values.shape[-1]))
    padding = xp.zeros(shape, dtype=values.dtype, device=device(values))
    return xp.concat([values[..., :size], padding], axis=-1)
