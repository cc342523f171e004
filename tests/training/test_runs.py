"""Networks that are fitted to the solver's runs, against closed forms."""

import json
import os
import signal
import socket
from dataclasses import replace

import numpy as np
import pytest
from distributed import Client, LocalCluster

from dldmf_model import (
    Checkpoint,
    CheckpointError,
    Model,
    NotConvergedError,
    Spec,
    SpecError,
    Store,
)
from dldmf_model.problem import EvaluationPoints, Goal, Output, Region
from dldmf_model.solvers import SolverJob, SolverRecipe, Task, run_job
from dldmf_model.storage import write_basis
from dldmf_service.jobs import result_of
from dldmf_training import TrainingError, finetune, survey, train
from dldmf_training._workers import Workers
from tests.support import HEAT, bounded, case, dldmf, spec_of

X = np.linspace(0, 1, 21)
OUTPUTS = """
[regions.skin]
x = [0.5, 1]
[derived]
squared = "u^2"
[outputs]
loss = { reduce = "flux", over = "right" }
centre = { at = [0] }
"""
# A ball that cools in its slowest mode.
BALL = bounded(
    "u_t = div(a * grad(u))",
    "right value 0",
    "sin(pi * x) / (pi * x)",
    domain='x = [0, 1]\nsymmetry = "sphere"',
    more=OUTPUTS,
    t="[0, 0.1]",
)
FIN = bounded("0 = u_xx - a^2 * u", "left slope 0; right value 1")
BRATU = bounded("0 = u_xx + 2.2 * a * exp(u)", "left value 0; right value 0")


def decay(a, t):
    return np.exp(-a * np.pi**2 * np.asarray(t))


@pytest.fixture(scope="module")
def ball(tmp_path_factory):
    return train(Spec.parse(BALL), Store(tmp_path_factory.mktemp("ball")), steps=700, device="cpu")


@pytest.mark.slow
def test_values_derived_fields_and_fluxes_keep_their_estimates(ball, store):
    store.add(ball)
    model, t = Model(store.read("case"), "cpu"), np.array([0, 0.01, 0.07])
    assert model.card.training.settings.loss == "runs"
    for a in (0.5, 0.83, 2):
        u, size = np.outer(decay(a, t), np.sinc(X)), decay(a, t[1:])
        skin = 4 / np.pi**2 * (np.pi - 1)  # The integral of the start over the outer half.
        for request, exact in (
            ({"x": X, "t": t}, u),
            ({"x": X, "t": t, "field": "squared"}, u**2),
            ({"outputs": ["loss", "centre"], "t": t[1:]}, np.c_[-4 * np.pi * a * size, size]),
            ({"reduce": "integral", "over": "skin", "t": t[1:]}, skin * size),
            ({"reduce": "max", "over": "skin", "t": t[1:]}, 2 / np.pi * size),
            ({"reduce": "mean", "t": t[1:]}, 3 / np.pi**2 * size),
        ):
            found = model.solve([a], **request, tolerance=0.02)
            assert found.source == ["surrogate"], request
            assert abs(found.u - exact).max() <= found.error_absolute[0], request


@pytest.mark.slow
def test_derivatives_keep_their_estimates(ball):
    t = np.array([0.02, 0.07])
    found = Model(ball, "cpu").jacobian([1.1], x=X, t=t, derivatives=["t"], fallback="none")
    u = np.outer(decay(1.1, t), np.sinc(X))
    for name, own, exact in (
        ("a", found.jacobian[..., 0], -(np.pi**2) * t[:, None] * u),
        ("t", found.du_dt, -1.1 * np.pi**2 * u),
    ):
        assert abs(own - exact).max() <= min(
            found.derivative_error[name][0] or np.inf, 0.03 * np.ptp(exact)
        )


@pytest.mark.slow
@pytest.mark.parametrize(
    "request_",
    [{"mu": [2.1]}, {"t": [0.11]}, {"t": [1e-6]}, {"x": None, "reduce": "flux"}],
    ids=["beyond the range", "beyond the horizon", "before the first run", "a flux with no name"],
)
def test_the_solver_answers_what_the_runs_left_out(ball, request_):
    found = Model(ball, "cpu").solve(**{"mu": [1], "x": [0.5], "t": [0.05]} | request_)
    assert found.source == ["solver"]


@pytest.mark.slow
@pytest.mark.parametrize("method", ["svd", "full"])
def test_fine_tuning_beyond_the_range(ball, method):
    tuned = finetune(ball, Region(mu={"a": (3, 3)}, t_max=0.1), method=method, device="cpu")
    found = Model(tuned, "cpu").solve([3], x=X, t=[0.01, 0.09])
    assert tuned.card.finetune.error_after < tuned.card.finetune.error_before / 5
    assert found.source == ["surrogate"]
    assert (
        abs(found.u - np.outer(decay(3, [0.01, 0.09]), np.sinc(X))).max() <= found.error_absolute[0]
    )


@pytest.mark.slow
def test_a_basis_of_the_wrong_shape_is_refused(ball):
    basis = replace(ball.reduced_basis, functions=ball.reduced_basis.functions[:, 1:])
    with pytest.raises(CheckpointError, match="functions must be finite and"):
        Checkpoint.create(ball.card, {**ball.files, "basis.safetensors": write_basis(basis)})


@pytest.mark.slow
def test_where_runs_fail_is_not_trusted_and_the_advice_says_where(store):
    """Bratu's problem has no solution beyond a factor of 3.514, which is a = 1.597."""
    checkpoint = train(Spec.parse(BRATU), store, steps=500, minutes=0.4, device="cpu")
    model, theta = Model(checkpoint, "cpu"), 2.0
    found = model.solve([(theta / np.cosh(theta / 4)) ** 2 / 4.4], x=[0.5])
    assert (found.source, found.dims) == (["surrogate"], ("x",))
    assert abs(found.u - 2 * np.log(np.cosh(theta / 4))) <= found.error_absolute[0]
    for a in (1.62, 1.8, 2):
        with pytest.raises(NotConvergedError, match="no steady state"):
            model.solve([a], x=[0.5])
    assert checkpoint.card.validation.misses.mu["a"][0] >= 1.25
    assert "The solver itself fails" in result_of(checkpoint.card).advice


@pytest.mark.slow
def test_too_few_modes_are_named_as_the_limit_and_finished_runs_are_resumed(store, monkeypatch):
    spec, solved = Spec.parse(case("box-start").text + "[network]\nmodes = 4"), []

    def counted(job):
        solved.append(job.mu.tobytes())
        return run_job(job)

    def interrupt(progress):
        if progress.stage == "solving" and len(list(store.root.glob("runs/*/*.safetensors"))) > 4:
            raise KeyboardInterrupt

    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    monkeypatch.setattr("dldmf_training._workers.run_job", counted)
    with pytest.raises(KeyboardInterrupt):
        train(spec, store, steps=400, report=interrupt, device="cpu")
    finished = set(solved[-5:])
    solved.clear()
    card = train(spec, store, resume=True, device="cpu").card
    assert (card.training.steps, finished & set(solved)) == (400, set())
    assert list(store.root.glob("runs/*")) == []
    assert (card.validation.limit, card.validation.misses.times[0][0] < 0.01) == ("basis", True)
    assert "raise modes above 4" in result_of(card).advice


@pytest.mark.slow
def test_a_dask_worker_is_killed_on_the_way(store):
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        alive = list(client.run(os.getpid).values())

        def kill_one(progress):
            if progress.stage == "solving" and progress.fraction and len(alive) == 2:
                os.kill(alive.pop(), signal.SIGKILL)

        checkpoint = train(
            Spec.parse(FIN),
            store,
            steps=400,
            dask=cluster.scheduler_address,
            report=kill_one,
            device="cpu",
        )
        assert len(alive) == 1
        assert any("run_job" in name for name in cluster.scheduler.task_prefixes)
    found = Model(checkpoint, "cpu").solve([1.3], x=X)
    assert found.source == ["surrogate"]
    assert abs(found.u - np.cosh(1.3 * X) / np.cosh(1.3)).max() <= found.error_absolute[0]


def test_an_address_with_no_scheduler_is_named(store, monkeypatch):
    monkeypatch.setattr("dldmf_training._workers._SECONDS_TO_CONNECT", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(TrainingError, match="no Dask scheduler answers at"):
            train(Spec.parse(FIN), store, dask=f"tcp://127.0.0.1:{silent.getsockname()[1]}")


def test_processes_give_what_one_does_and_in_order():
    recipe, where = SolverRecipe.of(Spec.parse(FIN), None), EvaluationPoints.grid(np.zeros(1), X)
    mu = np.linspace(0.5, 2, 7)[:, None]
    jobs = [
        SolverJob(recipe, row[None], [Task(where, [Output(0)], [Goal(1e-6, 1e-6)])]) for row in mu
    ]
    found = [solved[0].results[0].value.ravel() for _, solved in Workers(2).run(jobs)]
    np.testing.assert_allclose(found, np.cosh(mu * X) / np.cosh(mu), atol=1e-6)
    assert len(list(Workers(2).run(jobs, seconds=1e-9, needed=4))) == 4


@pytest.mark.parametrize(
    ("text", "loss"),
    [
        (FIN, "runs"),
        (HEAT, "physics"),
        (HEAT + '[training]\nloss = "runs"', "runs"),
        (
            bounded(
                "u_t = a * u_xx",
                "left value 0; right value 0",
                "sin(pi * x)",
                more='[network]\ndecoder = "concat"',
            ),
            "physics",
        ),
    ],
    ids=range(4),
)
def test_the_loss_is_chosen(text, loss):
    assert survey(Spec.parse(text)).training.loss == loss


def test_a_loss_that_cannot_train_a_spec_is_refused_with_its_line():
    with pytest.raises(SpecError, match=r"line \d+: training.loss: .*since it is steady"):
        survey(Spec.parse(FIN + '[training]\nloss = "physics"'))


def test_the_pilot_finds_the_jumps_of_a_load_and_a_daily_cycle():
    assert survey(case("square-wave")).scales.restarts == pytest.approx(4.87 * np.arange(1, 6))
    wall = case("layered-wall").text + '[network]\ndynamics = "relaxing"'
    assert survey(Spec.parse(wall)).scales.cycles > 1.2
    assert (survey(case("particle")).scales.cycles, survey(case("brake")).scales.restarts) == (
        0,
        (10,),
    )


@pytest.mark.slow
def test_a_steady_model_is_evaluated_and_drawn(store, tmp_path):
    train(Spec.parse(FIN), store, steps=300, minutes=0.1, device="cpu")
    command = ("evaluate", "case", "--store", store.root, "--samples", 3, "-o", tmp_path / "e.png")
    result = dldmf(*command, "--json")
    assert result.returncode == 0, result.stderr
    inside, _ = json.loads(result.stdout)["scores"]
    assert (inside["times"], inside["samples"], inside["mean"]["relative_l2"] < 0.01) == (
        "steady",
        3,
        True,
    )


@pytest.mark.parametrize(("speed", "loss"), [(2, "physics"), (30, "runs")])
def test_a_linear_periodic_system_takes_runs_only_if_its_waves_keep_travelling(speed, loss):
    equations, start = {"h": "-f_x", "f": "-a^2 * h_x"}, {"h": "cos(x)", "f": "0"}
    spec = spec_of(equations, start, parameters=f"a = {{ range = [0.5, {speed}] }}")
    assert survey(spec).training.loss == loss
