"""A trained network as a function of μ, t and space, for requests of any size."""

import math
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache

import numpy as np
from jaxtyping import Float, Float32
from numpy import ndarray

from ..problem import EvaluationPoints, Output, Reduction, Spec
from ..solvers import Solved, Task
from ..spaces import Basis, ReducedBasis
from ..support import (
    Array,
    CancelCheck,
    MuBatch,
    chunks,
    empty_aligned,
    finite_difference,
    parallel_for,
)
from ._backend import Backend
from ._readout import readout_for

_COEFFICIENTS_FOR_A_TIME = 256
_CACHED_AXES = 8
_MOST_SHARED_PATHS = 1024
_PIECES_FOR_A_THREAD = 8

_VALUES_REDUCED_AT_ONCE = 2**22

_Piece = tuple[slice, tuple[slice, ...], EvaluationPoints]


class Surrogate:
    """The network as a `Solver`. It cannot refine, and knows nothing of its own errors."""

    def __init__(self, spec: Spec, basis: Basis | ReducedBasis, backend: Backend) -> None:
        self.backend, self._spec, self._basis = backend, spec, basis
        self._side = basis.sizing.side_at_once
        self._points = self._side ** len(spec.domain.grid_axes)
        self._least_load = max(1, basis.size // _COEFFICIENTS_FOR_A_TIME)
        # Callers mostly ask on the same few grids, whose features cost as much as the rest.
        self._of_grid = lru_cache(_CACHED_AXES)(
            lambda axis, x: backend.to_device(
                basis.features(axis, np.frombuffer(x)[None], np.float32)
            )
        )
        self._readout = readout = readout_for(spec, basis)
        self._reducer, self.can_reduce = cache(readout.reducer), readout.can_reduce
        self._fixed_initial = readout.fixed_initial

    def solve(self, mu: MuBatch, task: Task) -> Solved:
        if (reduction := task.outputs[0].reduction) is None:
            return Solved(self._at_points(mu, task.where, task))
        where, parts = self.sample_points(task.where, reduction), []
        error = np.zeros(len(mu)) if task.known_error is None else task.known_error
        for rows in chunks(len(mu), _VALUES_REDUCED_AT_ONCE // math.prod(where.shape)):
            values = self._at_points(mu[rows], where, task)
            with np.errstate(all="ignore"):  # Rows that go to the solver may hold anything.
                parts.append(self._reducer(reduction).apply(values, error[rows]))
        reduced, added = zip(*parts, strict=True)
        sampling_error = None if added[0] is None else np.concatenate(added, axis=1)
        return Solved(np.concatenate(reduced, axis=1), sampling_error=sampling_error)

    def sample_points(
        self, where: EvaluationPoints, reduction: Reduction | None
    ) -> EvaluationPoints:
        """The points at which the network runs, which for a reduction are its own choice."""
        if reduction is None:
            return where
        return EvaluationPoints.grid(where.t[0], *self._reducer(reduction).axes)

    def load(self, where: EvaluationPoints) -> int:
        """One μ's work, in the units of a back end's `tile`."""
        return where.t.size * max(self._least_load, where.points // self.backend.points_for_a_time)

    def _at_points(
        self, mu: MuBatch, where: EvaluationPoints, task: Task
    ) -> Float32[ndarray, "output mu block time *point"]:
        groups, order = _by_field(tuple(task.outputs))
        parts, readout = [], self._readout
        for output, along in groups:
            if (channel := readout.channels.get(output)) is not None:
                parts.append(self._from_network(mu, where, channel, along, task.raise_if_cancelled))
            else:
                arguments = (mu, where, output.field, along, task.raise_if_cancelled)
                parts.append(readout.derive(self._from_network, *arguments))
        return parts[0] if order is None else np.concatenate(parts)[order]

    def _from_network(
        self,
        mu: MuBatch,
        where: EvaluationPoints,
        field: int,
        along: Sequence[str],
        raise_if_cancelled: CancelCheck,
    ) -> Float32[ndarray, "output mu block time *point"]:
        """u and then its derivative `along` each parameter, t or axis: [1 + along, mu, ...]."""
        backend, load = self.backend, len(mu) * self.load(where)
        if not along and load <= backend.tile and where.points <= self._points:
            return backend.run(mu, where.t, self._features(where), self._initial(mu), field)[None]

        u = empty_aligned((1 + len(along), len(mu), *where.shape))
        shares_path = not along and len(mu) <= _MOST_SHARED_PATHS
        path = backend.march(mu, where.t) if shares_path else None

        def fill(pieces: Iterator[_Piece]) -> None:
            last, features = None, []
            for rows, place, tile in pieces:
                raise_if_cancelled()
                if tile is not last:
                    last, features = tile, self._features(tile)
                given = (mu[rows], tile.t, features, self._initial(mu[rows]), field)
                out = u[:, rows, *place]
                if along:
                    tangents = [self._tangent(name, mu[rows], tile) for name in along]
                    backend.run_with_tangents(*given, tangents, list(out))
                else:
                    backend.run(*given, out[0], None if path is None else path[rows])

        size = max(load // (_PIECES_FOR_A_THREAD * backend.threads), backend.tile)
        size = min(size, backend.largest_tile // len(u))
        parallel_for(fill, self._cut(len(mu), where, size), backend.threads)
        return u

    def _cut(self, rows: int, where: EvaluationPoints, size: int) -> list[_Piece]:
        points = min(where.points, self._points)
        times = size // max(self._least_load, points // self.backend.points_for_a_time)
        return [
            (part, place, tile)
            for place, tile in where.tiles(times, self._side)
            # A power of two fills the lanes of a vector.
            for part in chunks(rows, 2 ** (size // self.load(tile)).bit_length() // 2)
        ]

    def _features(self, where: EvaluationPoints) -> list[Float[Array, "block feature _points"]]:
        axes = enumerate(where.space)
        if where.key:
            return [self._of_grid(axis, x) for axis, x in enumerate(where.key[1:])]
        if len(where.t) == 1:
            return [self._of_grid(axis, x.tobytes()) for axis, x in axes]
        return [
            self.backend.to_device(self._basis.features(axis, x, np.float32)) for axis, x in axes
        ]

    def _initial(self, mu: MuBatch, dtype: type = np.float32) -> Float[ndarray, "mu field size"]:
        """The initial coefficients [mu, field, coefficient]."""
        if (fixed := self._fixed_initial) is not None:
            return fixed if len(mu) == 1 else fixed.repeat(len(mu), axis=0)
        return self._readout.initial(mu, dtype)

    def _tangent(self, name: str, mu: MuBatch, tile: EvaluationPoints) -> dict[str, Array]:
        """How the network's inputs change with a parameter, t or an axis."""
        if name == "t":
            return {"t": np.ones_like(tile.t)}
        if name in self._spec.axes:
            axis = self._spec.axes.index(name)
            return {name: np.float32(self._basis.feature_slopes(axis, tile.space[axis]))}
        unit = np.zeros(mu.shape)
        unit[:, list(self._spec.parameters).index(name)] = 1
        if self._fixed_initial is not None:
            return {"mu": unit}

        def moved(by: float) -> Array:
            return self._initial(mu + by * unit, np.float64)

        change = finite_difference(moved, self._spec.difference_step(name), moved(0))
        return {"mu": unit, "initial": np.float32(change)}


@lru_cache(256)
def _by_field(
    outputs: tuple[Output, ...],
) -> tuple[list[tuple[Output, tuple[str, ...]]], list[int] | None]:
    """Each field or flux with its derivatives, and the outputs' places among those if need be."""
    asked = [output.as_learned for output in outputs]
    groups = [
        (own, tuple(o.along for o in asked if o.along and o._replace(along=None) == own))
        for own in dict.fromkeys(output._replace(along=None) for output in asked)
    ]
    computed = [own._replace(along=name) for own, along in groups for name in (None, *along)]
    order = [computed.index(output) for output in asked]
    return groups, None if len(groups) == 1 and order == [*range(len(computed))] else order
