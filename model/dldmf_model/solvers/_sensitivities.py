"""The solver's derivatives, as differences between copies of a problem that take the same steps.

Separate solves would choose their own steps and modes, and a difference would magnify that. Each
variable has two copies, one and two difference steps away. They give a second-order difference,
and its distance from the first-order one counts as error.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float64, Inexact
from numpy import ndarray

from ..problem import Output, Spec
from ..support import Array, MuBatch

_FIRST_STEP = 1e-5  # Of the variable's own size.
_LARGEST_STEP = 1e-2
_LEAST_SIZE = 1e-7  # Of a linear range, for a value so near 0 that it gives no scale.
_LARGEST_BEND = 1e-5  # The second difference over the first.
_STEP_FACTORS = (1e-3, 10.0)


@dataclass(frozen=True)
class Stencil:
    """For each μ, the difference step [mu, variable] along each parameter, or along t.

    A step along t is a share of t itself, and goes back, so that it never crosses a later jump.
    """

    spec: Spec
    mu: MuBatch
    variables: tuple[str, ...]
    steps: Float64[ndarray, "mu variable"]

    @classmethod
    def around(cls, spec: Spec, mu: MuBatch, variables: Sequence[str]) -> "Stencil":
        steps = np.full((len(mu), len(variables)), _FIRST_STEP)
        for index, name in enumerate(variables):
            if name != "t":
                low, high = spec.parameters[name].range
                size = abs(mu[:, list(spec.parameters).index(name)])
                width = low if spec.parameters[name].scale == "log" else high - low
                largest = np.inf if spec.parameters[name].scale == "log" else width + 1e-3 * size
                size = np.where(size > 0, size, 1e-2 * width)
                steps[:, index] *= size.clip(_LEAST_SIZE * width, largest)
        return cls(spec, mu, tuple(variables), steps)

    @property
    def copies(self) -> int:
        """For each μ, itself included."""
        return 1 + 2 * len(self.variables)

    def take(self, rows: Array, variables: Sequence[str | None] | None = None) -> "Stencil":
        kept = [i for i, v in enumerate(self.variables) if variables is None or v in variables]
        names = tuple(self.variables[i] for i in kept)
        return Stencil(self.spec, self.mu[rows], names, self.steps[rows][:, kept])

    def shift(self, name: str, t: Float64[ndarray, "mu time"]) -> Float64[ndarray, "mu time"]:
        """The signed step [mu, time], which points inward on a face of the valid range."""
        step = self.steps[:, self.variables.index(name), None]
        if name == "t":
            return np.where(t > 0, -step * t, step * _FIRST_STEP * self.spec.horizon)
        value = self.mu[:, list(self.spec.parameters).index(name), None]
        step = np.where(value + 2 * step <= self.spec.parameters[name].valid[1], step, -step)
        return (value + step) - value + 0 * t  # What float64 really adds.

    def spread(
        self, t: Float64[ndarray, "mu time"]
    ) -> tuple[Float64[ndarray, "copies parameter"], Float64[ndarray, "copies time"]]:
        """The copies' μ [mu × copy, parameter] and times [mu × copy, time], from t [mu, time]."""
        mu, times = (values[:, None].repeat(self.copies, axis=1) for values in (self.mu, t))
        for index, name in enumerate(self.variables):
            moves = self.shift(name, t)[:, None] * np.array([[1], [2]])
            pair = slice(1 + 2 * index, 3 + 2 * index)
            if name == "t":
                times[:, pair] += moves
            else:
                mu[:, pair, list(self.spec.parameters).index(name)] += moves[..., 0]
        return mu.reshape(-1, mu.shape[2]), times.reshape(-1, t.shape[1])

    def differences(
        self, name: str, values: Inexact[Array, "mu copy *shape"]
    ) -> tuple[Inexact[Array, " mu *shape"], Inexact[Array, " mu *shape"]]:
        """The first difference of values [mu, copy, ...], and half of the second."""
        place = 1 + 2 * self.variables.index(name)
        first = values[:, place] - values[:, 0]
        return first, (values[:, place + 1] - values[:, place] - first) / 2

    def adapt(
        self,
        name: str,
        first: Float64[ndarray, " mu"],
        second: Float64[ndarray, " mu"],
        noise: float,
        accuracy: float,
    ) -> None:
        """Choose the next steps from the differences' sizes [mu], as shares of the solution.

        They are the longest that keep the second difference within `accuracy` of the first, and
        so lose least to rounding. A second difference below `noise` may be rounding itself.
        """
        wanted = min(accuracy, _LARGEST_BEND) * first / np.maximum(second, noise)
        factor = np.nan_to_num(np.where(second > noise, wanted, np.inf).clip(*_STEP_FACTORS), nan=1)
        largest: Array = _LARGEST_STEP
        if name != "t":
            parameter = self.spec.parameters[name]
            size = abs(self.mu[:, list(self.spec.parameters).index(name)])
            width = parameter.range[0] if parameter.scale == "log" else np.ptp(parameter.range)
            largest *= np.minimum(np.maximum(size, width), np.ptp(parameter.valid))
        column = self.steps[:, self.variables.index(name)]
        column[:] = np.minimum(column * factor, largest)


def stencil_variables(spec: Spec, outputs: Sequence[Output]) -> list[str]:
    """The variables whose derivatives take copies of the problem: all but the axes."""
    return list(dict.fromkeys(o.along for o in outputs if o.along and o.along not in spec.axes))


def copies_for(spec: Spec, outputs: Sequence[Output]) -> int:
    """How many solutions each μ takes, itself included."""
    return 1 + 2 * len(stencil_variables(spec, outputs))
