"""Models from data, against the closed forms that their runs came from."""

import io
import json
import shutil
from dataclasses import replace

import httpx
import numpy as np
import pytest
from click.testing import CliRunner
from playwright.sync_api import expect, sync_playwright

import dldmf_model
from benchmarks.data_sets import FRONT, DataSet
from benchmarks.from_data import estimates_and_errors
from benchmarks.servers import QUIET_BROWSER
from dldmf_client import Client
from dldmf_model import InvalidRequestError, Model, OutOfToleranceError, Readings, Spec, Store
from dldmf_model.serving import target_region
from dldmf_service.cli import main
from dldmf_service.jobs import result_of
from dldmf_training import finetune, train
from tests.support import Server

pytestmark = pytest.mark.slow


def _exact(mu, nodes, t):
    """In kelvin, so that the field varies little around a large value."""
    return 300 + np.exp(-mu[0] * nodes[:, 0]) * np.cos(mu[1] * nodes[:, 1] + nodes[:, 2])[None]


_GRID = np.stack(np.meshgrid(*[np.linspace(0, 1, 9)] * 3), axis=-1).reshape(-1, 3)
NODES = np.random.default_rng(0).permutation(_GRID)
BRICK = DataSet("brick", "", {"a": (0.5, 2.0), "b": (1.0, 2.0)}, (), NODES, 0.0, _exact, runs=50)
MU, SENSORS = [1.0, 1.3], NODES[:8]
WAVE = replace(FRONT, nodes=FRONT.nodes[:150], ranges=FRONT.ranges | {"nu": (0.015, 0.03)}, runs=90)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("data")


@pytest.fixture(scope="module")
def brick(folder):
    """Its runs leave one corner of the box empty. Their files are gone once it is trained."""
    (runs := folder / "runs").mkdir()
    unit = BRICK.design()[(BRICK.design() < 0.55).any(axis=1)]
    more = "[outputs]\nhottest = { reduce = 'max' }\n[training]\nsamples = 256"
    spec = Spec.read(BRICK.write(runs, unit, more))
    train(spec, Store(folder / "store"), steps=800, device="cpu")
    shutil.rmtree(runs)
    return dldmf_model.load("brick", store=folder / "store", device="cpu")


@pytest.fixture(scope="module")
def wave(folder):
    """Some of its runs end early, which rules out kriging."""

    class Cut(DataSet):
        def times(self, row):
            return super().times(row) * (0.7 if row % 3 == 0 else 1)

    spec = Spec.read(Cut(**vars(WAVE)).write(folder, WAVE.design(), "[training]\nsamples = 256"))
    return train(spec, Store(folder / "store"), steps=1000, device="cpu")


@pytest.fixture(scope="module")
def server(folder):
    with Server(folder / "store") as running:
        yield running


def command(folder, *arguments):
    result = CliRunner().invoke(
        main, [*map(str, arguments)], env={"DLDMF_STORE": str(folder / "store")}
    )
    assert isinstance(result.exception, (SystemExit, type(None))), result.exception
    return result


def test_a_steady_model_answers_on_the_nodes_within_its_estimate(brick):
    assert brick.card.validation.data.between_runs == "kriging"
    mu = BRICK.place(np.random.default_rng(1).uniform((0.03, 0.03), (0.5, 0.97), (300, 2)))
    answer = brick.solve(mu)
    assert answer.dims == ("mu", "node")
    errors = abs(answer.u - np.concatenate([_exact(own, NODES, 0) for own in mu])).max(axis=1)
    assert (errors <= answer.error_absolute).all()
    assert np.median(answer.error_estimate) < 0.004


def test_sensors_grids_and_outputs_agree_with_the_nodes(brick):
    u = brick.solve(MU).u
    np.testing.assert_allclose(brick.solve(MU, sensors=SENSORS).u, u[:8], atol=1e-5)
    np.testing.assert_allclose(brick.solve(MU, points=SENSORS).u, u[:8], atol=1e-5)
    np.testing.assert_allclose(brick.solve(MU, outputs=["hottest"]).u, [u.max()], atol=1e-5)
    plane = brick.solve(MU, x=[0.3, 0.6], y=[0.1, 0.2, 0.9], z=[0.45]).u
    points = np.stack(np.meshgrid([0.3, 0.6], [0.1, 0.2, 0.9], [0.45], indexing="ij"), axis=-1)
    # Linear interpolation between nodes an eighth apart misses by up to h² |u''| / 2.
    np.testing.assert_allclose(plane.ravel(), _exact(MU, points.reshape(-1, 3), 0)[0], atol=0.02)


@pytest.mark.parametrize(
    ("mu", "options", "error", "message"),
    [
        ([1.9, 1.95], {}, OutOfToleranceError, "outside the data: the nearest run is"),
        ([2.5, 1.2], {}, OutOfToleranceError, "outside the data, where a runs from 0.5"),
        (MU, {"tolerance": 1e-6}, OutOfToleranceError, "may be up to .* has no solver"),
        (MU, {"fallback": "always"}, InvalidRequestError, "no solver"),
        (MU, {"sensors": [[0.5, 0.5, 1.2]]}, InvalidRequestError, "z=1.2 lies outside the data"),
        (MU, {"reduce": "mean"}, InvalidRequestError, "needs cells"),
        (MU, {"derivatives": ["x"]}, InvalidRequestError, "no derivatives in space"),
    ],
)
def test_what_the_data_cannot_answer_is_refused(brick, mu, options, error, message):
    with pytest.raises(error, match=message):
        brick.solve(mu, **options)


def test_it_differentiates_and_calibrates(brick):
    answer = brick.jacobian(MU)
    exact = -NODES[:, 0] * (_exact(MU, NODES, 0)[0] - 300)
    assert abs(answer.jacobian[:, 0] - exact).max() <= answer.derivative_error["a"][0] < 0.03
    noise = np.random.default_rng(0).normal(0, 1e-3, 30)
    fit = dldmf_model.calibrate(brick, Readings(NODES[:30], _exact(MU, NODES[:30], 0)[0] + noise))
    for true, (low, high) in zip(MU, fit.interval.values(), strict=True):
        assert low < true < high < low + 0.1
    with pytest.raises(OutOfToleranceError, match=r"best fit cannot be trusted.*outside the data"):
        dldmf_model.calibrate(brick, Readings(NODES[:30], _exact([1.9, 1.95], NODES[:30], 0)[0]))


def test_the_commands(brick, folder):
    solve = ["solve", "brick", "--mu", "a=1,b=1.3"]
    table = np.loadtxt(io.StringIO(command(folder, *solve).stdout), delimiter=",", skiprows=1)
    np.testing.assert_allclose(table, np.c_[NODES, brick.solve(MU).u])
    for suffix in ("npy", "json", "png"):
        assert command(folder, *solve, "-o", folder / f"u.{suffix}").exit_code == 0
    np.savetxt(folder / "new.csv", np.c_[NODES, _exact(MU, NODES, 0).T][::-1], header="x y z u")
    fit = json.loads(command(folder, "calibrate", "brick", folder / "new.csv", "--json").stdout)
    np.testing.assert_allclose(list(fit["mu"].values()), MU, atol=2e-3)
    against = ["--against", folder / "new.csv", "--mu", "1,1.3", "--json"]
    scores = json.loads(command(folder, "evaluate", "brick", *against).stdout)["scores"]
    assert scores[0]["mean"]["max_error"] < 2e-3
    assert "no solver to evaluate it against" in command(folder, "evaluate", "brick").output
    sobol = ["sensitivity", "brick", "--sensors", "0,1,0", "--evaluations", 2000, "--json"]
    assert "would be refused" in command(folder, *sobol).output
    found = json.loads(command(folder, *sobol, "--mu", "a=0.6:1.2").stdout)
    np.testing.assert_allclose(found["total"]["overall"], [0, 1], atol=0.03)  # x is 0 there.


def test_the_service(brick, folder, server):
    u = brick.solve(MU).u
    with Client(server.url) as client:
        np.testing.assert_array_equal(client.mesh("brick").nodes, NODES)
        np.testing.assert_allclose(client.solve("brick", MU).u, u)
        assert client.jacobian("brick", MU, x=[0.5], y=[0.5], z=[0, 1]).jacobian.shape == (
            1,
            1,
            2,
            2,
        )
        remote = command(folder, "solve", "brick", "--mu", "1,1.3", "--url", server.url)
        assert remote.stdout == command(folder, "solve", "brick", "--mu", "1,1.3").stdout

        def post(path, **body):
            return httpx.post(server.url + path, json=body).json()

        assert post("/v1/solve", model="brick", mu=[1.9, 1.95])["code"] == "out_of_tolerance"
        np.testing.assert_allclose(post("/Evaluate", name="brick", input=[MU])["output"][0], u)
        tensor = {"name": "mu", "shape": [1, 2], "datatype": "FP64", "data": MU}
        np.testing.assert_allclose(
            post("/v2/models/brick/infer", inputs=[tensor])["outputs"][0]["data"], u
        )
        assert "cannot name a file" in post("/v1/train", spec=brick.card.spec)["detail"]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_explorer_shows_them(brick, wave, server):
    faults = []
    with sync_playwright() as playwright:
        chromium = shutil.which("chromium")
        page = playwright.chromium.launch(executable_path=chromium, args=QUIET_BROWSER).new_page()
        page.on("pageerror", lambda error: faults.append(error.message))
        page.goto(f"{server.url}/#model=brick&mu.a=1&mu.b=1.3")
        expect(page.locator("#shown")).to_have_text("u at a = 1, b = 1.3", timeout=20_000)
        page.goto("about:blank")  # A change of the address alone would race with the first model.
        page.goto(f"{server.url}/#model=front&t=3")
        # Its two plots are refused for different causes, and either may be first.
        expect(page.locator("#problem")).to_contain_text("cannot promise", timeout=20_000)
    assert not faults


def test_a_front_in_time_keeps_its_estimate(wave, folder):
    model = Model(wave, "cpu")
    assert wave.card.validation.data.between_runs == "network"
    estimates, errors = estimates_and_errors(WAVE, model, 500)
    assert np.median(errors) < 0.005
    assert (estimates < 0.05).mean() > 0.6
    assert (errors > estimates).sum() <= 1
    assert "is the limit" in result_of(wave.card).advice.replace("are the limit", "is the limit")
    with pytest.raises(OutOfToleranceError, match="where t runs from 0 to 1"):
        model.solve([0.02, 1, 0.15], t=[1.2])
    mean = model.solve([0.02, 1, 0.15], t=[0.4], reduce="mean", tolerance=0.05).u
    line = np.linspace(0, 1, 999)[:, None]
    np.testing.assert_allclose(
        mean, WAVE.exact([0.02, 1, 0.15], line, np.r_[0.4]).mean(), atol=0.01
    )
    assert "90 runs of u on 150 nodes" in command(folder, "check", folder / "front.toml").stdout


def test_singular_values_are_tuned_on_the_checkpoints_own_runs(brick, folder):
    parent = Store(folder / "store").read("brick")
    with pytest.raises(InvalidRequestError, match="outside the data"):
        target_region(parent, {"a": 3, "b": 1.3})
    child = finetune(parent, target_region(parent, {"a": 1, "b": 1.3}), device="cpu")
    before, after = (abs(m.solve(MU).u - _exact(MU, NODES, 0)).max() for m in (brick, Model(child)))
    assert after < before
    assert child.card.validation.trusted_share == 1
    assert child.card.finetune.error_after < child.card.finetune.error_before / 1.5
