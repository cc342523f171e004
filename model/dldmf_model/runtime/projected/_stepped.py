"""Any other projected equation, by adaptive Radau IIA steps that end on every sample and output."""

import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from ...solvers import SETTLING_STEP, radau_rule
from ...spaces import ElementSystem
from ...support import Coordinates, Doubles, MuBatch, Rows
from ._compiled import compiled, next_piece
from ._program import Program
from ._radau_step import Factors, StepEquations, StepMethod, radau_step
from ._system import ReducedSystem

_STAGES, _LOOSENESS = (4, 3), (1.0, 0.5)
"""Both are for the answer, and then for the checking solution."""
_MOST_STEPS = 5000  # Between two samples or outputs.
_FIRST_SHARE = 0.125  # Of the time from a jump to the next sample or output.
_SMALLEST_STEP = 1e-11


class RadauDynamics:
    """Its vector is laid out as the system's solutions are."""

    def __init__(
        self,
        system: ReducedSystem,
        both: Sequence[tuple[StepEquations, StepMethod]],
        scales: Doubles,
    ) -> None:
        self._system, self._both = system, both
        self.leaving = np.diag(np.r_[np.ones(system.flux[0].start), scales, scales])

    def begin(self, latent: Float64[ndarray, " both"]) -> Float64[ndarray, " own"]:
        return np.concatenate([latent, np.zeros(self._system.width - len(latent))])

    def advance(
        self, own: Doubles, now: float, times: Coordinates, samples: Doubles, layout: Rows
    ) -> Float64[ndarray, "time own"]:
        system, found = self._system, np.full((len(times), len(own)), np.nan)
        for which, (equations, method) in enumerate(self._both):
            y, places = own[system.latent[which]], layout if which else layout.copy()
            parts = (system.latent, system.rates, system.flux)
            columns = tuple(part[which].start for part in parts)
            # Threads share the equations, so each call has a work array of its own.
            private = equations._replace(work=equations.work.copy())
            _march(private, method, y, now, times, samples, places, found, columns)
        own[:] = found[-1]
        return found


class Stepper:
    """Makes the `RadauDynamics` of one system."""

    def __init__(self, system: ReducedSystem) -> None:
        self._system, self._program = system, Program(system)
        spans, fields = system.projection.spans, len(system.spec.fields)
        # An auxiliary unknown's errors matter only through the fields'.
        self._weights = np.r_[1 / spans[:fields], np.zeros(system.unknowns - fields)]
        self._parts = [
            (self._program.inputs[:, :size].copy(), self._program.tests[system.rows(size)].copy())
            for size in system.sizes
        ]
        has_mass = all(own.mass != 0.0 for own in system.terms.weak.transport)
        self._settles = bool(system.is_imposed.any()) or not has_mass

    def dynamics(
        self, mu: MuBatch, accuracy: float, longest: Sequence[float]
    ) -> list[RadauDynamics]:
        """`accuracy` is that of a step, as a share of each field's typical span."""
        system, program, found = self._system, self._program, []
        whole, terms = ElementSystem(system.assembly, mu), system.terms
        fixed, scales = system.fixed_matrices(whole), system.scales(whole)[:, system.sizes[0] :]
        for row, column in enumerate(program.columns(whole)):
            both = []
            for which, size in enumerate(system.sizes):
                rule = radau_rule(_STAGES[which])
                equations = StepEquations(
                    program.residual,
                    program.slopes,
                    program.entries,
                    program.first_input,
                    program.first_rate,
                    *self._parts[which],
                    column[:, None].repeat(rule.stages, axis=1),
                    np.ascontiguousarray(fixed[:, row][:, system.rows(size), :size]),
                )
                method = StepMethod(
                    rule.nodes,
                    np.ascontiguousarray(rule.slopes.T),
                    rule.end_and_error[1],
                    rule.shifts,
                    np.ascontiguousarray(rule.to_modes),
                    np.ascontiguousarray(rule.from_modes),
                    np.resize(self._weights, size) / (accuracy * _LOOSENESS[which]),
                    longest[row],
                    system.spec.horizon,
                    self._settles,
                    terms.weak.is_parabolic,
                    terms.is_linear and not terms.varying_entries,
                )
                both.append((equations, method))
            found.append(RadauDynamics(system, both, scales[row]))
        return found


@compiled
def _march(
    equations: StepEquations,
    method: StepMethod,
    y: Doubles,
    now: float,
    times: Doubles,
    samples: Doubles,
    layout: Rows,
    found: Doubles,
    columns: tuple[int, ...],
) -> None:
    """Write y, its rate and the fluxes into `found`, from those columns on, until it fails."""
    size, stages, work = len(y), len(method.nodes), equations.work
    values, slopes = np.empty(len(layout)), np.empty(len(layout))
    end_state = np.empty(size + len(equations.tests))
    factors = Factors(
        np.empty((len(method.shifts), 2, size, size)),
        np.empty((len(method.shifts), size), np.intp),
        np.zeros(1),
    )
    wanted, after_jump = math.inf, _FIRST_SHARE
    reached = np.full(len(layout), np.nan)
    for index in range(len(times)):
        while True:
            begun = now
            end = next_piece(samples, layout, now, times[index], values, slopes)
            has_jumped = False
            for j in range(len(layout)):
                has_jumped |= not abs(values[j] - reached[j]) <= 1e-9 * abs(values[j])
                reached[j] = values[j] + slopes[j] * (end - now)
            is_settling = end == now or (method.settles and (has_jumped or wanted == math.inf))
            if end > now and (has_jumped or wanted == math.inf):
                has_jumped, wanted = True, min(wanted, after_jump * (end - now))
            for _ in range(_MOST_STEPS):
                left = end - now
                h = min(wanted, method.longest)
                h = left if left < 1.1 * h else min(h, left / 2)
                if is_settling:
                    h = SETTLING_STEP * (left or SETTLING_STEP * method.horizon)
                for s in range(stages):
                    work[0, s] = now + h * method.nodes[s]
                    for j in range(equations.first_input - 1):
                        work[1 + j, s] = values[j] + slopes[j] * (work[0, s] - begun)
                error = radau_step(equations, method, factors, y, h, end_state)
                if has_jumped and method.is_damped and not is_settling:
                    # A jump is as rough on any scale, but diffusion removes what this step misses.
                    error *= h / left
                factor = min(max(0.9 * (error + 1e-30) ** (-1 / stages), 0.1), 5.0)
                if error <= 1 or (is_settling and error < math.inf):
                    for i in range(size):
                        y[i] = end_state[i]
                    if is_settling:
                        is_settling = False
                    else:
                        wanted = max(h * factor, wanted if h == left and wanted < math.inf else 0.0)
                        if has_jumped:
                            after_jump, has_jumped = min(h * factor / left, 1.0), False
                        now = end if h == left else now + h
                    if now == end:
                        break
                else:
                    wanted = h * factor
                    if is_settling or not wanted > _SMALLEST_STEP * (end - begun):
                        return
            if now < end:
                return
            if end == times[index]:
                break
        for i in range(size):
            found[index, columns[0] + i] = y[i]
            found[index, columns[1] + i] = end_state[len(equations.tests) + i]
        for i in range(len(equations.tests) - size):
            found[index, columns[2] + i] = end_state[size + i]
