"""FiPy at the fewest steps, and then the fewest cells, that meet the goal."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise, product

import fipy
import numpy as np
from fipy.solvers.scipy import LinearLUSolver

from .problems import CELLS, Problem, Tuned

MOST_STEPS = 300

Step = tuple[float, float, bool]
"""A step's start, its end, and whether it is backward Euler and not Crank–Nicolson."""
Plan = tuple[tuple[Step, ...], ...]
Run = Callable[[Plan], Iterator[np.ndarray]]


def _plan(problem: Problem, first: int, grading: float, damped: bool) -> Plan:
    """The steps to each output time. Their number falls with the time since the last jump."""
    plan, since = [], 0
    for start, end in pairwise([0.0, *problem.t]):
        since = 1 if start in (0, *problem.jumps) else since + 1
        shares = np.linspace(0, 1, int(np.ceil(first / since**grading)) + 1)
        times = start + (end - start) * shares ** (2 if grading and since == 1 else 1)
        steps = [(before, after, False) for before, after in pairwise(times)]
        if damped and since == 1:
            # Crank–Nicolson rings after a jump, unless it starts with two implicit half steps.
            steps[:1] = [(*half, True) for half in pairwise(np.linspace(*times[:2], 3))]
        plan.append(tuple(steps))
    return tuple(plan)


def _solver(problem: Problem, cells: int) -> Run:
    mesh = (fipy.SphericalGrid1D if problem.sphere else fipy.Grid1D)(
        nx=cells, dx=problem.width(cells)
    )
    (k, c), (gain, loss) = problem.materials(cells), problem.exchange(cells)
    start, solver = problem.initial(cells), LinearLUSolver(tolerance=1e-10, criterion="initial")
    u, source = fipy.CellVariable(mesh, value=start), fipy.CellVariable(mesh, value=0.0)
    diffusivity = fipy.FaceVariable(mesh, value=k)
    # Each term costs time to assemble, so those that vanish are left out.
    rate = fipy.DiffusionTerm(diffusivity)
    if loss.any():
        rate -= fipy.ImplicitSourceTerm(fipy.CellVariable(mesh, value=loss))
    if problem.speed:
        rate -= fipy.CentralDifferenceConvectionTerm((problem.speed,))
    if problem.left.given != "0" or problem.right.given != "0":
        rate += source
    equation = fipy.TransientTerm(fipy.CellVariable(mesh, value=c)) == rate

    def run(plan: Plan) -> Iterator[np.ndarray]:
        now, trend = start, 0.0
        for steps in plan:
            for before, after, implicit in steps:
                # Crank–Nicolson is half an implicit step, extrapolated, so it needs no more terms.
                dt, ends = after - before, (problem.left.at, problem.right.at)
                share, inside = 1 if implicit else 0.5, (before + dt / 1e6, after - dt / 1e6)
                given = [at(inside[1]) if implicit else sum(map(at, inside)) / 2 for at in ends]
                u.value, source.value = now, given @ gain
                if problem.power > 1:
                    ahead = np.pad(np.maximum(now + share * dt * trend, 0), 1, "edge")
                    mean = (ahead[1:] + ahead[:-1]) / 2
                    diffusivity.value = k * problem.power * mean ** (problem.power - 1)
                equation.solve(u, solver=solver, dt=share * dt)
                trend = (u.value - now) / (share * dt)
                now = now + dt * trend
            yield now

    return run


def tune(problem: Problem) -> Tuned | None:
    """A step costs about the same on any of these meshes, so the steps are chosen first."""
    firsts = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96)
    plans = {_plan(problem, *s): None for s in product(firsts, (0, 0.5, 1, 2), (False, True))}
    fine = _solver(problem, round(1200 * (1e-3 / problem.goal) ** 0.3 / 3) * 3)
    for plan in sorted(plans, key=lambda plan: sum(map(len, plan))):
        if (steps := sum(map(len, plan))) > MOST_STEPS:
            break
        if not _meets_goal(problem, fine, plan):
            continue
        for cells in CELLS[1::3]:
            if _meets_goal(problem, run := _solver(problem, cells), plan):
                frames = partial(_frames, run, plan)
                return Tuned(frames, problem.cell_error(frames()), f"{cells} cells, {steps} steps")
    return None


def _meets_goal(problem: Problem, run: Run, plan: Plan) -> bool:
    """This stops at the first time that misses the goal, which keeps the search short."""
    return all(
        problem.cell_error(frame[None], index) <= problem.goal
        for index, frame in enumerate(run(plan))
    )


def _frames(run: Run, plan: Plan) -> np.ndarray:
    return np.array(list(run(plan)))
