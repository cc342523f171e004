"""Solving a steady finite-element system."""

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from ...spaces import ElementSystem
from ...support import Array, Coordinates
from .._budget import Budget
from ._solution import Accuracy, ElementRun, State

_NEWTON_ITERATIONS, _FALSE_TIME_STEPS, _HALVINGS = 60, 400, 40
_CONVERGED = 1e-4  # Of the error that is allowed.


def solve_steady(
    system: ElementSystem,
    guess: Float64[ndarray, "mu unknown"],
    accuracy: Accuracy,
    budget: Budget,
    *,
    is_careful: bool,
) -> ElementRun:
    """By Newton's method with damping, or where that fails by steps in a false time.

    If it `is_careful`, it takes those steps first. They lead to the stable state nearest the guess.
    """
    problem = _Steady(system, accuracy, budget)
    u, is_solved = guess[:, None], np.zeros(len(guess), bool)
    if not is_careful:
        u, is_solved = problem.newton(u)
    if not is_solved.all() and not system.assembly.terms.is_linear:
        again, is_solved_now = problem.newton(problem.relax(guess[:, None]))
        u, is_solved = np.where(is_solved[:, None, None], u, again), is_solved | is_solved_now
    history = State(system, u, np.zeros_like(u), problem.t)
    solved = np.where(is_solved[:, None, None], u, np.nan)

    def at(t: Coordinates, _: float) -> State:
        repeated = solved.repeat(len(t), axis=1)
        return State(system, repeated, np.zeros_like(repeated), np.zeros(repeated.shape[:2]))

    failed_at = np.where(is_solved, np.inf, 0.0)
    return ElementRun(
        history, at, lambda t: np.ones((len(u), len(t))), failed_at, problem.extent(u)[0]
    )


class _Steady:
    def __init__(self, system: ElementSystem, accuracy: Accuracy, budget: Budget) -> None:
        self._system, self._accuracy, self._budget = system, accuracy, budget
        self._assembly, self.t = system.assembly, np.zeros((len(system.mu), 1))

    def extent(self, u: Array) -> tuple[Array, Array]:
        """Each function's span and size."""
        values = self._assembly.at_quadrature.gather(self._accuracy.apart(u))
        values = values.reshape(len(u), len(self._assembly.spaces), -1)
        return np.ptp(values, axis=2), abs(values).max(axis=2)

    def _residual(self, u: Array, rate: Array | None = None) -> Array:
        self._budget.spend(u.size)
        return self._system.residual(u, np.zeros_like(u) if rate is None else rate, self.t)

    def _size(self, correction: Array, u: Array) -> Array:
        """Over what is allowed for the solution u."""
        allowed = self._accuracy.allowed(*self.extent(u))[0][:, None, self._assembly.field_of]
        found = (abs(self._accuracy.apart(correction)) / allowed).max(axis=(1, 2))
        return self._accuracy.worst_copy(np.nan_to_num(found, nan=np.inf, posinf=np.inf))

    def newton(self, u: Array) -> tuple[Array, Array]:
        """A step is halved until the correction after it is smaller (Deuflhard's test)."""
        is_open, is_solved = np.ones(len(u), bool), np.zeros(len(u), bool)
        for _ in range(_NEWTON_ITERATIONS):
            stiffness, _ = self._system.linearise(u, np.zeros_like(u), self.t)
            solve = self._assembly.pattern.factor(stiffness[:, None].copy())
            step = -solve(self._residual(u))
            whole, share = u + step, is_open * 1.0
            size = self._size(step, whole)
            is_open &= np.isfinite(size)
            for _ in range(_HALVINGS):
                trial = np.where(is_open[:, None, None], u + share[:, None, None] * step, u)
                left = self._size(solve(self._residual(trial)), whole)
                is_worse = is_open & ~(left <= (1 - share / 4) * size) & ~(left < 0.1)
                if not is_worse.any():
                    break
                share[is_worse] /= 2
            u = np.where(is_worse[:, None, None], u, trial)
            # Rounding may keep the last correction above the aim, but far below what is allowed.
            is_near = (left < _CONVERGED) | ((left < 0.1) & (left > size / 2))
            is_solved |= is_open & (share == 1) & is_near
            if not (is_open := is_open & ~is_solved & ~is_worse).any():
                break
        return u, is_solved

    def relax(self, u: Array) -> Array:
        """Linearly implicit Euler steps, which lengthen while they stay nearly linear."""
        stiffness, mass = self._system.linearise(u, np.zeros_like(u), self.t)
        shift = np.nan_to_num(abs(stiffness).max(axis=1) / abs(mass).max(axis=1), nan=1.0)
        shift = self._accuracy.worst_copy(np.where(shift > 0, shift, 1.0))[:, None, None]
        least = 1e-24 * shift
        for _ in range(_FALSE_TIME_STEPS):
            stiffness, mass = self._system.linearise(u, np.zeros_like(u), self.t)
            solve = self._assembly.pattern.factor(stiffness[:, None] + shift * mass[:, None])
            step = -solve(self._residual(u))
            left = solve(self._residual(u + step, shift * step))
            size, rest = self._size(step, u + step), self._size(left, u + step)
            is_good = (np.isfinite(size) & ((rest <= 0.2 * size) | (rest < 0.1)))[:, None, None]
            u = np.where(is_good, u + step - left, u)
            shift = np.where(is_good, shift / 3, shift * 2)
            if (shift < least).all():
                break
        return u
