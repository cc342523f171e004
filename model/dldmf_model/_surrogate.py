"""A trained network as a function of μ, t and space, for requests of any size."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial

import numpy as np

from ._arrays import Array, Doubles, Singles
from ._backend import Backend
from ._basis import Basis
from ._blocks import Blocks, spans
from ._discretise import make_system
from ._spec import Spec
from ._system import initial_spectrum

# By the number of space dimensions: the points on an axis that one call takes.
_SIDE_AT_ONCE = {1: 2048, 2: 128}
_COEFFICIENTS_FOR_A_TIME = 256
_CACHED_AXES = 8
_INITIAL_ROWS_AT_ONCE = 32
_DERIVED_VALUES_AT_ONCE = 2**18
_TILES_WORTH_THREADS = 4
_SHARES_FOR_A_THREAD = 8


class Surrogate:
    """The network's answer, with no guard."""

    def __init__(self, spec: Spec, basis: Basis, backend: Backend) -> None:
        self.backend, self._spec, self._basis = backend, spec, basis
        self._side = _SIDE_AT_ONCE[len(spec.axes)]
        # Callers mostly ask on the same few grids, whose features cost as much as the rest.
        self._of_grid = lru_cache(_CACHED_AXES)(
            lambda axis, x: backend.hold(basis.features(axis, np.frombuffer(x)[None], np.float32))
        )
        self._fixed_initial: Singles | None = None
        if spec.has_fixed_start:
            self._fixed_initial = self._initial(np.zeros((1, len(spec.parameters))))

    def solve(
        self, mu: Doubles, where: Blocks, output: int, check: Callable[[], None] = lambda: None
    ) -> Singles:
        """u [mu, *where.shape]. `check` is called between tiles, and may raise to stop the work."""
        if output >= len(self._spec.fields):
            return self._derive(mu, where, output, check)
        run, size = self.backend.run, self.backend.tile
        if len(mu) * self.load(where) <= size and where.points <= self._side ** len(where.space):
            return run(mu, where.t, self._features(where), self._initial(mu), output)

        u = np.empty((len(mu), *where.shape), np.float32)
        one_time = self._load_of_a_time(min(where.points, self._side ** len(where.space)))
        work = [
            (rows, place, tile)
            for place, tile in where.tiles(size // one_time, self._side)
            for rows in spans(len(mu), size // self.load(tile))
        ]

        def fill(share: slice) -> None:
            last, features = None, []
            for rows, place, tile in work[share]:
                check()
                if tile is not last:
                    last, features = tile, self._features(tile)
                run(mu[rows], tile.t, features, self._initial(mu[rows]), output, u[rows, *place])

        _share_out(fill, len(work), self.backend.threads)
        return u

    def load(self, where: Blocks) -> int:
        """One μ's work, in the units of a back end's `tile`."""
        return where.t.size * self._load_of_a_time(where.points)

    def _load_of_a_time(self, points: int) -> int:
        by_points = points // self.backend.points_for_a_time
        return max(1, by_points, self._basis.size // _COEFFICIENTS_FOR_A_TIME)

    def _features(self, where: Blocks) -> list[Array]:
        if len(where.t) == 1:
            return [self._of_grid(axis, x.tobytes()) for axis, x in enumerate(where.space)]
        features = partial(self._basis.features, dtype=np.float32)
        return [self.backend.hold(features(axis, x)) for axis, x in enumerate(where.space)]

    def _initial(self, mu: Doubles) -> Singles:
        """The initial coefficients [mu, field, coefficient]."""
        if (fixed := self._fixed_initial) is not None:
            return fixed if len(mu) == 1 else fixed.repeat(len(mu), axis=0)
        initial = np.empty((len(mu), len(self._spec.fields), self._basis.size), np.float32)
        with np.errstate(all="ignore"):  # The answer is checked for non-finite values.
            for rows in spans(len(mu), _INITIAL_ROWS_AT_ONCE):
                spectrum = initial_spectrum(self._spec, self._basis, mu[rows])
                initial[rows] = self._basis.to_coefficients(spectrum)
        return initial

    def _derive(
        self, mu: Doubles, where: Blocks, output: int, check: Callable[[], None]
    ) -> Singles:
        """A derived field: worked out from the others on the basis's grid, as the solver does."""
        spec, basis = self._spec, self._basis
        u = np.empty((len(mu), *where.shape), np.float32)
        times = max(1, _DERIVED_VALUES_AT_ONCE // basis.grid_size)
        for place, tile in where.tiles(times, _SIDE_AT_ONCE[1]):
            t = tile.t.reshape(1, -1)
            on_grid = Blocks.grid(t[0], *basis.axes(t))
            features = [basis.features(axis, x, np.float64) for axis, x in enumerate(tile.space)]
            for rows in spans(len(mu), times // t.size):
                check()
                fields = [self.solve(mu[rows], on_grid, i) for i in range(len(spec.fields))]
                values = np.stack([field.reshape(len(field), t.size, -1) for field in fields], 2)
                with np.errstate(all="ignore"):
                    system = make_system(spec, basis, mu[rows])
                    spectrum = system.outputs(basis.from_grid(np.float64(values)), t)[:, :, output]
                    coefficients = basis.to_coefficients(spectrum)
                    by_block = coefficients.reshape(len(values), *tile.t.shape, -1)
                    u[rows, *place] = basis.evaluate(by_block, features)
        return u


def _share_out(work: Callable[[slice], None], count: int, threads: int) -> None:
    """The threads last for one call, so a process that forks later inherits none."""
    if threads == 1 or count < _TILES_WORTH_THREADS:
        return work(slice(None))
    with ThreadPoolExecutor(threads) as pool:
        for _ in pool.map(work, spans(count, count // (_SHARES_FOR_A_THREAD * threads))):
            pass
    return None
