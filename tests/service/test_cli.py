import io
import json
import os
import signal

import numpy as np
import pandas as pd
import pytest
import torch

from dldmf_model import Store
from tests.support import DLDMF, HEAT, Process, dldmf, variant

SOLVE = ("solve", "cdr", "--mu", "beta=3,nu=0.5,rho=2", "--x", "-1:6.28:16", "--t", "0,0.5,5")


@pytest.fixture
def expected(cdr):
    return cdr.solve([3, 0.5, 2], x=np.linspace(-1, 6.28, 16), t=[0, 0.5, 5]).u


def test_solve_prints_a_table_or_json(expected, server):
    table = dldmf(*SOLVE)
    np.testing.assert_allclose(pd.read_csv(io.StringIO(table.stdout))["u"], expected.ravel(), 1e-5)
    assert "surrogate" in table.stderr
    remote = json.loads(dldmf(*SOLVE, "--json", env=os.environ | {"DLDMF_URL": server.url}).stdout)
    np.testing.assert_allclose(remote["u"], expected, atol=1e-5)


def test_solve_writes_files(expected, tmp_path):
    dldmf(*SOLVE, "-o", tmp_path / "u.NPY")
    np.testing.assert_allclose(np.load(tmp_path / "u.NPY"), expected, atol=1e-5)
    dldmf(*SOLVE, "-o", tmp_path / "u.png")
    assert (tmp_path / "u.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        (("--mu", "beta=3,nu=0,5,rho=2"), "decimals with a point"),
        (("--mu", "beta=3,nu=-1,rho=2"), "nu is -1"),
        (("--x", "0:1:0.1"), "whole count"),
        (("-o", "u.xlsx"), "must end in"),
        (("-o", "/nowhere/u.csv"), "No such file"),
    ],
)
def test_mistakes_get_a_message_and_no_traceback(extra, cause):
    result = dldmf(*SOLVE, *extra)
    assert result.returncode
    assert cause in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_asking_for_cuda_without_one_fails_at_start():
    result = dldmf("serve", "--device", "cuda", "--port", 0, timeout=60)
    assert result.returncode == 1
    assert "CUDA was asked for" in result.stderr


def test_models(store, tmp_path):
    mine = variant(store.read("cdr"), description="mine")
    mine.write(tmp_path / "mine")
    reference, bundled = mine.card.reference, store.read("cdr").card.reference
    dldmf("models", "--store", store.root, "add", tmp_path / "mine")
    dldmf("models", "promote", reference, "--store", store.root)
    assert f"* {reference}" in dldmf("models", "--store", store.root).stdout
    store.promote(bundled)
    dldmf("models", "remove", reference, "--store", store.root)
    listed = json.loads(dldmf("models", "--json", "--store", store.root).stdout)["models"]
    assert [version["model"] for version in listed if version["name"] == "cdr"] == [bundled]


@pytest.mark.slow
def test_train_survives_being_killed(tmp_path):
    (spec := tmp_path / "heat.toml").write_text(HEAT)
    command = ("train", spec, "--store", tmp_path, "--json")
    with Process(*DLDMF, *command, "--steps", 500, "--seed", 4) as run:
        run.wait_for(lambda: list(tmp_path.glob("runs/*.safetensors")))
        run.process.send_signal(signal.SIGKILL)
    assert "heat" not in [entry.name for entry in Store(tmp_path).entries()]
    resumed = dldmf(*command, "--resume")
    result = json.loads(resumed.stdout)
    assert "training: 100%" in resumed.stderr
    assert (result["training"]["steps"], result["training"]["settings"]["seed"]) == (500, 4)
    assert Store(tmp_path).read("heat").card.reference == result["model"]
