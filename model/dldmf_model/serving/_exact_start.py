"""Putting the initial condition itself into an answer, wherever t is 0."""

from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
from jaxtyping import Float, Float64
from numpy import ndarray

from ..problem import EvaluationPoints, Output, Spec
from ..spaces import InitialCondition, StartReductions
from ..support import Array, Doubles, MuBatch, NonFiniteError
from ._query import Query

_MOST_CACHED_VALUES = 2**14
_LARGEST_SINGLE = float(np.finfo(np.float32).max)


class ExactStart:
    def __init__(self, spec: Spec, initial: InitialCondition) -> None:
        self._spec, self._initial = spec, initial
        self._any_mu = np.zeros((1, len(spec.parameters)))
        self._has_formulas = cache(
            lambda outputs: all(initial.formula(o) is not None for o in outputs)
        )
        self._is_fixed = cache(
            lambda outputs: all(not initial.depends_on_mu(output) for output in outputs)
        )
        # Callers mostly ask on the same few grids.
        self._of_grid = lru_cache(8)(self._on_grid)
        self._reduce = StartReductions(initial).reduce
        self._fixed_reduction = cache(lambda field, how: self._reduce(field, self._any_mu, how))

    def covers(self, query: Query) -> bool:
        """Whether the query has a t = 0 that needs neither the surrogate nor the solver."""
        if query.earliest or not self._has_formulas(query.outputs):
            return False
        if query.domain_reduction is None:
            return True
        # A formula for a derivative leaves out the spike at a jump, which a reduction would feel.
        spec = self._spec
        return query.field < len(spec.fields) and (
            not query.along or (spec.has_fixed_start and "t" not in query.along)
        )

    def put_in(
        self, values: Float[ndarray, "output mu block time *point"], query: Query, mu: MuBatch
    ) -> None:
        """`fill`, or `fill_reduced` for a reduction over the domain."""
        if query.domain_reduction:
            self.fill_reduced(values, query._replace(mu=mu))
        else:
            self.fill(values, query, mu)

    def fill(
        self, values: Float[ndarray, "output mu block time *point"], query: Query, mu: MuBatch
    ) -> None:
        """Write into `values` [output, mu, *where.shape]."""
        where, outputs = query.where, query.outputs
        if len(where.t) > 1:
            blocks = np.flatnonzero(where.t[:, 0] == 0)
            for own, output in zip(values, outputs, strict=True):
                own[:, blocks, 0] = self._values(output, mu, [x[blocks] for x in where.space])
        elif where.key and where.points <= _MOST_CACHED_VALUES and self._is_fixed(outputs):
            times, start = self._of_grid(outputs, where.key)
            values[:, :, :, times] = start
        else:
            for own, output in zip(values, outputs, strict=True):
                own[:, :, where.t[0] == 0] = self._values(output, mu, where.space)[:, :, None]

    def _values(
        self, output: Output, mu: MuBatch, space: Sequence[Float64[ndarray, "block _points"]]
    ) -> Doubles:
        found = self._initial.values(output, mu, space)
        if not abs(found).max() <= _LARGEST_SINGLE:
            raise NonFiniteError(
                f"{output.name(self._spec)} is not finite in float32 at t = 0, at one of the "
                "points asked for. Leave out that point, or t = 0"
            )
        return found

    def _on_grid(self, outputs: tuple[Output, ...], key: tuple[bytes, ...]) -> tuple[Array, Array]:
        where = EvaluationPoints.of_key(key)
        times = np.flatnonzero(where.t[0] == 0)
        start = [self._values(output, self._any_mu, where.space) for output in outputs]
        spread = np.array(start)[:, :, :, None]
        return (slice(times[0], times[0] + 1) if len(times) == 1 else times), spread

    def fill_reduced(
        self, values: Float[ndarray, "output mu block time *point"], query: Query
    ) -> None:
        """Write into `values` [output, mu, 1, time], for a reduction over the domain."""
        reduction, mu = query.domain_reduction, query.mu
        assert reduction is not None
        if self._spec.has_fixed_start:
            start = self._fixed_reduction(query.field, reduction)
        else:
            start = self._reduce(query.field, mu, reduction)
        is_start = query.where.t[0] == 0
        values[1:, :, :, is_start] = 0
        values[0][:, :, is_start] = query.gain * start[:, None, None]
