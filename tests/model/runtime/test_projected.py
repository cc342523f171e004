"""Projected dynamics, against finite volumes that are none of ours, and against the solver."""

import numpy as np
import pytest

from benchmarks import wall
from dldmf_model import (
    InvalidRequestError,
    Model,
    OutOfToleranceError,
    Readings,
    Spec,
    calibrate,
    load,
    sensitivity,
)
from dldmf_model.problem._expression import PRIMITIVES
from dldmf_model.serving import target_region
from dldmf_training import evaluate, finetune, train
from tests.support import bounded

pytestmark = pytest.mark.slow

MU, NAMES = [0.04, 25], ["layered-wall", "radiating-wall"]


@pytest.fixture(scope="module", params=NAMES)
def model(walls, request):
    return load(request.param, store=walls.root)


def at_sensors(model, t, outdoor, mu=MU, **options):
    return model.solve(mu, sensors=wall.SENSORS, t=t, signals={"outdoor": outdoor}, **options)


def held(hours, seed=0):
    value = np.random.default_rng(seed).uniform(-20, 40, hours + 1)
    return {"t": wall.HOUR * np.arange(hours + 1), "value": value, "between": "hold"}


def test_unseen_signals_are_answered_within_the_estimate(model):
    rng, worst, sources = np.random.default_rng(0), [], []
    for duration in wall.HORIZON * np.geomspace(0.3, 10, 12):
        mu, signal = rng.uniform([0.03, 10], [0.06, 30]), wall.random_signal(rng, duration)
        t = np.sort(rng.uniform(0, duration, 60))
        exact = wall.truth(mu, signal, t, is_radiating=model.spec.name == NAMES[1])
        found = at_sensors(model, t, signal, mu)
        error = abs(found.u - exact[:, ::60]).max()
        assert error < found.error_absolute[0] + 3e-4 * np.ptp(exact)  # That is the truth's own.
        worst.append(error / np.ptp(exact))
        sources += found.source
    assert model.card.network.dynamics == "projected"
    assert np.median(worst) < 5e-4
    assert sources.count("surrogate") >= 11


def test_a_thousand_steps_equal_one_call(model):
    signal, twin = held(1000), model.twin(MU, sensors=wall.SENSORS)
    steps = [twin.step(wall.HOUR, {"outdoor": value}) for value in signal["value"][:-1]]
    whole = at_sensors(model, signal["t"][1:], signal)
    share = 1e-5 if model.spec.name == NAMES[0] else 1e-3
    assert abs(np.vstack([step.u for step in steps]) - whole.u).max() < share * np.ptp(whole.u)
    assert whole.source == steps[-1].source == ["surrogate"]


def test_a_quick_step_is_the_same_as_a_request(model):
    twin = model.twin(MU)
    for value in (3, 30.5, -7):
        state, step = twin.state, twin.step(600, {"outdoor": value})
    asked = model.solve(
        MU, outputs=["joint", "heat_loss"], t=[1800], signals={"outdoor": -7}, state=state
    )
    assert step.u == pytest.approx(asked.u, rel=1e-12)
    for name in ("dims", "source", "error_estimate", "error_absolute", "output_error", "state"):
        assert getattr(step, name) == getattr(asked, name)


def test_a_state_survives_each_switch_between_surrogate_and_solver(model):
    signal, state, steps = held(12), None, []
    for index, t in enumerate(signal["t"][1:]):
        fallback = ("reject", "always")[index // 2 % 2]
        steps.append(at_sensors(model, [t], signal, state=state, fallback=fallback))
        state = steps[-1].state
    exact = at_sensors(model, signal["t"][1:], signal, fallback="always", tolerance=1e-4).u
    errors = abs(np.vstack([step.u for step in steps]) - exact).max(axis=1)
    assert (errors < [step.error_absolute[0] for step in steps]).all()
    assert errors.max() < 1e-3 * np.ptp(exact)


def test_in_a_batch_each_mu_has_its_own_state_and_source(model):
    mu, signal = [MU, [0.2, 25], [0.05, 12]], held(4)
    first = at_sensors(model, signal["t"][1:3], signal, mu)
    second = at_sensors(model, signal["t"][3:], signal, mu, state=first.state)
    whole = at_sensors(model, signal["t"][3:], signal, mu, fallback="always", tolerance=1e-4)
    assert second.source == ["surrogate", "solver", "surrogate"]
    assert second.u == pytest.approx(whole.u, abs=0.05)
    with pytest.raises(OutOfToleranceError, match=r"rows 1 .* trained for k_wool=0.03:0.06"):
        at_sensors(model, [60], 0, mu, fallback="reject")


@pytest.mark.parametrize(
    "asked",
    [
        {"outputs": ["joint", "heat_loss"]},
        {"reduce": "max", "over": "wool"},
        {"reduce": "integral"},
        {"reduce": "flux", "over": "right", "t": [86000, 9000, 45000]},
        {"reduce": "min", "x": [0, 0.1, 0.3]},
        {"points": [[0.3, 9000], [0.1, 0], [0.2, 1800], [0.3, 1800]], "t": None},
        {"x": [0.1, 0.25], "derivatives": ["x", "t"], "t": [9000, 45000]},
        {"outputs": ["heat_loss", "joint"], "derivatives": []},
    ],
    ids=str,
)
def test_each_kind_of_output_agrees_with_the_solver(model, asked):
    request = {"t": [86000, 0, 9000, 45000], "signals": {"outdoor": held(24)}} | asked
    answer = model.jacobian if "derivatives" in asked else model.solve
    found = answer(MU, **request, fallback="none")
    exact = answer(MU, **request, fallback="always", tolerance=1e-3)
    assert abs(found.u - exact.u).max() <= found.error_absolute[0] + exact.error_absolute[0]
    assert found.u == pytest.approx(exact.u, abs=5e-3 * np.ptp(exact.u))
    for name in ("jacobian", "du_dx", "du_dt") if found.jacobian is not None else ():
        if (own := getattr(exact, name)) is not None:
            assert (abs(getattr(found, name) - own) <= 0.02 * abs(own).max(axis=(0, 1))).all()


def test_the_default_signal_meets_the_known_values(walls):
    model = load(NAMES[0], store=walls.root)
    found = model.solve(MU, x=[0.1, 0.19, 0.25], t=[237600], tolerance=1e-3, fallback="reject")
    assert found.u[0] == pytest.approx([18.7536, 18.0457, 8.67282], abs=2e-3)
    assert evaluate(model, samples=2).scores[1].mean["relative_l2"] < 1e-3


def test_only_a_start_that_the_basis_holds_is_projected(model):
    x = np.linspace(0, 0.3, 301)
    for start, source in ((18 - 40 * x, "surrogate"), (10 + 5 * np.cos(400 * x), "solver")):
        found = at_sensors(model, [0, 7200], 5, initial={"T": start})
        signal, nodal = {"t": [0], "value": [5]}, np.interp(wall.X, x, start)
        exact = wall.truth(
            MU, signal, np.array([7200.0]), is_radiating=model.spec.name == NAMES[1], start=nodal
        )
        assert found.source == [source]
        assert found.u == pytest.approx(np.array([nodal, *exact])[:, ::60], abs=0.05)


def test_a_signal_beyond_its_range_counts_only_where_the_equation_is_not_linear(model):
    assert at_sensors(model, [3600], 90).source == [
        "surrogate" if model.spec.name == NAMES[0] else "solver"
    ]


def test_calibration_and_sensitivity_take_signals(model):
    signal, t = held(48), wall.HOUR * np.arange(1, 49)
    exact = wall.truth([0.045, 14], signal, t, is_radiating=model.spec.name == NAMES[1])[:, 120::60]
    points = np.c_[np.tile(wall.SENSORS[2:], len(t)), t.repeat(3)]
    fit = calibrate(model, Readings(points, exact.ravel()), signals={"outdoor": signal})
    assert fit.mu == pytest.approx({"k_wool": 0.045, "h_out": 14}, rel=0.01)
    found = sensitivity(
        model, outputs=["joint"], t=[86400], signals={"outdoor": -10}, evaluations=512
    )
    assert found.total.overall[0] > 0.9


def test_a_fine_tune_reaches_a_new_region_and_has_states_of_its_own(walls):
    parent = walls.read(NAMES[0])
    tuned = Model(finetune(parent, target_region(parent, {"k_wool": [0.1, 0.3], "h_out": 25})))
    found, exact = (
        at_sensors(tuned, [9000], held(3), [0.2, 25]),
        wall.truth([0.2, 25], held(3), np.array([9e3]), is_radiating=False),
    )
    assert (found.source, found.u) == (["surrogate"], pytest.approx(exact[:, ::60], abs=0.03))
    with pytest.raises(
        InvalidRequestError, match=f"from {tuned.reference}, and this is {parent.card.reference}"
    ):
        Model(parent).twin(MU, state=found.state)


SIGNALS = "[signals]\np = { range = [0.5, 1.5], default = 1 }\nq = { range = [0, 1], default = 0 }"
KINDS = {
    "imposed values": bounded(
        "u_t = div(a * grad(u))",
        "left value p; right value q",
        "1 - x",
        more=SIGNALS + '\n[outputs]\nloss = { reduce = "flux", over = "right" }',
    ),
    "a flow": bounded(
        "u_t + p * u_x = div(0.05 * a * grad(u))",
        "left flux 0.2 * (q - u); right slope 0",
        "0",
        more=SIGNALS,
    ),
    "a sphere with a source in time": bounded(
        "u_t = div(a * grad(u)) + q * (1 + step(t - 0.4)) + sin(5 * t)",
        "right flux -p * u",
        "1",
        domain='x = [0, 1]\nsymmetry = "sphere"',
        more=SIGNALS,
    ),
    "two fields that react": bounded(
        {"u": "u_t = a * u_xx - p * u * v", "v": "v_t = p * u * v - sqrt(1 + v^2) * v / 2"},
        {"u": "left value q; right slope 0"},
        {"u": "0", "v": "1"},
        more=SIGNALS,
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_other_kinds_of_problem(kind, store):
    model, rng = (
        Model(train(Spec.parse(KINDS[kind]), store, minutes=1e-6)),
        np.random.default_rng(1),
    )
    t = np.linspace(0, 3, 7)
    signals = {
        "p": {"t": t, "value": rng.uniform(0.5, 1.5, 7)},
        "q": {"t": t, "value": rng.random(7), "between": "hold"},
    }
    places = [{"x": np.linspace(0, 1, 9), "field": field} for field in model.spec.fields]
    for asked in [*places, *({"outputs": [name]} for name in model.spec.named_outputs)]:
        request = asked | {"t": t[1:] - 0.2, "signals": signals}
        found = model.solve([1.2], **request, fallback="reject")
        exact = model.solve([1.2], **request, fallback="always", tolerance=2e-4)
        assert abs(found.u - exact.u).max() <= found.error_absolute[0] + exact.error_absolute[0]
        assert found.u == pytest.approx(exact.u, abs=3e-3 * np.ptp(exact.u))


@pytest.mark.parametrize("name", PRIMITIVES)
def test_the_compiled_loop_has_every_function(name):
    from dldmf_model.runtime.projected._program import _OPERATIONS, run_program

    flat, (in_numpy, count) = np.array([0.3, 0.7, 0.0]), PRIMITIVES[name]
    run_program(np.array([[_OPERATIONS.index(name), 1, 2, 0, 1]]), flat, 1)
    assert flat[2] == pytest.approx(getattr(np, in_numpy)(*flat[:count]), rel=1e-14)


def test_steps_through_a_long_series_can_be_cancelled(walls):
    model, t, calls = load(NAMES[1], store=walls.root), np.arange(400_000.0), []

    def cancel_soon():
        calls.append(None)
        if len(calls) > 1:
            raise TimeoutError

    signal = {"t": t, "value": 20 + np.sin(t / 9000)}
    with pytest.raises(TimeoutError):
        model.answer(
            model.plan(model.check(MU, x=[0], t=t[-1:], signals={"outdoor": signal})), cancel_soon
        )
    found = at_sensors(model, t[[20_000, 9]], signal)
    assert found.u == pytest.approx(
        at_sensors(model, t[[20_000, 9]], {k: v[::50] for k, v in signal.items()}).u, abs=0.01
    )


@pytest.mark.parametrize("age", [1e-4, 0.01, 1, 10, 100])
@pytest.mark.parametrize("asked", [{"x": [0.3]}, {"reduce": "min"}], ids=str)
def test_just_after_a_jump_the_answer_keeps_its_estimate(walls, asked, age):
    """The outer face is that of a half-space, and the coldest place."""
    from scipy.special import erfcx

    jump = {"t": [0, 50, 1e6], "value": [20, -20, -20], "between": "hold"}
    found = load(NAMES[0], store=walls.root).solve(
        [0.03, 30], t=[50 + age, 1e5], signals={"outdoor": jump}, **asked
    )
    exact = -20 + 40 * erfcx(30 * np.sqrt(age / (0.03 * 5e4)))
    assert abs(found.u.flat[0] - exact) < found.error_absolute[0] < 0.4
