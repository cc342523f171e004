"""Integrating a linear system exactly in time, as a sum of its modes."""

import math
from collections.abc import Callable

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from ...spaces import ElementSystem, PointOperator
from ...support import Array, Coordinates
from ._loads import Loads
from ._modes import Modes
from ._solution import ElementRun, State
from ._step_control import ON_A_STOP, SETTLING_STEP

# Of a mode's rate times half a piece. Below it Taylor's series converges within these terms, and
# above it the polynomial that solves the mode's equation loses few digits.
_SLOW, _TERMS = 1.0, 18
_FADED = -100.0  # An exponent. Smaller ones lead to subnormal numbers, which are slow.
_ORDERS = np.arange(_TERMS)
_RECIPROCALS = 1 / np.array([math.factorial(order) for order in _ORDERS], float)
_AT_ENDS = _RECIPROCALS * np.array([[-1.0], [1.0]]) ** _ORDERS
_SHARES_IN_HISTORY = np.array([0.25, 0.5, 0.75, 1.0])


def _continue_powers(powers: Array, base: Array) -> None:
    """Fill in the first times each power of the base. Doubling is far quicker than `cumprod`."""
    done = 1
    while done < len(powers):
        np.multiply(powers[: min(done, len(powers) - done)], base, out=powers[done : 2 * done])
        done, base = 2 * done, base * base


def _particular(
    rates: Float64[ndarray, "mu piece mode"], loads: Float64[ndarray, "order mu piece mode"]
) -> Float64[ndarray, "term mu piece mode"]:
    """The derivatives at 0 of a solution of p' + rate · p = load, from those of the load.

    They obey p[m + 1] = load[m] − rate · p[m], which is stable upward for a slow mode, and
    downward for a fast one. Either way, p is the load convolved with powers of the rate.
    """
    count, is_slow = len(loads), abs(rates) < _SLOW
    powers = np.empty((count + _TERMS - 1, *rates.shape))
    powers[count - 1], powers[count] = np.where(is_slow, 0, 1 / rates), is_slow
    _continue_powers(powers[count - 1 :: -1], -powers[count - 1])
    _continue_powers(powers[count:], -rates)
    step, *others = powers.strides
    toeplitz = ndarray((_TERMS, *loads.shape), float, powers, strides=(step, step, *others))
    return np.einsum("mk...,k...->m...", toeplitz, loads[::-1])


class Superposition:
    """On each piece of time, u is a polynomial plus modes that decay freely.

    Args:
        level: What the modes and the loads are measured from.
        outputs: Sorted, without repeats.
        jumps: The start, and those of the loads' edges at which a formula jumps.
    """

    def __init__(
        self,
        system: ElementSystem,
        start: Float64[ndarray, "mu unknown"],
        level: Float64[ndarray, "mu unknown"],
        modes: Modes,
        loads: Loads,
        outputs: Coordinates,
        jumps: Coordinates,
    ) -> None:
        self._system, self._start, self._modes = system, start, modes
        self._edges, self._outputs, self._jumps = loads.edges, outputs, jumps
        self._halves = (loads.edges[1:] - loads.edges[:-1]) / 2
        self._ends = loads.edges[1:-1] * ON_A_STOP
        # As in `march`, the state at t = 0 has settled to the imposed values.
        ahead = outputs[1] if outputs[0] == 0 and len(outputs) > 1 else outputs[0] or math.inf
        self._earliest = SETTLING_STEP * min(ahead, loads.edges[1])

        halves, given = self._halves[:, None], loads.derivatives
        rates, forces = modes.rates[:, None] * halves, given @ modes.forcing[:, None]
        forces = np.multiply(forces.transpose(2, 0, 1, 3), halves, order="C")
        particular = _particular(rates, forces).transpose(1, 2, 0, 3)
        ends, decay = _AT_ENDS @ particular, np.exp(np.maximum(-2 * rates, _FADED))
        self._amplitudes = amplitudes = -ends[:, :, 0]
        amplitudes[:, 0] += ((start - level)[:, None] @ modes.entering)[:, 0]
        amplitudes[:, 1:] += ends[:, :-1, 1]
        for piece in range(len(halves) - 1):
            amplitudes[:, piece + 1] += amplitudes[:, piece] * decay[:, piece]
        series = particular @ modes.shapes[:, None]
        if len(imposed := system.assembly.imposed):
            series[:, :, : given.shape[2]] += given[..., imposed] @ modes.lift[:, None]
        series[:, :, 0] += level[:, None]
        self._series = series.reshape(len(start), -1, start.shape[1]).mT.copy()

    def _derivatives(self, t: Coordinates, count: int) -> Float64[ndarray, "order mu time unknown"]:
        """u at some times, and then its derivatives in time, so many in all."""
        piece, rates = self._ends.searchsorted(t), self._modes.rates[:, None]
        since, halves = np.maximum(t, self._earliest) - self._edges[piece], self._halves[piece]
        weights = np.zeros((count, len(t), _TERMS))
        free = np.empty((count, len(rates), len(t), rates.shape[2]))
        weights[0] = np.vander(since / halves - 1, _TERMS, increasing=True) * _RECIPROCALS
        free[0] = self._amplitudes[:, piece] * np.exp(np.maximum(rates * -since[:, None], _FADED))
        for order in range(1, count):
            weights[order, :, 1:] = weights[order - 1, :, :-1] / halves[:, None]
            free[order] = free[order - 1] * -rates
        terms = np.concatenate([_TERMS * piece[:, None] + _ORDERS] * count)
        summing = PointOperator(terms, weights.reshape(-1, _TERMS), self._series.shape[2])
        polynomials = summing.gather(self._series).reshape(len(rates), -1, count, len(t))
        found = free @ self._modes.shapes
        found += polynomials.transpose(2, 0, 3, 1)
        return found

    def _steps_at(self, t: Coordinates) -> Float64[ndarray, "mu time"]:
        """Times within which the solution changes smoothly."""
        ages = t - self._jumps[(self._jumps[1:] * ON_A_STOP).searchsorted(t)]
        steps = np.minimum(self._halves[self._ends.searchsorted(t)], ages.clip(min=self._earliest))
        return steps[None].repeat(len(self._start), axis=0)

    def _at(self, t: Coordinates, moved: float) -> State:
        u, rate, *change = self._derivatives(t, 3 if moved else 2)
        if not moved:
            return State(self._system, u, rate, t[None].repeat(len(u), axis=0))
        # Along the tangent, since a fast mode would overflow before the start of its piece.
        by = moved * self._steps_at(t)[..., None]
        return State(self._system, u + by * rate, rate + by * change[0], t + by[..., 0])

    def _telling_times(self) -> Coordinates:
        """Some in each piece, and the moment and the first output after each jump."""
        edges, jumps, outputs = self._edges, self._jumps, self._outputs
        following = outputs[outputs.searchsorted(jumps * ON_A_STOP, "right") % len(outputs)]
        within = edges[:-1, None] + 2 * self._halves[:, None] * _SHARES_IN_HISTORY
        settled = jumps + SETTLING_STEP * abs(following - jumps)
        return np.sort(np.concatenate([[0.0], settled, following, within.ravel()]))

    def run(self, apart: Callable[[Array], Array] | None) -> ElementRun:
        """With no `Accuracy.apart` to find its spans by, its history is only the start."""
        system, count = self._system, len(self._start)
        t, u, spans = np.zeros(1), self._start[:, None], np.zeros((count, 1))
        if apart is not None:
            t = self._telling_times()
            (u,) = self._derivatives(t, 1)
            u[:, 0] = self._start
            values = system.assembly.at_quadrature.gather(apart(u)).reshape(count, 1, -1)
            spans = values.max(axis=2) - values.min(axis=2)
        history = State(system, u, np.zeros(u.shape), t[None].repeat(count, axis=0))
        return ElementRun(history, self._at, self._steps_at, np.full(count, np.inf), spans)
