import numpy as np
import pytest

from benchmarks import cdr as protocol
from benchmarks import flow
from dldmf_model.problem import EvaluationPoints, Goal, Output
from dldmf_model.solvers import Task, make_solver
from dldmf_model.solvers.spectral._stepping import step
from dldmf_model.spaces import initial_spectrum, make_basis
from dldmf_model.spaces._periodic_system import PeriodicSystem
from tests.support import by_solver, error_by_time, spec_of

X = protocol.X
CDR_PARAMETERS = "\n".join(f"{name} = {{ range = [0, 20] }}" for name in ("beta", "nu", "rho"))
SMOOTH_CDR = spec_of(
    "-beta * u_x + nu * u_xx + rho * u * (1 - u)", "0.5 + 0.3 * sin(x)", parameters=CDR_PARAMETERS
)


def solve(spec, mu, t, accuracy, x=X, y=None, field=0):
    return by_solver(spec, mu, t, accuracy, x, y, field)


def burgers(x, t):
    """The Cole–Hopf transform of 2 + exp(−t/2) cos x."""
    return np.exp(-t / 2) * np.sin(x) / (2 + np.exp(-t / 2) * np.cos(x))


@pytest.mark.parametrize(
    ("equation", "initial", "exact"),
    [
        ("a * u_xx - 3 * u_x", "sin(2 * x)", lambda x, t: np.exp(-2 * t) * np.sin(2 * x - 6 * t)),
        ("-a * u_xxx", "cos(2 * x)", lambda x, t: np.cos(2 * x + 4 * t)),
        ("-a * u_xxxx", "cos(x)", lambda x, t: np.exp(-t / 2) * np.cos(x)),
        ("a * u_xx - u * u_x", "sin(x) / (2 + cos(x))", burgers),
        ("-u_x + cos(x) + a", "sin(x)", lambda x, t: np.sin(x) + t / 2),
        ("cos(40 * t) + 0 * a", "1", lambda x, t: 1 + np.sin(40 * t) / 40 + 0 * x),
    ],
)
def test_closed_forms(equation, initial, exact):
    t = np.array([2.0, 0.0, 0.37, 2.0, 1e-9])
    u, estimate = solve(spec_of(equation, initial), [[0.5]], t, 1e-7)
    assert estimate[0] <= 1e-7
    assert error_by_time(u[0], exact(X, t[:, None])) <= 1e-7


@pytest.mark.parametrize(
    ("source", "total"),
    [
        ("step(t - 0.613) * step(0.619 - t)", 0.006),
        ("exp(-((x - 1.0144) / 0.003)^2)", 0.003 * np.sqrt(np.pi) / (2 * np.pi)),
    ],
    ids=["in time", "in space"],
)
def test_a_narrow_source_is_not_passed_over(source, total):
    u, estimate = solve(spec_of(f"a * u_xx + 100 * {source}", "1"), [[1.0]], [1.0], 1e-3)
    assert estimate[0] <= 1e-3
    assert u.mean() == pytest.approx(1 + 100 * total, abs=2e-3)


def test_coupled_fields_that_move_at_different_speeds():
    spec = spec_of({"u": "-a * u_x", "v": "-2 * v_x + u_x"}, {"u": "sin(x)", "v": "sin(x)"})
    t = np.array([0.5, 3.0])
    v, _ = solve(spec, [[1.0]], t, 1e-7, field=1)
    assert error_by_time(v[0], np.sin(X - t[:, None])) <= 1e-7


def test_a_kink_is_refined_until_it_meets_the_accuracy(cdr):
    mu, t = [[25, 0, 30], [0, 0, 1], [7, 1e-4, 3], [30, 25, 0]], [0, 0.05, 0.4, 3, 20]
    u, estimate = solve(cdr.spec, mu, t, 1e-4)
    assert (estimate <= 1e-4).all()
    assert (error_by_time(u, protocol.truth(mu, t)) <= 1e-4).all()


def test_a_notch_narrower_than_any_basis_is_followed_along_characteristics():
    spec = spec_of("-a * u_x + 15 * u * (1 - u)", "1 + sin(x)")
    t = [0.1, 0.7, 1.5]
    u, estimate = solve(spec, [[3.0]], t, 1e-5)
    assert estimate[0] <= 1e-5
    assert error_by_time(u, protocol.truth([[3, 0, 15]], t, protocol.sine)) <= 1e-5


def test_a_notch_that_every_basis_smooths_away_is_not_taken_for_converged():
    mu, t = [[0, 0, 4.45]], [0.45, 3.7]
    u, _ = solve(spec_of("a * u * (1 - u)", "1 + sin(x)"), [[4.45]], t, 2.5e-3)
    assert error_by_time(u, protocol.truth(mu, t, protocol.sine)) <= 2.5e-3


def test_taylor_green_decay_and_its_velocity():
    derived = '[derived]\npsi = "inverse_laplacian(-u)"\nvx = "psi_y"\nvy = "-psi_x"'
    derived += '\nspeed2 = "vx^2 + vy^2"'
    spec = spec_of(
        "a * (u_xx + u_yy) - vx * u_x - vy * u_y",
        "2 * sin(x) * sin(y)",
        y='[0, "4 * pi"]',
        more=derived,
    )
    x, y, t = np.linspace(0, 7, 9), np.linspace(-3, 7, 5), np.array([0.5, 3.0])
    decay = np.exp(-2 * 0.1 * t)[:, None, None]
    vx, vy = decay * np.outer(np.sin(x), np.cos(y)), -decay * np.outer(np.cos(x), np.sin(y))
    exact = {0: 2 * decay * np.outer(np.sin(x), np.sin(y)), 2: vx, 3: vy, 4: vx**2 + vy**2}
    for field, values in exact.items():
        np.testing.assert_allclose(
            solve(spec, [[0.1]], t, 1e-7, x, y, field)[0][0], values, atol=1e-7
        )


def test_navier_stokes_agrees_with_exponax(store):
    spec, x = store.read("navier-stokes").spec, np.arange(64) / 64
    exact = flow.truth(np.array([1200.0]), np.array([0.0, 5.0, 10.0]))
    u, _ = solve(spec, [[1200.0]], [0, 5, 10], 1e-5, x, x)
    assert protocol.relative_l2(u, exact) <= 1e-5


def test_steps_are_fourth_order_with_convection_and_reaction():
    basis, mu = make_basis(SMOOTH_CDR, 32), np.array([[19.0, 0.0, 3.0]])
    system, start = (
        PeriodicSystem(SMOOTH_CDR, basis, mu),
        initial_spectrum(SMOOTH_CDR, basis, mu)[:, None],
    )
    u0 = basis.to_grid(start)
    exact = u0 / (u0 + (1 - u0) * np.exp(-3))
    counts, errors = [16, 32, 64], []
    for count in counts:
        u, size = start, np.full((1, 1), 1 / count)
        for index in range(count):
            u = step(system, u, index * size, size)[0]
        errors.append(np.abs(basis.to_grid(u) - exact).max())
    assert -np.polyfit(np.log(counts), np.log(errors), 1)[0] == pytest.approx(4, abs=0.2)


def test_agrees_with_exponax():
    jax = pytest.importorskip("jax")
    exponax = pytest.importorskip("exponax")
    beta, nu, rho, end, steps = 19.0, 1.0, 18.0, 0.2, 400
    with jax.enable_x64():
        # In the moving frame: with convection, exponax's steppers are only first order.
        stepper = exponax.stepper.reaction.FisherKPP(
            1, 2 * np.pi, len(X), end / steps, diffusivity=nu, reactivity=rho, order=4
        )
        still = np.asarray(exponax.repeat(stepper, steps)(0.5 + 0.3 * np.sin(X)[None]))
    u, _ = solve(SMOOTH_CDR, [[beta, nu, rho]], [end], 1e-8, x=X + beta * end)
    assert error_by_time(u[0], still) <= 1e-8


def test_a_blow_up_fails_its_own_row_alone():
    u, estimate = solve(spec_of("a * u^2", "1"), [[0.25], [2.0], [0.5]], [1.0], 1e-6)
    assert (estimate <= 1e-6).tolist() == [True, False, True]
    np.testing.assert_allclose(u[[0, 2], 0, 0], [4 / 3, 2], rtol=1e-6)


@pytest.mark.parametrize(
    ("equation", "initial"),
    [
        ("-a * u_xx", "exp(sin(x))"),
        ("-a * u_x + 1e-12 * u_xx", "sign(sin(x))"),
        ("-a * u_x * 1e15", "sin(x)"),
    ],
    ids=["backward diffusion", "too sharp", "moved farther than float64 can place it"],
)
def test_what_cannot_be_resolved_does_not_converge(equation, initial):
    assert solve(spec_of(equation, initial), [[1.0]], [1.0], 1e-4)[1][0] > 1e-4


def test_a_reaction_at_rest_does_not_limit_the_step():
    steps, where = [], EvaluationPoints.grid(np.array([1e9]), X)
    solved = make_solver(SMOOTH_CDR, [1.0]).solve(
        np.array([[0, 1, 20.0]]),
        Task(where, [Output(0)], [Goal(1e-4, 1e-4)], lambda: steps.append(1)),
    )
    assert solved.results[0].value == pytest.approx(1)
    assert len(steps) < 400


@pytest.mark.parametrize(
    "pulse",
    [
        "step(t - a) * step(a + 1e-4 - t) * 1e4 * sin(x)",
        "sin(x) * step(t - a) * step(a + 1e-4 - t) * 1e4",
        "sin(x) * exp(-((t - a) / 1e-4)^2) * 1e4 / sqrt(pi)",
    ],
)
def test_a_short_pulse_is_not_stepped_over(pulse):
    mu, x = np.array([[0.31234], [0.70071]]), np.linspace(0, 6, 7)
    u, error = solve(spec_of(f"u_xx + {pulse}", "0"), mu, [1.0], 1e-3, x)
    assert error.max() <= 1e-3
    np.testing.assert_allclose(u[:, 0], np.exp(mu - 1) * np.sin(x), atol=2e-3)


def test_an_infinite_robin_factor_fails_its_own_row_alone():
    ends = '[boundary.u]\nleft = { slope = "0" }\nright = { slope = "-u / a" }'
    _, error = solve(spec_of("u_xx", "1", x="[0, 1]", more=ends), [[1], [0]], [1], 1e-3, [1])
    assert (error[0].item() <= 1e-3, error[1].item()) == (True, np.inf)


def test_characteristics_do_not_step_over_a_short_pulse():
    spec = spec_of("1e4 * step(t - a) * step(a + 1e-4 - t)", "abs(x - pi)^0.5")
    x = np.array([1.0, np.pi, 5.0])
    u, error = solve(spec, [[0.31234]], [1], 1e-6, x)
    assert error.item() <= 1e-6
    np.testing.assert_allclose(u.ravel(), 1 + abs(x - np.pi) ** 0.5, atol=1e-6)
