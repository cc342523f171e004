"""The error model: how far each of the surrogate's outputs is from the truth, by μ and time."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache, partial

import numpy as np
from jaxtyping import Float32, Float64
from numpy import ndarray

from ..problem import EvaluationPoints, Output, ParameterBox, Spec
from ..runtime import RowFunction
from ..storage import modelled_outputs, read_error_model
from ..support import Array, Doubles, MuBatch

LARGEST_ESTIMATE = 0.1
"""Beyond this the network is simply wrong, and how wrong is not modelled."""

FACE_ROUNDING = 1e-6
"""It lets float32(0.1) and 0.1 * 3 count as on a face, or a bin's end, at 0.1 or 0.3."""


def log_error(xp: Array, weights: Mapping[str, Array], mu: Array) -> Array:
    """The log of the largest errors, by a small MLP: [mu, output × relative or absolute × bin].

    Errors change fastest where a parameter nears zero, which its asinh spreads out.
    """
    inputs = xp.concat([mu, xp.asinh(mu * weights["magnifier"]), mu[:, :1] * 0 + 1], axis=1)
    hidden = xp.tanh(inputs @ weights["first"])
    hidden = xp.tanh(hidden @ weights["inner"] + weights["inner_bias"])
    return hidden @ weights["output"] + weights["output_bias"]


class ErrorModel:
    """Inside the measured box of μ, MLPs estimate the errors. Outside it nothing is known.

    With no `content`, as for a version that has yet to be measured, nothing is known anywhere.
    """

    def __init__(
        self,
        spec: Spec,
        content: bytes | None,
        can_reduce: Callable[[Output], bool] = lambda _: False,
    ) -> None:
        """`can_reduce` says whether the surrogate can give an output with a reduction."""
        self._can_reduce = can_reduce
        self._outputs, self._bin_ends = modelled_outputs(spec), np.zeros(0)
        self._networks: dict[str, dict[str, Doubles]] = {}
        self._parameters, self.latest = spec.parameters, -math.inf
        """The latest time that was measured."""
        if content is not None:
            self._box, self._bin_ends, self._networks = read_error_model(spec, content)
            self._bin_ends = self._bin_ends * (1 + FACE_ROUNDING)
            self.latest = float(self._bin_ends[-1])
        self._program = cache(self._function)
        self._bins_of_bytes = lru_cache(8)(lambda t, exact: self._of_times(np.frombuffer(t), exact))
        self._program((Output(0),))  # Now, and not during the first request.

    def estimate(
        self,
        mu: MuBatch,
        where: EvaluationPoints,
        latest: float,
        outputs: tuple[Output, ...],
        exact_start: bool,
    ) -> Float64[ndarray, "error mu"]:
        """[output × relative or absolute, mu]: the largest errors at `where`'s times, or inf.

        The relative error is the larger of the RMS's and that of any value over the span. With
        `exact_start`, the surrogate is not asked at t = 0.
        """
        program = self._program(outputs)
        if program is None or latest > self.latest:
            return np.full((2 * len(outputs), len(mu)), math.inf)
        if where.key:
            of_times = self._bins_of_bytes(where.key[0], exact_start)
        else:
            of_times = self._of_times(where.t, exact_start)
        return program(mu, *of_times).T

    def _of_times(self, t: Doubles, exact_start: bool) -> tuple[Array, ...]:
        """The bins, and then whatever `_is_outside` needs to know of the times."""
        return (self._bins(t, exact_start),)

    def _is_outside(self, xp: Array, mu: Array, *of_times: Array) -> Array:
        """[mu, 1]: whether nothing was measured there."""
        low, high = self._box
        low, high = low - FACE_ROUNDING * abs(low), high + FACE_ROUNDING * abs(high)
        return xp.max(xp.less(mu, low) + xp.less(high, mu), axis=-1, keepdims=True)

    def _bins(self, t: Doubles, exact_start: bool) -> Float32[ndarray, "1 bin"]:
        """[1, bin]: what is added to the logs, which leaves out the bins with no time in them."""
        bins = np.full((1, len(self._bin_ends)), -math.inf, np.float32)
        bins[0, self._bin_ends.searchsorted(t[t > 0] if exact_start else t.ravel())] = 0
        return bins

    def _function(self, outputs: tuple[Output, ...]) -> RowFunction | None:
        """From μ and the bins to the errors [mu, error]. None if any output was not measured."""
        count, chosen = len(self._bin_ends), []
        if outputs[0].reduction and not self._can_reduce(outputs[0]):
            return None
        outputs = tuple(output.as_learned for output in outputs)
        for name, modelled in self._outputs.items():
            if asked := [modelled.index(output) for output in outputs if output in modelled]:
                if (weights := self._networks.get(name)) is None:
                    return None
                columns = np.arange(len(modelled) * 2 * count).reshape(len(modelled), -1)[asked]
                last = {key: weights[key][:, columns.ravel()] for key in ("output", "output_bias")}
                chosen.append(weights | last)
        sides = dict(zip(self._parameters, self._box.T.tolist(), strict=True))
        mu = ParameterBox(self._parameters, sides).uniform(9, np.random.default_rng(0))
        function = partial(_largest_errors, chosen, self._is_outside)
        return RowFunction(
            "an error model", function, mu, *self._of_times(self._bin_ends[::2], False)
        )


def _largest_errors(
    networks: Sequence[Mapping[str, Doubles]],
    find_outside: Callable[..., Array],
    xp: Array,
    mu: Array,
    bins: Array,
    *of_times: Array,
) -> Array:
    """As `ErrorModel.estimate`, but as [mu, error]."""
    is_outside = find_outside(xp, mu, *of_times)
    parts = []
    for weights in networks:
        logs = log_error(xp, weights, mu).reshape(len(mu), -1, 2, bins.shape[1])
        errors = xp.exp(xp.max(logs + bins, axis=-1, keepdims=True))
        is_known = xp.less(errors[:, :, :1], LARGEST_ESTIMATE)
        known = xp.astype(xp.where(is_known, errors, math.inf), np.float64)
        parts.append(xp.where(is_outside, math.inf, known.reshape(len(mu), -1)))
    return xp.concat(parts, axis=1)
