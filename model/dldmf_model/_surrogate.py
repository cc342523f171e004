"""A trained network as a function of μ, t and x, for requests of any size."""

from functools import lru_cache

import numpy as np

from ._arrays import Array, Doubles, Singles
from ._backend import Backend
from ._basis import FourierBasis
from ._blocks import Blocks, spans
from ._expression import names
from ._spec import Spec
from ._system import initial_spectrum

_POINTS_AT_ONCE = 2048
_VALUES_FOR_A_TIME = 256
_CACHED_GRIDS = 8
_INITIAL_ROWS_AT_ONCE = 64


class Surrogate:
    """The network's answer, with no guard."""

    def __init__(self, spec: Spec, basis: FourierBasis, backend: Backend) -> None:
        self._spec, self._basis, self._backend = spec, basis, backend
        # Callers mostly ask on the same few grids, and h_x costs as much as the rest.
        self._encode_grid = lru_cache(_CACHED_GRIDS)(
            lambda x: backend.encode(np.frombuffer(x)[None])
        )
        self._fixed_initial: Singles | None = None
        if all(names(initial) <= {"x"} for initial in spec.initial):
            self._fixed_initial = self._initial(np.zeros((1, len(spec.parameters))))

    def solve(self, mu: Doubles, where: Blocks, field: int) -> Singles:
        """u [mu, block, time, point]."""
        run, tile = self._backend.run, self._backend.tile
        initial = self._initial(mu)
        if where.x.size <= _POINTS_AT_ONCE and len(mu) * _load(where.t, where.x) <= tile:
            return run(mu, where.t, self._encode(where.x), np.ascontiguousarray(initial), field)

        u = np.empty((len(mu), *where.shape), np.float32)
        for block, time, point in where.tiles(tile, _POINTS_AT_ONCE):
            t, x = where.t[block, time], where.x[block, point]
            features = self._encode(x)
            for rows in spans(len(mu), tile // _load(t, x)):
                start = np.ascontiguousarray(initial[rows])
                u[rows, block, time, point] = run(mu[rows], t, features, start, field)
        return u

    def _encode(self, x: Doubles) -> Array:
        return self._encode_grid(x.tobytes()) if len(x) == 1 else self._backend.encode(x)

    def _initial(self, mu: Doubles) -> Singles:
        """The initial coefficients [mu, field, coefficient]."""
        if (fixed := self._fixed_initial) is not None:
            return fixed if len(mu) == 1 else np.broadcast_to(fixed, (len(mu), *fixed.shape[1:]))
        initial = np.empty((len(mu), len(self._spec.fields), self._basis.size), np.float32)
        with np.errstate(all="ignore"):  # The answer is checked for non-finite values.
            for rows in spans(len(mu), _INITIAL_ROWS_AT_ONCE):
                spectrum = initial_spectrum(self._spec, self._basis, mu[rows])
                initial[rows] = self._basis.to_coefficients(spectrum)
        return initial


def _load(t: Doubles, x: Doubles) -> int:
    """One μ's share of a tile: its times, counted again for each full row of points."""
    return t.size * max(1, x.shape[1] // _VALUES_FOR_A_TIME)
