"""The contracts of `Solver` and `Output`, for every solver and every kind of output.

Each solves u_t = ν u_xx − β u_x from 1 + sin x, which is 1 + exp(−ν t) sin(x − β t).
"""

import numpy as np
import pytest

import dldmf_model
from dldmf_model.problem import EvaluationPoints, Goal, Output, Reduction
from dldmf_model.solvers import Task, make_solver
from tests.support import spec_of

MU = np.array([[3.0, 0.5, 0.0], [1.0, 1.5, 0.0]])
T, X = np.array([0.6, 0.1, 0.6]), np.array([4.0, 0.5, 2.0, 6.0])
GOAL = Goal(1e-3, 1e-3)
PARAMETERS = "\n".join(f"{name} = {{ range = [0, 20] }}" for name in ("beta", "nu", "rho"))
EXACT = "1 + exp(-nu * t) * sin(-beta * t)"
ENDS = f'[boundary.u]\nleft = {{ value = "{EXACT}" }}\nright = {{ value = "{EXACT}" }}'


def numerical(more=""):
    equation = "nu * u_xx - beta * u_x + rho * u^2"
    return make_solver(spec_of(equation, "1 + sin(x)", parameters=PARAMETERS, more=more), [1.0])


SOLVERS = {
    "periodic": numerical,
    "bounded": lambda: numerical(ENDS),
    "surrogate": lambda: dldmf_model.load("cdr-sine", device="cpu").surrogate,
}


@pytest.fixture(scope="module", params=SOLVERS)
def solver(request):
    return SOLVERS[request.param]()


def exact(output, t, x):
    """[mu, time, point]"""
    beta, nu, t = MU[:, :1, None], MU[:, 1:2, None], t[:, None]
    sine, cosine = (np.exp(-nu * t) * wave(x - beta * t) for wave in (np.sin, np.cos))
    by_variable = {None: 1 + sine, "x": cosine, "t": -nu * sine - beta * cosine}
    return (by_variable | {"beta": -t * cosine, "nu": -t * sine})[output.along]


def reduced(output, t):
    x = np.linspace(0, 2 * np.pi, 20_000, endpoint=False)
    values, sign = exact(output, t, x), output.reduction.sign
    if not sign:
        return values.mean(axis=2) * (2 * np.pi if output.reduction.kind == "integral" else 1)
    place = (sign * exact(Output(0), t, x)).argmax(axis=2, keepdims=True)
    return np.take_along_axis(values, place, 2)[..., 0]


@pytest.mark.parametrize("kind", [None, "mean", "integral", "min", "max"])
def test_every_kind_of_output_has_its_value_span_and_error(solver, kind):
    variables = {None: ("t", None, "beta", "x"), "min": (None, "nu"), "max": (None, "nu")}.get(
        kind, [None]
    )
    outputs = [Output(0, along, kind and Reduction(kind)) for along in variables]
    where = EvaluationPoints.grid(T) if kind else EvaluationPoints.grid(T, X)
    solved = solver.solve(MU, Task(where, outputs, [GOAL] * len(outputs)))
    assert not solved.failures
    gain = 2 * np.pi if kind == "integral" else 1
    for index, output in enumerate(outputs):
        error = abs(
            solved.values[index, :, 0] - (reduced(output, T) if kind else exact(output, T, X))
        )
        span = np.ptp(exact(output, np.linspace(0, 1, 200), np.linspace(0, 7, 900)), axis=(1, 2))
        assert ((2e-3 if solved.results else 0.05) * gain * span >= error.T).all()
        if solved.results:
            result = solved.results[index]
            assert (gain * result.error[:, 0].T + 1e-7 >= error.T).all()
            assert (result.excess(GOAL) <= 1).all()
            assert (result.span <= 1.001 * span).all()


def test_a_row_is_the_same_alone_and_at_scattered_points(solver):
    grid = solver.solve(MU, Task(EvaluationPoints.grid(T, X), [Output(0)], [GOAL])).values
    points = EvaluationPoints(T[:, None], [X[:3, None]])
    alone = solver.solve(MU[1:], Task(points, [Output(0)], [GOAL])).values
    np.testing.assert_allclose(alone.ravel(), grid[0, 1, 0].diagonal(), atol=2e-3)


def test_a_row_that_blows_up_does_not_disturb_the_others(solver):
    mu = np.array([MU[0], [1, 1, 9], MU[1]])
    solved = solver.solve(mu, Task(EvaluationPoints.grid(T, X), [Output(0)], [GOAL]))
    assert list(solved.failures) == ([1] if solved.results else [])
    np.testing.assert_allclose(solved.values[0, ::2, 0], exact(Output(0), T, X), atol=5e-3)


def test_long_work_can_be_cancelled(solver):
    def cancel():
        raise InterruptedError

    task = Task(EvaluationPoints.grid(np.linspace(0, 1, 600), X), [Output(0)], [GOAL], cancel)
    with pytest.raises(InterruptedError):
        solver.solve(MU, task)
