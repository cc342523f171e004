from itertools import product

import numpy as np
import pytest

from dldmf_model import Model, SpecError
from dldmf_model.problem import Region
from dldmf_training import TrainingError, finetune, survey, train
from tests.support import HEAT, error_by_time, heat_solution, heat_spec, spec_of

X, T = np.linspace(-1, 1, 64, endpoint=False), np.linspace(0, 0.5, 23)
HEATED_BY_ITS_OWN_HEAT = '[boundary.u]\nleft = { slope = "0" }\nright = { slope = "8 * a * u" }'
HEATED_BY_ITS_OWN_HEAT += '\n[training]\nloss = "physics"'


def names_in(store):
    return {entry.name for entry in store.entries()}


def test_a_trained_model_keeps_the_estimate_that_it_gives(heat):
    mu = np.random.default_rng(3).uniform([0.1, 1], [1, 2], (100, 2))
    found = Model(heat, "cpu").solve(mu, x=X, t=T)
    errors = error_by_time(found.u, np.array([heat_solution(*row, X, T) for row in mu]))
    assert set(found.source) == {"surrogate"}
    assert (errors <= found.error_estimate).all()


def test_the_card_has_the_errors_that_the_closed_form_gives(heat):
    """The worst error is at a face or a corner of the box, and may be that of one value."""
    mu = np.array(list(product(np.geomspace(0.1, 1, 25), np.linspace(1, 2, 9))))
    t = np.linspace(0, 0.5, 201)
    exact = np.array([heat_solution(*row, X, t) for row in mu])
    u = Model(heat, "cpu").solve(mu, x=X, t=t, fallback="none").u
    of_values = abs(u - exact).max(axis=(1, 2)) / np.ptp(exact, axis=(1, 2))
    worst = max(of_values.max(), error_by_time(u, exact).max())
    assert heat.card.validation.worst_error == pytest.approx(worst, rel=0.05)


@pytest.mark.slow
def test_an_interrupted_run_resumes_to_the_same_weights(store, monkeypatch):
    unbroken = train(heat_spec(), store, steps=40, seed=5, device="cpu")

    def interrupt(progress):
        if progress.stage == "training" and progress.fraction > 0.4:
            raise KeyboardInterrupt

    monkeypatch.setattr("dldmf_training._train._SNAPSHOT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        train(heat_spec(), store, steps=40, seed=5, report=interrupt, device="cpu")
    seen = []
    resumed = train(heat_spec(), store, resume=True, report=seen.append, device="cpu")
    assert min(now.fraction for now in seen if now.stage == "training" and now.fraction) > 0.4
    assert resumed.files["weights.safetensors"] == unbroken.files["weights.safetensors"]
    with pytest.raises(TrainingError, match="no interrupted run"):
        train(heat_spec(), store, resume=True)


def test_an_undertrained_model_leaves_the_answers_to_the_solver(store):
    checkpoint = train(heat_spec(), store, minutes=1e-4)
    found = Model(checkpoint, "cpu").solve([0.5, 2], x=X, t=T)
    assert found.source == ["solver"]
    assert error_by_time(found.u, heat_solution(0.5, 2, X, T)) < 1e-4


def test_a_fine_tune_that_is_no_better_says_so(heat, monkeypatch):
    def spoil(network, *_, **__):
        network.decoder.output.data *= 1.5
        return 1

    monkeypatch.setattr("dldmf_training._finetune.tune_singular_values", spoil)
    with pytest.raises(TrainingError, match="no better"):
        finetune(heat, Region(mu={"kappa": (0.5, 0.5), "height": (1.5, 1.5)}, t_max=0.5))


@pytest.mark.slow
def test_coupled_fields(store):
    spec = spec_of(
        {"u": "a * v", "v": "-a * u"}, {"u": "sin(x)", "v": "cos(x)"}, more="[network]\nmodes = 4"
    )
    x = np.linspace(0, 6, 40)
    found = Model(train(spec, store, steps=600), "cpu").solve([0.8], x=x, t=[1], field="v")
    assert found.source == ["surrogate"]
    assert error_by_time(found.u, np.cos(x + 0.8)[None]) < 0.01


@pytest.mark.parametrize("rate", [30, 1e12])
def test_a_run_that_diverges_publishes_nothing(store, rate):
    spec = type(heat_spec()).parse(f"{HEAT}\n[training]\nlearning_rate = {rate}")
    with pytest.raises(TrainingError, match="diverged"):
        train(spec, store, steps=60)
    assert "heat" not in names_in(store)


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        (spec_of("a * u", "log(sin(x))"), "initial condition is not finite"),
        (spec_of("a * u_xx", "0"), "never changes.*periodic"),
        (spec_of("u_xx", "1", x="[0, 1]", more=HEATED_BY_ITS_OWN_HEAT), "blows up.*signs"),
        (spec_of("a * u", "1", more='[network]\ndecoder = "other"'), "unknown decoder"),
    ],
)
def test_a_spec_that_cannot_be_trained_is_refused_at_once(store, spec, cause):
    with pytest.raises(SpecError, match=cause):
        train(spec, store)


@pytest.mark.parametrize(
    ("equation", "initial", "dynamics", "modes"),
    [
        ("9 * a * u_xx", "sin(x)", "settling", 4),
        ("a * u_xx / 9", "sin(x)", "modal", 4),  # Never near rest.
        ("9 * a * u_xx - u", "sin(x)", "modal", 4),  # Has a pace of its own.
        ("9 * a * u_xx", "a * sin(x)", "modal", 4),
        ("9 * (1 + a) * u_xx", "exp(-(x - pi)^2 / 5)", "modal", 32),  # A kink at the seam.
    ],
)
def test_the_settings_that_are_left_open_suit_the_problem(equation, initial, dynamics, modes):
    chosen = survey(spec_of(equation, initial)).network
    assert (chosen.dynamics, chosen.modes) == (dynamics, modes)
