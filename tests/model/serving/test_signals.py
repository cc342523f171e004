"""Signals, states and initial fields, as the solvers answer them from an untrained spec."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import wall
from dldmf_model import InvalidRequestError, NotConvergedError, NumericalModel, load
from tests.support import ROOT, bounded, spec_of, untrained

MU, HOURS = [0.04, 25], wall.HOUR * np.arange(25)
LOAD = "[signals]\nq = { range = [-1, 1], default = 0 }"


@pytest.fixture(scope="module")
def layered():
    return load(ROOT / "examples/layered-wall.toml")


def at_sensors(model, t, outdoor, mu=MU, **options):
    return model.solve(mu, sensors=wall.SENSORS, t=t, signals={"outdoor": outdoor}, **options)


@pytest.mark.parametrize("name", ["layered", "radiating"])
@pytest.mark.parametrize("seed", range(3))
def test_a_wall_under_any_weather(name, seed):
    rng = np.random.default_rng(seed)
    signal, t = wall.random_signal(rng, wall.HORIZON), np.sort(rng.uniform(0, wall.HORIZON, 30))
    found = at_sensors(load(ROOT / f"examples/{name}-wall.toml"), t, signal, tolerance=1e-3)
    exact = wall.truth(MU, signal, t, is_radiating=name == "radiating")
    assert abs(found.u - exact[:, ::60]).max() < 1e-3 * np.ptp(exact)


def test_a_series_longer_than_a_window_in_any_order_and_for_a_batch(layered):
    rng, t = np.random.default_rng(0), wall.HOUR * np.arange(2200)
    signal, asked = {"t": t, "value": rng.uniform(-20, 40, len(t))}, rng.permutation(t[1:])[:40]
    points = np.c_[wall.SENSORS[np.arange(40) % 5], asked]
    found = layered.solve([MU, [0.05, 12]], points=points, signals={"outdoor": signal})
    exact = wall.truth([0.05, 12], signal, np.sort(asked), is_radiating=False)
    assert found.u[1] == pytest.approx(
        exact[asked.argsort().argsort(), np.arange(40) % 5 * 60], abs=0.01
    )


@settings(max_examples=15)
@given(st.lists(st.floats(-1, 1), min_size=2, max_size=6), st.sampled_from(["hold", "linear"]))
def test_on_a_periodic_line_a_source_adds_its_integral(values, between):
    model = NumericalModel(spec_of("a * u_xx + q", "cos(x)", more=LOAD))
    t, x = np.linspace(0, 2, len(values)) ** 2, np.array([0.0, 2.0])
    found = model.solve(
        [0.5], x=x, t=t, signals={"q": {"t": t, "value": values, "between": between}}
    )
    means = values[:-1] if between == "hold" else np.convolve(values, [0.5, 0.5], "valid")
    exact = np.r_[0, np.cumsum(means * np.diff(t))][:, None] + np.outer(np.exp(-t / 2), np.cos(x))
    assert found.u == pytest.approx(exact, abs=2e-3)


def test_a_signal_in_a_coefficient_with_its_derivative():
    text = bounded(
        "u_t = a * k * u_xx",
        "left value 0; right value 0",
        "sin(pi * x)",
        more="[signals]\nk = { range = [0.1, 0.3], default = 0.2 }",
    )
    k = {"t": [0, 0.3, 1], "value": [0.1, 0.3, 0.3], "between": "hold"}
    found, dose = untrained(text).jacobian([1.5], x=[0.5], t=[1], signals={"k": k}), np.pi**2 * 0.24
    assert found.u.item() == pytest.approx(np.exp(-1.5 * dose), abs=1e-3)
    assert found.jacobian.item() == pytest.approx(-dose * np.exp(-1.5 * dose), rel=0.02)


def test_a_narrow_pulse_that_a_signal_passes_through_is_seen():
    text = bounded(
        "u_t = a * u_xx + exp(-(q / 0.002)^2)", "left slope 0; right slope 0", "1", more=LOAD
    )
    found = untrained(text).solve(
        [1], x=[0.5], t=[1], signals={"q": {"t": [0, 1], "value": [-0.77, 1.23]}}
    )
    assert found.u.item() - 1 == pytest.approx(0.001 * np.sqrt(np.pi), rel=0.01)


def test_a_steady_problem_takes_numbers_and_has_no_state():
    model = untrained(bounded("-a * u_xx = q", "left value 0; right value 0", more=LOAD))
    found = model.solve([1], x=[0.5], signals={"q": 0.8})
    assert (found.u.item(), found.state) == (pytest.approx(0.1), None)
    with pytest.raises(InvalidRequestError, match=r"steady, so signals.q must be one number"):
        model.solve([1], x=[0.5], signals={"q": {"t": [0], "value": [1]}})


def test_a_pandas_series_goes_by_its_index(layered):
    value = np.linspace(0, 10, len(HOURS))
    plain, elapsed = (
        at_sensors(layered, HOURS, {"t": HOURS, "value": value}),
        pd.to_timedelta(HOURS, "s"),
    )
    for index in (HOURS, elapsed, pd.Timestamp("2026-03-01", tz="UTC") + elapsed):
        np.testing.assert_array_equal(
            at_sensors(layered, HOURS, pd.Series(value, index)).u, plain.u
        )


@pytest.mark.parametrize(
    ("signal", "cause"),
    [
        ({"t": [0, 9, 99], "value": [1, np.nan, 1]}, r"outdoor.value in row 1 .* is NaN"),
        ({"t": [0, 99, 9], "value": [1, 1, 1]}, "out of order: row 2"),
        ({"t": [0, 5], "value": [1, 1]}, "ends at t=5, in row 1 .* until t=9"),
        ({"t": [1, 99], "value": [1, 1]}, "begins at t=1"),
        ({"t": [0, 99], "value": [1]}, "2 times, but 1 values"),
        ({"t": [0, 99], "value": [1, 1], "between": "step"}, "expected one of: linear, hold"),
        ({"t": [0, 99], "values": [1, 1]}, "did you mean 'value'"),
        ([1, 2], "must be a number, or have t and value"),
        (np.inf, "infinite"),
    ],
)
def test_a_faulty_series_is_named_by_its_row(layered, signal, cause):
    with pytest.raises(InvalidRequestError, match=cause):
        at_sensors(layered, [9], signal)


def test_a_misspelt_signal_is_named(layered, cdr):
    with pytest.raises(InvalidRequestError, match="did you mean 'outdoor'"):
        layered.solve(MU, x=[0], t=[1], signals={"outdor": 1})
    with pytest.raises(InvalidRequestError, match=r"cdr has no \[signals\]"):
        cdr.solve([1, 1, 1], x=[0], t=[1], signals={"q": 1})


def test_steps_equal_one_call_and_a_default_keeps_its_absolute_time(layered):
    twin = layered.twin(MU)
    steps = np.vstack([twin.step(wall.HOUR).u for _ in HOURS[1:]])
    whole = layered.solve(MU, outputs=["joint", "heat_loss"], t=HOURS[1:])
    assert (twin.t, steps) == (HOURS[-1], pytest.approx(whole.u, abs=2e-4))


def test_mu_may_change_between_steps():
    model = untrained(bounded("u_t = a * u_xx", "left value 0; right value 0", "sin(pi * x)"))
    twin = model.twin([0.5], x=[0.5])
    twin.step(0.1)
    assert twin.step(0.05, mu=[2]).u.item() == pytest.approx(np.exp(-0.15 * np.pi**2), abs=1e-4)
    assert model.twin([2], x=[0.5], state=twin.state).t == pytest.approx(0.15)


def test_a_network_s_model_carries_on_by_its_solver(cdr):
    x, twin = [0, 3.14], cdr.twin([3, 0.5, 2], x=[0, 3.14])
    found = [twin.step(0.1) for _ in range(5)][-1]
    exact = cdr.solve([3, 0.5, 2], x=x, t=[0.5], fallback="always", tolerance=1e-4)
    assert (found.source, found.u) == (["solver"], pytest.approx(exact.u, abs=1e-3))


def test_an_initial_field_is_answered_at_the_start_and_carried_on():
    model = untrained(bounded("u_t = a * u_xx", "left value 0; right value 0", "0"))
    start = np.sin(3 * np.pi * np.linspace(0, 1, 301))
    found = model.solve([1], x=[0.5], t=[0, 0.01], initial={"u": start})
    assert found.u[:, 0] == pytest.approx([-1, -np.exp(-0.09 * np.pi**2)], abs=1e-4)
    again = model.solve([1], x=[0.5], t=[0.01, 0.02], state=found.state)
    assert again.u[:, 0] == pytest.approx(-np.exp(np.array([-0.09, -0.18]) * np.pi**2), abs=1e-4)


def test_a_state_carries_its_error():
    """Between closed ends nothing removes what a loose first solve got wrong."""
    model = untrained(
        bounded(
            "u_t = 0.001 * u_xx + a * 9 * u * (1 - u)",
            "left slope 0; right slope 0",
            "exp(-900 * x^2)",
        )
    )
    x, first = np.linspace(0, 1, 41), model.solve([1], x=[0], t=[2], initial={}, tolerance=0.2)
    later = model.solve([1], x=x, t=[2.5], state=first.state, tolerance=0.2)
    exact = model.solve([1], x=x, t=[2.5], tolerance=1e-5)
    assert abs(later.u - exact.u).max() <= later.error_absolute[0]
    with pytest.raises(NotConvergedError, match="carried on from earlier times"):
        model.solve([1], x=x, t=[2.5], state=first.state, tolerance=1e-5)


@settings(max_examples=40)
@given(st.data())
def test_a_damaged_state_is_refused(layered, data):
    state = at_sensors(layered, [60], 0).state
    at = data.draw(st.integers(6, len(state) - 1))
    other = data.draw(
        st.sampled_from(["", "A", "0", ":", "é"]).filter(lambda own: own != state[at])
    )
    with pytest.raises(InvalidRequestError, match="state is damaged"):
        at_sensors(layered, [120], 0, state=state[:at] + other + state[at + 1 :] * bool(other))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"t": [30]}, "state is from t=60"),
        ({"initial": {"T": 5}}, "either state or initial"),
        ({"state": 7}, "give the `state` of an earlier answer"),
        ({"state": None, "initial": {"T": [1, np.nan]}}, r"initial.T\[1\] is NaN"),
        ({"state": None, "initial": {"T": [[1, 2], [3, 4]]}}, r"evenly spaced values as \[x\]"),
        ({"state": None, "initial": {"u": [1, 2]}}, "unknown field 'u'"),
    ],
)
def test_a_start_that_does_not_suit_is_named(layered, options, cause):
    state = at_sensors(layered, [60], 0).state
    with pytest.raises(InvalidRequestError, match=cause):
        layered.solve(MU, **{"x": [0], "t": [99], "state": state} | options)


def test_a_state_of_another_model_is_refused_by_name(layered):
    state = at_sensors(layered, [60], 0).state
    with pytest.raises(InvalidRequestError, match=r"from layered-wall@.* this is radiating-wall@"):
        load(ROOT / "examples/radiating-wall.toml").twin(MU, state=state)


def test_a_start_too_rough_for_the_mesh_keeps_its_heat_in_each_layer():
    model, x = load(ROOT / "examples/radiating-wall.toml"), np.linspace(0, 0.3, 301)
    rough, exact = (
        at_sensors(model, [7200], 5, initial={"T": 10 + 5 * np.cos(400 * x)}, tolerance=tolerance)
        for tolerance in (1e-2, 1e-4)
    )
    assert abs(rough.u - exact.u).max() < rough.error_absolute[0]
