"""One Radau IIA step of a projected equation, compiled. `RadauStepper` has the method."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float64, Int
from numpy import ndarray

from ...support import Array, Doubles, Rows
from ._compiled import compiled
from ._complex_lu import factor_complex, solve_complex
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


class Factors(NamedTuple):
    """The LU factors for each shift. A linear equation keeps them while its step stays the same."""

    parts: Float64[ndarray, "shift 2 unknown unknown"]
    """Real and imaginary."""
    order: Int[ndarray, "shift unknown"]
    step: Float64[ndarray, " 1"]


@compiled
def radau_step(
    equations: StepEquations,
    method: StepMethod,
    factors: Factors,
    y: Doubles,
    h: float,
    end: Doubles,
) -> float:
    """Returns its error over what is allowed, or inf. `end` gets y, the fluxes and y's rate."""
    size, stages, tests = len(y), len(method.nodes), len(equations.tests)
    pairs, matrices, last = len(method.shifts), equations.fixed, math.inf
    change, correction = np.zeros((size, stages)), np.empty((size, stages))
    u, rate, right = np.empty((size, stages)), np.zeros((size, stages)), np.empty((pairs, 2, size))
    for iteration in range(_MOST_ITERATIONS):
        for i in range(size):
            for s in range(stages):
                u[i, s] = y[i] + change[i, s]
        residual = _residual(equations, u, rate)
        if not iteration and not (method.is_linear and abs(h - factors.step[0]) <= 1e-12 * h):
            matrices, factors.step[0] = _linearised(equations), h
            for k in range(pairs):
                shift = method.shifts[k] / h
                for i in range(size):
                    for j in range(size):
                        factors.parts[k, 0, i, j] = (
                            matrices[0, i, j] + shift.real * matrices[1, i, j]
                        )
                        factors.parts[k, 1, i, j] = shift.imag * matrices[1, i, j]
                factor_complex(factors.parts[k], factors.order[k])
        for k in range(pairs):
            for i in range(size):
                total = 0j
                for s in range(stages):
                    total += method.to_modes[k, s] * residual[i, s]
                right[k, 0, i], right[k, 1, i] = total.real, total.imag
            solve_complex(factors.parts[k], factors.order[k], right[k])
        square = 0.0
        for i in range(size):
            for s in range(stages):
                correction[i, s] = 0.0
                for k in range(pairs):
                    weight = method.from_modes[s, k]
                    correction[i, s] += weight.real * right[k, 0, i] - weight.imag * right[k, 1, i]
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
    moments, shift = np.dot(matrices[1], np.dot(change, method.error)), method.shifts[0] / h
    for i in range(size):
        right[0, 0, i], right[0, 1, i] = shift.real * moments[i], shift.imag * moments[i]
    solve_complex(factors.parts[0], factors.order[0], right[0])
    square = 0.0
    for i in range(size):
        square += (right[0, 0, i] ** 2 + right[0, 1, i] ** 2) * method.weights[i] ** 2
    return math.sqrt(square) if square < math.inf else math.inf


@compiled
def _residual(equations: StepEquations, u: Doubles, rate: Doubles) -> Doubles:
    work, first, inputs = equations.work, equations.first_input, equations.inputs
    rates, terms = first + equations.first_rate, first + len(inputs)
    np.dot(inputs[: equations.first_rate], u, work[first:rates])
    np.dot(inputs[equations.first_rate :], rate, work[rates:terms])
    run_program(equations.residual, work.reshape(-1), work.shape[1])
    found = np.dot(equations.tests, work[terms : terms + equations.tests.shape[1]])
    by_stiffness, by_mass = np.dot(equations.fixed[0], u), np.dot(equations.fixed[1], rate)
    for i in range(len(found)):
        for s in range(found.shape[1]):
            found[i, s] += by_stiffness[i, s] + by_mass[i, s]
    return found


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
