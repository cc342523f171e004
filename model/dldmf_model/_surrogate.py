"""A trained network as a function of μ, t and space, for requests of any size."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

import numpy as np

from ._arrays import Array, Doubles, Singles
from ._backend import Backend, OnnxBackend
from ._basis import Basis
from ._blocks import Blocks, spans
from ._derived import derive, slope_of_features
from ._memory import empty_aligned
from ._spec import Spec
from ._system import initial_spectrum
from ._threads import share_out

# By the number of space dimensions: the points on an axis that one call takes.
_SIDE_AT_ONCE = {1: 2048, 2: 128}
_COEFFICIENTS_FOR_A_TIME = 256
_CACHED_AXES = 8
_INITIAL_ROWS_AT_ONCE = 32
_MOST_SHARED_PATHS = 1024
_PIECES_FOR_A_THREAD = 8

Check = Callable[[], None]
"""Called now and then during long work, and may raise to stop it."""
_Piece = tuple[slice, tuple[slice, ...], Blocks]


class Surrogate:
    """The network's answer, with no guard."""

    def __init__(self, spec: Spec, basis: Basis, backend: Backend) -> None:
        self.backend, self._spec, self._basis = backend, spec, basis
        self._side = _SIDE_AT_ONCE[len(spec.axes)]
        self._points = self._side ** len(spec.axes)
        self._least_load = max(1, basis.size // _COEFFICIENTS_FOR_A_TIME)
        # Callers mostly ask on the same few grids, whose features cost as much as the rest.
        self._of_grid = lru_cache(_CACHED_AXES)(
            lambda axis, x: backend.hold(basis.features(axis, np.frombuffer(x)[None], np.float32))
        )
        self._fixed_initial: Singles | None = None
        if spec.has_fixed_start:
            self._fixed_initial = self._initial(np.zeros((1, len(spec.parameters))))

    def solve(
        self, mu: Doubles, where: Blocks, output: int, check: Check = lambda: None
    ) -> Singles:
        """u [mu, *where.shape]."""
        return self.differentiate(mu, where, output, (), check)[0]

    def differentiate(
        self,
        mu: Doubles,
        where: Blocks,
        output: int,
        along: Sequence[str],
        check: Check = lambda: None,
    ) -> Singles:
        """u and then its derivative `along` each parameter, t or axis: [1 + along, mu, ...]."""
        if output < len(self._spec.fields):
            return self._from_network(mu, where, output, along, check)
        return derive(self._spec, self._basis, self._from_network, mu, where, output, along, check)

    def load(self, where: Blocks) -> int:
        """One μ's work, in the units of a back end's `tile`."""
        return where.t.size * max(self._least_load, where.points // self.backend.points_for_a_time)

    def _from_network(
        self, mu: Doubles, where: Blocks, field: int, along: Sequence[str], check: Check
    ) -> Singles:
        backend, load = self.backend, len(mu) * self.load(where)
        if not along and load <= backend.tile and where.points <= self._points:
            return backend.run(mu, where.t, self._features(where), self._initial(mu), field)[None]

        u = empty_aligned((1 + len(along), len(mu), *where.shape))
        shares_path = not along and len(mu) <= _MOST_SHARED_PATHS
        path = backend.march(mu, where.t) if shares_path else None

        def fill(pieces: Iterator[_Piece]) -> None:
            last, features = None, []
            for rows, place, tile in pieces:
                check()
                if tile is not last:
                    last, features = tile, self._features(tile)
                given = (mu[rows], tile.t, features, self._initial(mu[rows]), field)
                out = u[:, rows, *place]
                if along:
                    assert isinstance(backend, OnnxBackend)
                    tangents = [self._tangent(name, mu[rows], tile) for name in along]
                    backend.run_with_tangents(*given, tangents, list(out))
                else:
                    backend.run(*given, out[0], None if path is None else path[rows])

        size = max(load // (_PIECES_FOR_A_THREAD * backend.threads), backend.tile)
        size = min(size, backend.largest_tile // len(u))
        share_out(fill, self._cut(len(mu), where, size), backend.threads)
        return u

    def _cut(self, rows: int, where: Blocks, size: int) -> list[_Piece]:
        points = min(where.points, self._points)
        times = size // max(self._least_load, points // self.backend.points_for_a_time)
        return [
            (part, place, tile)
            for place, tile in where.tiles(times, self._side)
            # A power of two fills the lanes of a vector.
            for part in spans(rows, 2 ** (size // self.load(tile)).bit_length() // 2)
        ]

    def _features(self, where: Blocks) -> list[Array]:
        axes = enumerate(where.space)
        if where.key:
            return [self._of_grid(axis, x) for axis, x in enumerate(where.key[1:])]
        if len(where.t) == 1:
            return [self._of_grid(axis, x.tobytes()) for axis, x in axes]
        return [self.backend.hold(self._basis.features(axis, x, np.float32)) for axis, x in axes]

    def _initial(self, mu: Doubles, dtype: type = np.float32) -> Singles:
        """The initial coefficients [mu, field, coefficient]."""
        if (fixed := self._fixed_initial) is not None:
            return fixed if len(mu) == 1 else fixed.repeat(len(mu), axis=0)
        initial: Array = np.empty((len(mu), len(self._spec.fields), self._basis.size), dtype)
        with np.errstate(all="ignore"):  # The answer is checked for non-finite values.
            for rows in spans(len(mu), _INITIAL_ROWS_AT_ONCE):
                spectrum = initial_spectrum(self._spec, self._basis, mu[rows])
                initial[rows] = self._basis.to_coefficients(spectrum)
        return initial

    def _tangent(self, name: str, mu: Doubles, tile: Blocks) -> dict[str, Array]:
        """How the network's inputs change with a parameter, t or an axis."""
        if name == "t":
            return {"t": np.ones_like(tile.t)}
        if name in self._spec.axes:
            axis = self._spec.axes.index(name)
            return {name: np.float32(slope_of_features(self._basis, axis, tile.space[axis]))}
        unit = np.zeros(mu.shape)
        unit[:, list(self._spec.parameters).index(name)] = 1
        if self._fixed_initial is not None:
            return {"mu": unit}
        nudge = self._spec.nudge(name)
        after, before = (self._initial(mu + k * nudge * unit, np.float64) for k in (1, 0))
        return {"mu": unit, "initial": np.float32((after - before) / nudge)}
