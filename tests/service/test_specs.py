"""The command solves a spec file. The service never reads one."""

import io
import json

import httpx
import numpy as np
import pandas as pd
import pytest

from tests.support import DATA, dldmf

WALL, ROD = DATA / "cases/layered-wall.toml", DATA / "cases/nafems-t2.toml"


def test_named_outputs_as_csv():
    result = dldmf(
        "solve", WALL, "--mu", "0.04,25", "--outputs", "heat_loss,joint", "--t", "0,237600"
    )
    table = pd.read_csv(io.StringIO(result.stdout))
    assert "solver" in result.stderr
    assert list(table) == ["t", "heat_loss", "joint"]
    assert table.heat_loss.tolist() == pytest.approx([0, 4.716], abs=0.03)


def test_a_steady_problem_as_json():
    found = json.loads(dldmf("solve", ROD, "--mu", "0.98", "--x", "0,0.1", "--json").stdout)
    assert (found["dims"], found["u"]) == (["x"], pytest.approx([1000, 927.008], abs=1e-3))


@pytest.mark.parametrize(
    "arguments",
    [
        (WALL, "--mu", "0.04,25", "--outputs", "heat_loss,joint", "--t", "0:86400:9"),
        (WALL, "--mu", "0.04,25", "--sensors", "0.1,0.2", "--t", "0:86400:9"),
        (ROD, "--mu", "0.98", "--x", "0:0.1:9"),
    ],
    ids=["outputs", "sensors", "steady"],
)
def test_each_kind_of_answer_is_drawn(arguments, tmp_path):
    result = dldmf("solve", *arguments, "-o", tmp_path / "u.png")
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "u.png").read_bytes().startswith(b"\x89PNG")


def test_calibration_and_sensitivity_take_a_spec(tmp_path):
    x = np.linspace(0.02, 0.1, 5)
    pd.DataFrame({"x": x, "T": 1000 - 729.92 * x}).to_csv(tmp_path / "rod.csv", index=False)
    fit = json.loads(dldmf("calibrate", ROD, tmp_path / "rod.csv", "--json").stdout)
    assert fit["mu"]["emissivity"] == pytest.approx(0.98, abs=1e-3)
    said = dldmf(
        "sensitivity", WALL, "--outputs", "heat_loss", "--t", "237600", "--evaluations", "500"
    )
    assert "k_wool: first-order" in said.stdout


def test_sensors_and_parts_over_http(client):
    found = client.solve("cdr", [3, 0.5, 2], sensors=[0, 3.14], t=[0.5])
    assert found.dims == ("t", "sensor")
    np.testing.assert_allclose(found.u, [[0.7738, 0.8041]], atol=1e-3)


@pytest.mark.parametrize("name", [str(ROD), "rod.toml", "../rod.toml"])
def test_no_request_can_name_a_path(server, name):
    for folder in (server.store, server.store.parent, server.store / "models"):
        (folder / "rod.toml").write_bytes(ROD.read_bytes())
    with httpx.Client(base_url=server.url) as http:
        answers = [
            http.post("/v1/solve", json={"model": name, "mu": [0.98], "x": [0.1]}),
            http.post("/v1/jacobian", json={"model": name, "mu": [0.98], "x": [0.1]}),
            http.post("/Evaluate", json={"name": name, "input": [[0.98]], "config": {"x": [0.1]}}),
            http.get(f"/v1/models/{name.replace('/', '%2F')}"),
            http.get(f"/v2/models/{name.replace('/', '%2F')}"),
        ]
    (server.store / "models/rod.toml").unlink()
    for answer in answers:
        assert answer.status_code in (400, 404, 422)
        assert "emissivity" not in answer.text
