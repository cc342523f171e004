"""The bundled models against independent solutions, with the guard on and off."""

import json

import numpy as np
import pytest

import dldmf_model
from benchmarks import cdr as protocol
from benchmarks import flow
from dldmf_model import Checkpoint, Model
from dldmf_training import metrics
from tests.support import ROOT, dldmf, error_by_time

X = protocol.X


@pytest.mark.parametrize("tolerance", [1e-2, 1e-3])
@pytest.mark.parametrize(
    ("name", "initial", "top", "horizon"),
    [
        ("cdr", protocol.gaussian, 20, 10),
        ("cdr-sine", protocol.sine, 20, 10),
        ("cdr-paper", protocol.gaussian, 5, 1),
    ],
)
def test_answers_keep_their_tolerance_in_and_out_of_range(name, initial, top, horizon, tolerance):
    model, rng = dldmf_model.load(name), np.random.default_rng(5)
    mu = rng.uniform(0, 1.6 * top, (30, 3)) * (rng.random((30, 3)) < 0.8)
    t = horizon * np.array([0.003, 0.02, 0.1, 0.6, 1.3])
    found = model.solve(mu, x=X, t=t, tolerance=tolerance)
    assert "solver" in found.source
    assert "surrogate" in found.source or tolerance < 1e-2
    assert error_by_time(found.u, protocol.truth(mu, t, initial)).max() <= tolerance


def test_the_notch_that_the_network_cannot_draw_goes_to_the_solver():
    found = dldmf_model.load("cdr-sine").solve([0, 0, 10], x=X, t=[0.9], tolerance=1e-3)
    assert found.source == ["solver"]
    assert error_by_time(found.u, protocol.truth([[0, 0, 10]], [0.9], protocol.sine)[0]) <= 1e-3


def test_accurate_extrapolation_is_left_to_the_surrogate(cdr):
    assert cdr.solve([[23, 5, 5], [5, 22, 21]], x=X, t=[0.5, 12]).source == ["surrogate"] * 2


def test_navier_stokes_through_the_client(client):
    reynolds, where = np.array([640.0, 1370.0]), {"x": flow.X, "y": flow.X, "t": flow.T}
    found = client.solve("navier-stokes", reynolds[:, None], **where)
    assert (found.dims, found.source) == (("mu", "t", "x", "y"), ["surrogate"] * 2)
    exact = flow.truth(reynolds)
    assert protocol.relative_l2(found.u, exact).max() <= 5e-3

    k = 2j * np.pi * np.fft.fftfreq(64, 1 / 64)
    psi = np.fft.fft2(exact) / np.abs(k[:, None] ** 2 + k**2).clip(min=1)
    for field, spectrum in (("velocity_x", psi * k), ("velocity_y", -psi * k[:, None])):
        velocity = client.solve("navier-stokes", reynolds[:, None], **where, field=field).u
        assert protocol.relative_l2(velocity, np.fft.ifft2(spectrum).real).max() <= 5e-3
    at_point = client.solve("navier-stokes", [640], points=[[flow.X[3], flow.X[40], 5]])
    assert at_point.u[0] == pytest.approx(found.u[0, 10, 3, 40], abs=1e-5)


def test_the_strict_models_extrapolate():
    cdr, fluid = (
        Model(Checkpoint.read(ROOT / "benchmarks/checkpoints" / name))
        for name in ("cdr-strict", "navier-stokes-strict")
    )
    mu, t = protocol.draw_mixed(7, np.random.default_rng(2)), np.linspace(3, 10, 8)
    u = cdr.solve(mu, x=X, t=t, fallback="none").u
    assert protocol.relative_l2(u, protocol.truth(mu, t)).max() <= 0.02
    u = fluid.solve([1000], x=flow.X, y=flow.X, t=flow.T[21:31], fallback="none").u
    assert protocol.relative_l2(u[None], flow.truth([1000.0])[:, 21:31]) <= 0.02


def test_the_four_metrics():
    assert metrics(np.array([3.0, 5.0]), np.array([3.0, 4.0])) == pytest.approx(
        {"relative_l2": 0.2, "mean_absolute_error": 0.5, "max_error": 1, "explained_variance": 0}
    )


def test_evaluate_reports_every_group_and_draws(tmp_path):
    result = dldmf(
        "evaluate", "cdr-paper", "--samples", 3, "--seed", 0, "--json", "-o", tmp_path / "e.png"
    )
    scores = {(s["parameters"], s["times"]): s for s in json.loads(result.stdout)["scores"]}
    assert len(scores) == 4
    assert 0 < scores["in range", "In-t"]["mean"]["relative_l2"] < 2e-3
    assert scores["in range", "Out-t"]["mean"]["relative_l2"] < scores["in range", "Out-t"]["hold"]
    assert (tmp_path / "e.png").read_bytes().startswith(b"\x89PNG")
