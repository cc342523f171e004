"""The error model: how far each of the surrogate's outputs is from the truth, by μ and time."""

import math
from collections.abc import Mapping
from functools import cache, lru_cache

import numpy as np

from ._arrays import Array, Doubles, Singles
from ._blocks import Blocks
from ._error_file import modelled_outputs, read_error_model
from ._output import Output
from ._spec import Spec
from .fused import Program, Stage, symbols

LARGEST_ESTIMATE = 0.1
"""Beyond this the network is simply wrong, and how wrong is not modelled."""

# Lets float32(0.1) and 0.1 * 3 count as on a face that is at 0.1 or 0.3.
_ROUNDING = 1e-6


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

    def __init__(self, spec: Spec, content: bytes | None) -> None:
        self._outputs, self._bin_ends = modelled_outputs(spec), np.zeros(0)
        self._networks: dict[str, dict[str, Doubles]] = {}
        self.latest = -math.inf
        """The latest time that was measured."""
        if content is not None:
            self._box, self._bin_ends, self._networks = read_error_model(spec, content)
            self._bin_ends = self._bin_ends * (1 + _ROUNDING)
            self.latest = float(self._bin_ends[-1])
        self._program = cache(self._trace)
        self._bins_of_bytes = lru_cache(8)(lambda t, exact: self._bins(np.frombuffer(t), exact))
        self._program((Output(0),))  # Now, and not during the first request.

    def estimate(
        self,
        mu: Doubles,
        where: Blocks,
        latest: float,
        outputs: tuple[Output, ...],
        exact_start: bool,
    ) -> Doubles:
        """[output × relative or absolute, mu]: the largest errors at `where`'s times, or inf.

        The relative error is the larger of the RMS's and that of any value over the span. With
        `exact_start`, the surrogate is not asked at t = 0.
        """
        program = self._program(outputs)
        if program is None or latest > self.latest:
            return np.full((2 * len(outputs), len(mu)), math.inf)
        if where.key:
            bins = self._bins_of_bytes(where.key[0], exact_start)
        else:
            bins = self._bins(where.t, exact_start)
        errors = np.empty((2 * len(outputs), len(mu)))
        program((mu, bins, *errors), len(mu))
        return errors

    def _bins(self, t: Doubles, exact_start: bool) -> Singles:
        """[1, bin]: what is added to the logs, which leaves out the bins with no time in them."""
        bins = np.full((1, len(self._bin_ends)), -math.inf, np.float32)
        bins[0, self._bin_ends.searchsorted(t[t > 0] if exact_start else t.ravel())] = 0
        return bins

    def _trace(self, outputs: tuple[Output, ...]) -> Program | None:
        low, high = self._box if self._networks else np.zeros((2, 1))
        count, results = len(self._bin_ends), []
        mu = symbols.argument(0, 8, Stage.ROW, 0, (1, len(low)))
        bins = symbols.argument(1, 4, Stage.ROW, 0, (1, count))
        is_outside = symbols.less(mu, low - _ROUNDING * abs(low))
        is_outside = symbols.largest(is_outside + symbols.less(high + _ROUNDING * abs(high), mu))
        for name, modelled in self._outputs.items():
            if not (asked := [modelled.index(output) for output in outputs if output in modelled]):
                continue
            if (weights := self._networks.get(name)) is None:
                return None
            columns = np.arange(len(modelled) * 2 * count).reshape(len(modelled), -1)[asked].ravel()
            last = {key: weights[key][:, columns] for key in ("output", "output_bias")}
            logs = log_error(symbols, weights | last, mu).reshape(len(asked), 2, count)
            for relative, absolute in symbols.exp(symbols.largest(logs + bins)):
                is_known = symbols.less(relative, LARGEST_ESTIMATE)
                for error in (relative, absolute):
                    known = symbols.cast(symbols.where(is_known, error, math.inf), 8)
                    results.append(symbols.where(is_outside, math.inf, known))
        return Program(2, results)
