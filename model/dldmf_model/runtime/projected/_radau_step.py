"""One Radau IIA step of a projected equation, compiled. `RadauStepper` has the method."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from ...support import Array, Doubles, Rows
from ._compiled import compiled
from ._program import run_program

_MOST_ITERATIONS = 8
_NEWTON_SHARE = 0.02  # Of the error that a step may make.


class StepEquations(NamedTuple):
    """One solution's share of a `ReducedSystem` and its `Program`, for one μ."""

    residual: Rows
    slopes: Rows
    entries: Rows
    first_input: int
    first_rate: int
    """Among the inputs."""
    inputs: Float64[ndarray, "_point unknown"]
    tests: Float64[ndarray, "test _point"]
    work: Float64[ndarray, "row stage"]
    fixed: Float64[ndarray, "2 test unknown"]


class StepMethod(NamedTuple):
    """A `RadauRule`, and what limits its steps."""

    nodes: Doubles
    slopes: Doubles
    error: Doubles
    shifts: Array
    to_modes: Array
    from_modes: Array
    weights: Float64[ndarray, " unknown"]
    """One over the error that is allowed in each coefficient."""
    longest: float
    horizon: float
    settles: bool
    """Whether a step too short to matter follows each jump, for the imposed values."""
    is_damped: bool
    is_linear: bool


@compiled
def radau_step(
    equations: StepEquations, method: StepMethod, y: Doubles, h: float, end: Doubles
) -> float:
    """Returns its error over what is allowed, or inf. `end` gets y, the fluxes and y's rate."""
    size, stages, tests = len(y), len(method.nodes), len(equations.tests)
    work, pairs = equations.work, len(method.shifts)
    first_rate = equations.first_input + equations.first_rate
    first_term = equations.first_input + len(equations.inputs)
    terms = work[first_term : first_term + equations.tests.shape[1]]
    change, correction = np.zeros((size, stages)), np.empty((size, stages))
    u, rate = np.empty((size, stages)), np.zeros((size, stages))
    factors, order = np.empty((pairs, size, size), np.complex128), np.empty((pairs, size), np.intp)
    right, matrices = np.empty((pairs, size), np.complex128), equations.fixed
    last = math.inf
    for iteration in range(_MOST_ITERATIONS):
        for i in range(size):
            for s in range(stages):
                u[i, s] = y[i] + change[i, s]
        np.dot(
            equations.inputs[: equations.first_rate], u, work[equations.first_input : first_rate]
        )
        np.dot(equations.inputs[equations.first_rate :], rate, work[first_rate:first_term])
        run_program(equations.residual, work.reshape(-1), stages)
        residual = np.dot(equations.tests, terms)
        if not iteration:
            matrices = _linearised(equations)
            for k in range(pairs):
                shift = method.shifts[k] / h
                for i in range(size):
                    for j in range(size):
                        factors[k, i, j] = matrices[0, i, j] + shift * matrices[1, i, j]
                _factor(factors[k], order[k])
        for k in range(pairs):
            for i in range(size):
                right[k, i] = 0
                for s in range(stages):
                    right[k, i] += method.to_modes[k, s] * residual[i, s]
            _substitute(factors[k], order[k], right[k])
        square = 0.0
        for i in range(size):
            for s in range(stages):
                correction[i, s] = 0.0
                for k in range(pairs):
                    correction[i, s] += (method.from_modes[s, k] * right[k, i]).real
                change[i, s] += correction[i, s]
                square += (correction[i, s] * method.weights[i]) ** 2
            for s in range(stages):
                rate[i, s] = 0.0
                for k in range(stages):
                    rate[i, s] += change[i, k] * method.slopes[k, s] / h
        found = math.sqrt(square / stages) / _NEWTON_SHARE
        if not found < 0.8 * last:
            return math.inf
        # What is left after a correction is about its size times its ratio to the one before.
        if method.is_linear or found * (min(2 * found / last, 1.0) if iteration else 1.0) <= 1:
            break
        if iteration == _MOST_ITERATIONS - 1:
            return math.inf
        last = found

    for i in range(size):
        end[i], end[tests + i] = y[i] + change[i, -1], rate[i, -1]
    for row in range(size, tests):  # Each flux takes the last correction too.
        end[row] = residual[row, -1]
        for i in range(size):
            end[row] += matrices[0, row, i] * correction[i, -1]
            for k in range(stages):
                end[row] += matrices[1, row, i] * correction[i, k] * method.slopes[k, -1] / h
    # The polynomial's last term is the error, less what stiffness removes of it within the step.
    for i in range(size):
        u[i, 0] = 0.0
        for s in range(stages):
            u[i, 0] += method.error[s] * change[i, s]
    for i in range(size):
        moment = 0.0
        for j in range(size):
            moment += matrices[1, i, j] * u[j, 0]
        right[0, i] = method.shifts[0] / h * moment
    _substitute(factors[0], order[0], right[0])
    square = 0.0
    for i in range(size):
        square += (right[0, i].real ** 2 + right[0, i].imag ** 2) * method.weights[i] ** 2
    return math.sqrt(square) if square < math.inf else math.inf


@compiled
def _linearised(equations: StepEquations) -> Doubles:
    """The stiffness and the mass, at the middle stage of the inputs that are in the work array."""
    if not len(equations.entries):
        return equations.fixed
    work, inputs, found = equations.work, equations.inputs, equations.fixed.copy()
    run_program(equations.slopes, work.reshape(-1), work.shape[1])
    for which in range(2):
        scaled, is_used = np.zeros((equations.tests.shape[1], inputs.shape[1])), False
        for entry in range(len(equations.entries)):
            first, count, term, trial = equations.entries[entry]
            if (trial >= equations.first_rate) == which:
                is_used = True
                for point in range(count):
                    slope = work[first + point, work.shape[1] // 2]
                    for i in range(inputs.shape[1]):
                        scaled[term + point, i] += slope * inputs[trial + point, i]
        if is_used:
            added = np.dot(equations.tests, scaled)
            for row in range(len(added)):
                for i in range(inputs.shape[1]):
                    found[which, row, i] += added[row, i]
    return found


@compiled
def _factor(matrix: Array, order: Rows) -> None:
    """LU with row exchanges, in place. At these sizes LAPACK's overhead exceeds its work."""
    size = len(matrix)
    for k in range(size):
        best, largest = k, 0.0
        for i in range(k, size):
            own = abs(matrix[i, k].real) + abs(matrix[i, k].imag)
            if own > largest:
                best, largest = i, own
        order[k] = best
        for j in range(size):
            matrix[k, j], matrix[best, j] = matrix[best, j], matrix[k, j]
        pivot = matrix[k, k]
        matrix[k, k] = inverse = pivot.conjugate() * (1 / (pivot.real**2 + pivot.imag**2))
        for i in range(k + 1, size):
            matrix[i, k] = factor = matrix[i, k] * inverse
            for j in range(k + 1, size):
                matrix[i, j] -= factor * matrix[k, j]


@compiled
def _substitute(factors: Array, order: Rows, right: Array) -> None:
    size = len(right)
    for i in range(size):
        right[i], right[order[i]] = right[order[i]], right[i]
        total = right[i]
        for j in range(i):
            total -= factors[i, j] * right[j]
        right[i] = total
    for i in range(size - 1, -1, -1):
        total = right[i]
        for j in range(i + 1, size):
            total -= factors[i, j] * right[j]
        right[i] = total * factors[i, i]
