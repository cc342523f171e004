"""A store that release 0.1.0 wrote opens whole, and is trusted again only once it is measured."""

import json
import shutil

import numpy as np
import pytest
import safetensors.numpy

import dldmf_model
from dldmf_client import Client
from dldmf_model import Checkpoint, CheckpointError, Model, OutOfToleranceError, Store
from dldmf_service.jobs import Jobs
from tests.support import DATA, Server, dldmf, wait_until

ANSWERS = json.loads((DATA / "format-1-store/answers.json").read_text())
RELEASED = {
    "cdr@197ff7488b58",
    "cdr-sine@352ed92ec4d0",
    "cdr-paper@f91f490e525c",
    "navier-stokes@454e5a2e8292",
}
SLAB = {"mu": [1.4, 18], "x": [0.05, 0.25], "t": [1e5]}
BRAKE = {"mu": [1e6, 40], "x": [0, 0.01], "t": [400]}


def copy_of_store(folder, only=None):
    root = shutil.copytree(DATA / "format-1-store", folder / "store")
    for model in (root / "models").iterdir():
        if only and model.name not in only:
            shutil.rmtree(model)
    return Store(root)


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return copy_of_store(tmp_path_factory.mktemp("old"))


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory):
    store = copy_of_store(tmp_path_factory.mktemp("upgraded"), ["film", "brake"])
    result = dldmf("models", "upgrade", "--samples", 48, "--json", "--store", store.root)
    assert json.loads(result.stdout) == {
        "measured": ["brake@c3ea5707c63f", "film@f4d5000ce1ac"],
        "failed": {},
    }
    return store


@pytest.fixture(params=["old", pytest.param("upgraded", marks=pytest.mark.slow)])
def either(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("recorded", ANSWERS, ids=lambda recorded: recorded["request"]["model"])
def test_each_version_gives_its_recorded_answer(old, recorded):
    request = dict(recorded["request"])
    found = Model(old.read(request.pop("model")), "cpu").solve(**request)
    assert found.model == recorded["request"]["model"]
    np.testing.assert_allclose(found.u, recorded["u"], rtol=2e-6, atol=1e-6)


def test_the_job_record_opens(old):
    assert Jobs(old).get("a7937b64b8caa58f03721bb6bacf5c78").result.model == "cdr@ccf9f25bafa9"


def test_only_the_released_bundled_versions_come_measured(old):
    stored = {recorded["request"]["model"] for recorded in ANSWERS}
    assert {entry.reference for entry in old.entries() if entry.is_measured} & stored == RELEASED
    found = Model(old.read("cdr@197ff7488b58")).solve([3, 0.5, 2], x=[0], t=[0.5])
    assert found.source == ["surrogate"]


def test_the_solver_answers_until_a_version_is_measured(old):
    slab = dldmf_model.load("slab", store=old.root)
    assert slab.solve(**SLAB).source == ["solver"]
    assert slab.solve(**SLAB, fallback="none").error_absolute == [None]
    with pytest.raises(OutOfToleranceError, match="dldmf models upgrade"):
        slab.solve(**SLAB, fallback="reject")
    assert "until `dldmf models upgrade`" in dldmf("models", "--store", old.root).stdout


def test_a_foil_between_the_grids_points_heats_its_slab(either):
    found = Model(either.read("film")).solve([200], x=[0.1234], t=[86400])
    assert abs(found.u.item() - 29.7479) - 5e-5 <= found.error_absolute[0] <= 0.1  # As rounded.


def test_the_surface_of_a_brake_at_the_end_of_its_pulse(either):
    brake, t = Model(either.read("brake")), np.array([0.3, 9.9, 10, 10.1])
    # The half space, under a flux and from t = 10 its opposite.
    exact = 293 + 2 * 1.8e6 * (np.sqrt(t) - np.sqrt((t - 10).clip(0))) / np.sqrt(np.pi * 35 * 3.8e6)
    for time, value in zip(t, exact, strict=True):
        found = brake.solve([1.8e6, 35], x=[0], t=[time])
        assert abs(found.u.item() - value) <= found.error_absolute[0] + 1e-3 <= 0.01 * 557
    slope = brake.jacobian([1.5e6, 40], x=[0], t=[9.9], derivatives=["x"]).du_dx
    assert -40 * slope.item() == pytest.approx(1.5e6, rel=1e-3)


@pytest.mark.slow
def test_an_upgrade_keeps_the_names_and_every_old_file(upgraded, tmp_path):
    for path in (DATA / "format-1-store/models/brake").rglob("*.*"):
        relative = path.relative_to(DATA / "format-1-store")
        assert (upgraded.root / relative).read_bytes() == path.read_bytes()
    assert Model(upgraded.read("brake")).solve(**BRAKE, tolerance=0.03).source == ["surrogate"]
    assert "Nothing needs" in dldmf("models", "upgrade", "--store", upgraded.root).stdout

    # The measurement travels with its folder, and counts for no other version.
    other, brake = copy_of_store(tmp_path), upgraded.root / "models/brake/c3ea5707c63f"
    other.add(Checkpoint.read(brake))
    assert other.read("brake").error_model is not None
    shutil.copy(brake / "error_model_2.safetensors", other.root / "models/slab/a0a9a36c6af7")
    assert other.read("slab").error_model is None


@pytest.mark.slow
def test_the_service_measures_old_versions_by_itself(tmp_path):
    store = copy_of_store(tmp_path, ["brake"])
    (store.root / "models/brake/c3ea5707c63f/error_model_2.safetensors").write_bytes(b"torn")
    with Server(store.root) as server, Client(server.url) as client:
        first = client.solve("brake", **BRAKE)
        assert first.source == ["solver"]
        wait_until(lambda: store.read("brake").error_model, 400)
        later = client.solve("brake", **BRAKE)
    assert (later.model, later.source) == (first.model, ["surrogate"])
    np.testing.assert_allclose(later.u, first.u, atol=later.error_absolute[0])


def test_an_error_model_of_the_wrong_shape_is_refused(store):
    cdr = store.read("cdr")
    arrays = safetensors.numpy.load(cdr.error_model) | {"values.output_bias": np.zeros((2000, 58))}
    files = {**cdr.files, "error_model.safetensors": safetensors.numpy.save(arrays)}
    with pytest.raises(CheckpointError, match="output_bias"):
        Checkpoint.create(cdr.card, files)
