"""Linear diffusion by its modes, which is exact in time, against closed forms."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from dldmf_model.solvers.elements import _runs
from dldmf_model.solvers.elements._superposition import _TERMS, _particular
from tests.support import bounded, untrained

X, CLOSED, HELD = (
    np.linspace(0, 1, 11),
    "left slope 0; right slope 0",
    "left value 0; right value 0",
)
WAVES = (np.arange(2000)[:, None, None] + 0.5) * np.pi


@pytest.fixture
def marches(monkeypatch):
    """It has an entry for each run that took steps."""
    calls, march = [], _runs.march
    monkeypatch.setattr(_runs, "march", lambda *given: calls.append(1) or march(*given))
    return calls


def assert_honest(solution, truth, tolerance):
    error, span = abs(solution.u - truth).max(), np.ptp(truth)
    assert error <= tolerance * span
    assert error <= np.max(solution.error_absolute)


def after_a_step(age):
    """[age, x], of u_t = u_xx with a closed left end, once the right one is raised to 1."""
    age = np.asarray(age)[:, None]
    terms = 2 * np.sin(WAVES) / WAVES * np.cos(WAVES * X) * np.exp(-(WAVES**2) * abs(age))
    return (age > 0) * (1 - terms.sum(axis=0))


@pytest.mark.parametrize("rate", [-0.5, 0, 1e-9, 0.999, 1.001, 30, 1e14])
def test_a_mode_s_polynomial_solves_its_equation(rate):
    load = np.cos(np.arange(8.0))
    with np.errstate(all="ignore"):
        found = _particular(np.full((1, 1, 1), rate, float), load.reshape(-1, 1, 1, 1)).ravel()
    wanted = np.pad(load, (0, _TERMS - 1 - len(load)))
    np.testing.assert_allclose(found[1:] + rate * found[:-1], wanted, atol=1e-13)


@pytest.mark.parametrize("tolerance", [1e-2, 1e-4])
def test_a_value_that_is_switched_on_and_off(marches, tolerance):
    ends = "left slope 0; right value step(t - 0.25) * step(0.5 - t)"
    t = np.array([0.1, 0.251, 0.3, 0.499, 0.51, 1])
    found = untrained(bounded("u_t = u_xx", ends, "0")).solve([1], x=X, t=t, tolerance=tolerance)
    assert_honest(found, after_a_step(t - 0.25) - after_a_step(t - 0.5), tolerance)
    assert not marches


def test_each_mu_of_a_batch_has_its_own_switch():
    model = untrained(bounded("u_t = u_xx", "left slope 0; right value step(t - a / 4)", "0"))
    t = np.array([0.2, 0.6, 1])
    for count in (3, 12):
        mu = np.linspace(0.5, 2, count)
        found = model.solve(mu[:, None], x=X, t=t, tolerance=1e-4)
        assert_honest(found, np.array([after_a_step(t - a / 4) for a in mu]), 1e-4)


@pytest.mark.parametrize("sign", ["", "-"])
@pytest.mark.parametrize("frequency", [1, 200])
def test_a_thermal_wave_and_its_rate_and_flux(marches, frequency, sign):
    k, t = np.sqrt(frequency / 2), np.linspace(0.1, 1, 7)
    wave = f"exp(-{k} * x) * cos({frequency} * t - {k} * x)"
    ends = f"left value {wave.replace('* x', '* 0')}; right value {wave.replace('* x', '* 1')}"
    model = untrained(bounded(f"{sign}u_t = {sign}div(grad(u))", ends, wave.replace("* t", "* 0")))
    truth = np.exp(1j * frequency * t[:, None] - (1 + 1j) * k * X)
    assert_honest(model.solve([1], x=X, t=t, tolerance=1e-6), truth.real, 1e-6)
    rate = model.jacobian([1], x=X, t=t, derivatives=["t"], derivative_tolerance=1e-5).du_dt
    assert abs(rate - (1j * frequency * truth).real).max() <= 2e-5 * frequency
    flux = model.solve([1], t=t, reduce="flux", over="left", tolerance=1e-5)
    assert_honest(flux, ((1 + 1j) * k * truth[:, 0]).real, 1e-5)
    assert not marches


def test_a_source_between_closed_ends_and_its_jacobian(marches):
    model = untrained(bounded("u_t = a * u_xx + cos(3 * t) + a * cos(pi * x)", CLOSED, "300"))
    mu, t = np.linspace(0.5, 2, 70)[:, None], np.array([1e-3, 0.1, 1])
    decay, shape = np.exp(-(np.pi**2) * mu * t)[..., None], np.cos(np.pi * X)
    truth = 300 + np.sin(3 * t)[:, None] / 3 + (1 - decay) / np.pi**2 * shape
    assert_honest(model.solve(mu, x=X, t=t, tolerance=1e-7), truth, 1e-7)
    slope, found = (
        t[:, None] * decay * shape,
        model.jacobian(mu, x=X, t=t, derivative_tolerance=1e-3),
    )
    assert abs(found.jacobian.reshape(slope.shape) - slope).max() <= 1e-4 * np.ptp(slope)
    assert not marches


@pytest.mark.parametrize(
    ("equation", "rate"),
    [
        ("u_t = a * u_xx", lambda a: a * np.pi**2),
        ("a * u_t = u_xx", lambda a: np.pi**2 / a),
        ("u_t = u_xx - a * u", lambda a: np.pi**2 + a),
        ("u_t = u_xx - 1e-6 * a * u", lambda a: np.pi**2 + 1e-6 * a),
    ],
)
def test_a_batch_shares_its_modes_only_where_they_are_the_same(marches, equation, rate):
    mu, t = np.array([[0.5], [1.1], [2]]), np.array([0.02, 0.1])
    found = untrained(bounded(equation, HELD, "sin(pi * x)")).solve(mu, x=X, t=t, tolerance=1e-8)
    assert_honest(found, np.exp(-rate(mu) * t)[..., None] * np.sin(np.pi * X), 1e-8)
    assert not marches


def test_a_spike_spreads_without_a_trace_of_its_rounding(marches):
    spike = "1e6 / sqrt(pi) * exp(-((x - 0.4) / 1e-6)^2)"
    found = untrained(bounded("u_t = u_xx", CLOSED, spike)).solve([1], x=X, t=[1], tolerance=1e-4)
    truth = 1 + 2 * np.cos(0.4 * np.pi) * np.cos(np.pi * X) * np.exp(-(np.pi**2))
    np.testing.assert_allclose(found.u[0], truth, atol=1e-4)
    assert not marches


def test_a_stiff_layer_leaves_the_slow_modes_intact(marches):
    """The layer has no resistance and no mass to speak of, so it only passes the value on."""
    regions = "[regions.slab]\nx = [0, 1]\nk = 1\nc = 1\n"
    regions += "[regions.foil]\nx = [1, 1.001]\nk = 1e8\nc = 1e-6"
    equation, ends = "c * u_t = div(k * grad(u))", "left slope 0; right value 1"
    model = untrained(bounded(equation, ends, "0", domain="x = [0, 1.001]", more=regions))
    t = np.array([0.1, 0.3, 1])
    found = model.solve([1], x=X, t=t, tolerance=1e-5)
    np.testing.assert_allclose(found.u, after_a_step(t), atol=1e-6)
    assert not marches


@pytest.mark.parametrize(
    ("equation", "exponent"),
    [
        ("u_t = u_xx + (pi^2 + 3) * u", lambda t: 3 * t),
        ("u_t = t * u_xx", lambda t: -((np.pi * t) ** 2) / 2),
    ],
)
def test_growth_and_coefficients_that_vary_in_time_take_steps(marches, equation, exponent):
    t = np.array([0.1, 1])
    found = untrained(bounded(equation, HELD, "sin(pi * x)")).solve([1], x=X, t=t, tolerance=1e-4)
    assert_honest(found, np.exp(exponent(t))[:, None] * np.sin(np.pi * X), 1e-4)
    assert marches


def test_an_answer_does_not_depend_on_earlier_requests_or_other_threads():
    text = bounded("u_t = a * u_xx", "left slope 0; right value sin(9 * t)", "step(x - 0.4)")
    requests = [{"mu": [0.5 + n / 8], "x": X[n % 5 :], "t": [0.3**n, 1]} for n in range(8)]
    alone, model = [untrained(text).solve(**own).u for own in requests], untrained(text)
    with ThreadPoolExecutor(4) as pool:
        together = pool.map(lambda own: model.solve(**own).u, requests * 4)
        for found, wanted in zip(together, alone * 4, strict=True):
            np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-12)
