"""Kriging (Gaussian process regression) from points of the unit cube to vectors.

The vectors are split into principal components. Each has a rational quadratic kernel with length
scales of its own, on axes that are warped to suit them all. Those are fitted by maximum likelihood.
Leave-one-out predictions are in closed form (Rasmussen and Williams, 2006, section 5.4.2).
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from jaxtyping import Float64, Int
from numpy import ndarray
from torch import Tensor

from dldmf_model.support import Rows, chunks

_OWN_KERNELS, _MOST_KERNELS = 8, 14  # Later components share theirs, in groups that grow.
_STEPS, _LEARNING_RATE = 240, 0.12
_MOST_POINTS_TO_FIT = 128
_LEAST_NUGGET = 1e-12
_LEAST_COMPONENT = 1e-7  # Of the first: the rounding of float32.
_LENGTH_SPREAD = 0.5  # Of a log length scale around the common one, in the prior.


class _Kernels(torch.nn.Module):
    def __init__(self, count: int, axes: int) -> None:
        super().__init__()

        def filled(value: float, *shape: int) -> torch.nn.Parameter:
            return torch.nn.Parameter(torch.full(shape, value, dtype=torch.float64))

        self.bend, self.log_length = filled(0.01, axes), filled(0.0, axes)
        self.own_log_length = filled(0.0, count, 1, axes)
        self.log_power, self.log_nugget = filled(1.0, count, 1, 1), filled(-5.0, count, 1, 1)

    def forward(self, a: Tensor, b: Tensor) -> Float64[Tensor, "kernel a b"]:
        a, b = self._scaled(a), self._scaled(b)
        squares = (a**2).sum(2)[:, :, None] - 2 * a @ b.mT + (b**2).sum(2)[:, None]
        power = self.log_power.exp()
        return (-power * (squares.clamp(min=0) / (2 * power)).log1p()).exp()

    def _scaled(self, unit: Tensor) -> Tensor:
        """The warp is a shifted logarithm, or its mirror image."""
        warped = (unit * self.bend.expm1()).clamp(min=-0.999).log1p() / self.bend
        return (warped - 0.5) * (-self.log_length - self.own_log_length).exp()

    @property
    def nugget(self) -> Tensor:
        # The factor lets it cross many decades in few steps.
        return _LEAST_NUGGET + (2 * self.log_nugget).exp()

    def factor(self, unit: Tensor) -> Float64[Tensor, "kernel point point"]:
        matrix, ridge = self(unit, unit), self.nugget * torch.eye(len(unit))
        # Among many close points, rounding can outweigh the nugget.
        for gain in (1, 1e2, 1e4):
            factor, failures = torch.linalg.cholesky_ex(matrix + gain * ridge)
            if not failures.any():
                return factor
        return torch.linalg.cholesky(matrix + 1e6 * ridge)

    def cost(self, unit: Tensor, scores: Tensor, group: Tensor) -> Tensor:
        """The negative log posterior, with each component's variance at its best."""
        factor = self.factor(unit)
        whitened = torch.linalg.solve_triangular(factor, scores, upper=False)
        fit = whitened[group, :, torch.arange(len(group))].square().sum(dim=1).log() * len(unit) / 2
        volume = factor.diagonal(dim1=1, dim2=2).log().sum(dim=1)[group]
        prior = (self.own_log_length / _LENGTH_SPREAD).square().sum() + self.bend.square().sum() / 4
        prior = prior + (self.log_power - 1).square().sum() / 4
        # The many small components must not outvote the few that matter.
        return ((fit + volume) / group.bincount()[group]).sum() + prior / 2


@dataclass(frozen=True)
class Kriging:
    _kernels: _Kernels
    _unit: Float64[Tensor, "point axis"]
    _scores: Float64[Tensor, "point component"]
    _group: Int[Tensor, " component"]
    _components: Float64[ndarray, "component value"]
    _mean: Float64[ndarray, " value"]

    @classmethod
    def fit(
        cls, unit: Float64[ndarray, "point axis"], values: Float64[ndarray, "point value"]
    ) -> "Kriging":
        mean = values.mean(axis=0)
        left, sizes, components = np.linalg.svd(values - mean, full_matrices=False)
        count = max(int((sizes > _LEAST_COMPONENT * sizes[0]).sum()), 1)
        index = np.arange(count)
        later = _OWN_KERNELS + (3 * np.log2(np.maximum(index / _OWN_KERNELS, 1))).astype(int)
        group = torch.asarray(np.minimum(index, later).clip(max=_MOST_KERNELS - 1))
        points, scores = torch.asarray(unit), torch.asarray(left[:, :count].copy())
        kernels = _Kernels(int(group[-1]) + 1, unit.shape[1])
        some = torch.asarray(np.random.default_rng(0).permutation(len(unit))[:_MOST_POINTS_TO_FIT])
        optimizer = torch.optim.Adam(kernels.parameters(), betas=(0.8, 0.95))
        for step in range(_STEPS):
            optimizer.param_groups[0]["lr"] = _LEARNING_RATE * min(1, 2 - 2 * step / _STEPS)
            optimizer.zero_grad()
            kernels.cost(points[some], scores[some], group).backward()
            optimizer.step()
        scaled = sizes[:count, None] * components[:count]
        return cls(kernels.requires_grad_(False), points, scores, group, scaled, mean)

    def without(self, rows: Rows) -> "Kriging":
        """The same kernels, on fewer points."""
        kept = torch.asarray(np.delete(np.arange(len(self._unit)), rows))
        return replace(self, _unit=self._unit[kept], _scores=self._scores[kept])

    @cached_property
    def _factor(self) -> Tensor:
        return self._kernels.factor(self._unit)

    @cached_property
    def _weights(self) -> Float64[Tensor, "point component"]:
        return self._of_own_kernel(torch.cholesky_solve(self._scores, self._factor))

    def _of_own_kernel(self, by_kernel: Tensor) -> Tensor:
        """From [kernel, point, component] to [point, component]."""
        return by_kernel[self._group, :, torch.arange(len(self._group))].T

    def __call__(self, unit: Float64[ndarray, "at axis"]) -> Float64[ndarray, "at value"]:
        parts = [
            self._of_own_kernel(self._kernels(part, self._unit) @ self._weights)
            for part in torch.asarray(unit).split(512)
        ]
        return self._mean + torch.cat(parts).numpy() @ self._components

    def deviation(self, unit: Float64[ndarray, "at axis"]) -> Float64[ndarray, " at"]:
        """The expected length of the error vector."""
        shares = []
        for part in chunks(len(unit), 512):
            cross = self._kernels(self._unit, torch.asarray(unit[part]))
            known = torch.linalg.solve_triangular(self._factor, cross, upper=False).square().sum(1)
            shares.append((1 - known).clamp(min=0) + self._kernels.nugget[:, 0])
        return self._length(torch.cat(shares, dim=1))

    def left_out(self) -> tuple[Float64[ndarray, "point value"], Float64[ndarray, " point"]]:
        """Each point's prediction from the others alone, and its `deviation`."""
        shares = 1 / torch.cholesky_inverse(self._factor).diagonal(dim1=1, dim2=2)
        scores = self._scores - self._weights * shares[self._group].T
        return self._mean + scores.numpy() @ self._components, self._length(shares)

    def _length(self, shares: Float64[Tensor, "kernel at"]) -> Float64[ndarray, " at"]:
        """`shares` are those of each kernel's variance that the points leave unexplained."""
        variance = (self._scores * self._weights).mean(dim=0).numpy()
        sizes = variance * np.square(self._components).sum(axis=1)
        return np.sqrt(sizes @ shares[self._group].numpy())
