"""py-pde at the fastest grid, solver and step that meet the goal."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from timeit import repeat

import numpy as np
import pde
from pde.solvers.base import ConvergenceError, SolverBase
from scipy.integrate import odeint, solve_ivp
from scipy.sparse import diags_array

from .problems import CELLS, End, Problem, Tuned

Rate = Callable[[np.ndarray, float], np.ndarray]
Run = Callable[[], np.ndarray]

SUBSTEPS = np.unique(np.geomspace(1, 4000, 60).round().astype(int))
TOLERANCES = np.geomspace(10, 1e-4, 16)
"""As multiples of the goal."""
# A compiled stepper saves less than this factor on each of LSODA's calls to the right side.
MOST_CALLS_OVER_LSODA = 12
# At a fine tolerance LSODA cannot step through a jump, even one that it is told of.
RESTARTED = "LSODA restarted at the jump"


class _TooCostlyError(Exception):
    """A trial has called the right side too often to win."""


class _Counted(pde.PDEBase):
    """A compiled right side under py-pde's plain steppers, so that a trial compiles nothing."""

    def __init__(self, rate: Rate, most: float = np.inf) -> None:
        super().__init__()
        self.compiled, self.most, self.calls = rate, most, 0

    def rate(self, u: np.ndarray, t: float) -> np.ndarray:
        self.calls += 1
        if self.calls > self.most:
            raise _TooCostlyError
        return self.compiled(u, float(t))

    def evolution_rate(self, state: pde.ScalarField, t: float = 0) -> pde.ScalarField:
        return pde.ScalarField(state.grid, self.rate(np.ascontiguousarray(state.data), t))


def _condition(end: End, k: float) -> dict[str, object]:
    with suppress(ValueError):
        given = float(end.given)
        if end.fixed:
            return {"value": given}
        if not end.transfer:
            return {"derivative": given / k}
        return {"type": "mixed", "value": end.transfer / k, "const": given / k}
    if end.fixed:
        return {"value_expression": end.given}
    return {"type": "mixed_expression", "value": end.transfer / k, "const": f"({end.given}) / {k}"}


def _state(problem: Problem, cells: int) -> tuple[pde.PDE, pde.ScalarField]:
    k, c = problem.materials(cells)
    if problem.sphere:
        grid = pde.SphericalSymGrid(problem.layers[-1][0], cells)
    else:
        grid = pde.CartesianGrid([[problem.origin, problem.layers[-1][0]]], cells)
    rate, constants = f"{k[0] / c[0]} * laplace(u**{problem.power})", {}
    if len(problem.layers) > 1:
        # One-sided differences keep the flux across a joint, where the centred ones lose an order.
        rate = "ahead * d_dx_forward(u) - behind * d_dx_backward(u)"
        sides = {"ahead": k[1:], "behind": k[:-1]}
        constants = {
            n: pde.ScalarField(grid, v / c / problem.width(cells)) for n, v in sides.items()
        }
    rate += f" - {problem.speed} * d_dx(u)" if problem.speed else ""
    rate += f" - {problem.decay} * u" if problem.decay else ""
    axis = grid.axes[0]
    ends = {
        f"{axis}-": _condition(problem.left, k[0]),
        f"{axis}+": _condition(problem.right, k[-1]),
    }
    start = pde.ScalarField(grid, problem.initial(cells))
    return pde.PDE({"u": rate}, bc=ends, consts=constants), start


def _scipy(problem: Problem, rate: Rate, start: np.ndarray, method: str, tolerance: float) -> Run:
    """One call for all the times, with a banded Jacobian. py-pde's wrapper restarts at each."""
    times, accuracy = (
        np.r_[0, problem.t],
        {"rtol": 1e-10, "atol": tolerance * problem.goal * problem.span},
    )
    options = {"ml": 1, "mu": 1, "mxstep": 10**5, **accuracy}
    if method == "LSODA":
        return lambda: odeint(rate, start, times, tcrit=problem.jumps or None, **options)[1:]
    if method == RESTARTED:
        return partial(problem.in_stretches, rate, start, **options)
    band = diags_array([1.0] * 3, offsets=(-1, 0, 1), shape=(len(start),) * 2)

    def flipped(t: float, u: np.ndarray) -> np.ndarray:
        return rate(np.ascontiguousarray(u), float(t))

    arguments = (flipped, times[[0, -1]], start, method, problem.t)
    # BDF subtracts from memory that it has not yet filled, which can warn.
    quiet = np.errstate(invalid="ignore")(solve_ivp)
    return lambda: quiet(*arguments, jac_sparsity=band, **accuracy).y.T


def _stepped(problem: Problem, solver: SolverBase, start: pde.ScalarField, dt: float) -> Run:
    state = start.copy()
    stepper, data = solver.make_stepper(state, dt), start.data
    intervals = list(zip([0.0, *problem.t[:-1].tolist()], problem.t.tolist(), strict=True))

    def run() -> np.ndarray:
        frames = np.empty((len(intervals), len(data)))
        state.data[:], solver.info["dt"] = data, dt
        for index, interval in enumerate(intervals):
            stepper(state, *interval)
            frames[index] = state.data
        return frames

    return run


def _ladders(problem: Problem) -> Iterator[list[tuple[str, Callable[..., SolverBase], float]]]:
    """For each solver, its settings from the cheapest up, as (name, solver, first step)."""
    interval, close = float(problem.t[0]), {"maxerror": problem.goal * problem.span / 100}
    explicit = {"Euler": pde.EulerSolver, "Runge–Kutta": pde.RungeKuttaSolver}
    implicit = {
        "implicit Euler": partial(pde.ImplicitSolver, **close),
        "Crank–Nicolson": partial(pde.CrankNicolsonSolver, **close),
    }
    for name, solver in (explicit | implicit).items():
        yield [(f"{name}, {n * len(problem.t):,} steps", solver, interval / n) for n in SUBSTEPS]
    for name, solver in explicit.items():
        adaptive = partial(solver, adaptive=True)
        yield [
            (
                f"adaptive {name}",
                partial(adaptive, tolerance=share * problem.goal * problem.span),
                interval / 100,
            )
            for share in TOLERANCES
        ]


def _trials(
    problem: Problem, rate: Rate, start: pde.ScalarField, most: float
) -> Iterator[tuple[int, str, Callable[..., SolverBase], float]]:
    """The first setting of each of py-pde's solvers to meet the goal, after its count of calls."""
    for ladder in _ladders(problem):
        for name, solver, dt in ladder:
            counted = _Counted(rate, most)
            with (
                suppress(ConvergenceError, RuntimeError, _TooCostlyError),
                np.errstate(all="ignore"),
            ):
                frames = _stepped(problem, solver(counted, backend="numpy"), start, dt)()
                if problem.cell_error(frames) <= problem.goal:
                    most = min(most, 1.5 * counted.calls)
                    yield counted.calls, name, solver, dt
                    break
            # A long fixed step can spend its calls on iterations, so a shorter one may still win.
            if counted.calls > counted.most and (
                "adaptive" in name or problem.until / dt > counted.most / 8
            ):
                break


def tune(problem: Problem) -> Tuned | None:
    runs: dict[str, Run] = {}
    steppers, most = [], np.inf
    methods = [RESTARTED] * bool(problem.jumps) + ["LSODA", "BDF"]
    for cells in CELLS:
        # The same scheme in numpy rules out a hopeless grid without compiling for it.
        if (
            problem.cell_error(problem.finite_volumes(cells, problem.goal / 1000))
            > 2 * problem.goal
        ):
            continue
        equation, start = _state(problem, cells)
        rate = equation.make_pde_rhs(start, backend="numba")
        counted = _Counted(rate)
        floor = problem.cell_error(_scipy(problem, counted.rate, start.data, methods[0], 1e-2)())
        most = min(most, MOST_CALLS_OVER_LSODA * counted.calls)
        for method in methods if floor <= problem.goal else ():
            for tolerance in TOLERANCES:
                run = _scipy(problem, rate, start.data.copy(), method, tolerance)
                if (frames := run()).shape[0] == len(problem.t) and (
                    problem.cell_error(frames) <= problem.goal
                ):
                    runs[f"{cells} cells, {method}"] = run
                    break
        for calls, name, solver, dt in _trials(problem, rate, start, most):
            most = min(most, 1.5 * calls)
            make = partial(solver, equation, backend="numba")
            steppers.append((calls, f"{cells} cells, {name}", make, start, dt))
        # The grid now leaves room for the stepper's error, so a finer one would only cost more.
        if floor <= 0.8 * problem.goal:
            break
    # Compiling takes seconds, so only the steppers with the fewest calls enter the final.
    for _, name, make, start, dt in sorted(steppers, key=lambda found: found[0])[:2]:
        runs[name] = _stepped(problem, make(), start, dt)
    tuned = [Tuned(run, problem.cell_error(run()), name) for name, run in runs.items()]
    good = [found for found in tuned if found.error <= problem.goal]
    return min(good, key=lambda found: min(repeat(found.run, number=1, repeat=5)), default=None)
