"""Every number returned keeps its tolerance: values, reductions and derivatives, on every route."""

import numpy as np
import pytest
import torch

import dldmf_model
from benchmarks import cdr as protocol
from dldmf_client import Client
from dldmf_model import Model, NotConvergedError, OutOfToleranceError, Spec, SpecError
from dldmf_model.network import load_network
from dldmf_model.problem import EvaluationPoints, Output, Region
from dldmf_model.runtime import Surrogate
from dldmf_model.runtime.cuda import TorchBackend
from dldmf_model.solvers import Task
from dldmf_training import finetune, survey, train
from tests.support import (
    DEVICES,
    HEAT,
    by_solver,
    case,
    dldmf,
    expectations,
    heat_solution,
    spec_of,
)

X, MU = protocol.X, [3, 0.5, 2]
STARTS = {"cdr": protocol.gaussian, "cdr-sine": protocol.sine}


@pytest.mark.parametrize("fallback", ["solver", "always"])
def test_each_value_is_within_the_absolute_error_that_comes_with_it(cdr, fallback):
    rng, t = np.random.default_rng(1), np.array([1e-4, 0.02, 0.15, 1, 6])
    mu = rng.uniform(0, 20, (12, 3)) * (rng.random((12, 3)) < 0.7)
    found = cdr.solve(mu, x=X, t=t, fallback=fallback)
    errors = abs(found.u - protocol.truth(mu, t)).max(axis=(1, 2))
    assert (errors <= np.array(found.error_absolute) + 1e-5).all()  # The truth is good to 1e-5.
    assert max(found.error_absolute) <= 0.01


def test_atol_sends_a_request_to_the_solver_on_every_route(cdr, client, server):
    request = {"x": [0.0, 1.0], "t": [0.3], "atol": 2e-6}
    found = cdr.solve(MU, **request)
    assert found.source == ["solver"]
    assert found.error_absolute[0] <= 2e-6
    assert client.solve("cdr", MU, **request).error_absolute == found.error_absolute
    with pytest.raises(OutOfToleranceError, match="the atol 2e-06"):
        cdr.solve(MU, **request, fallback="reject")
    with pytest.raises(NotConvergedError, match="float32"):
        cdr.solve(MU, x=[3], t=[0], atol=1e-12)

    printed = dldmf("solve", "cdr", "--mu", "3,0.5,2", "--x", "0,1", "--t", 0.3, "--atol", 2e-6)
    assert f"solver, error estimate {found.error_estimate[0]:.2g}" in printed.stderr
    assert f"up to {found.error_absolute[0]:.2g} in any value" in printed.stderr
    evaluated = server.http.post(
        "/Evaluate", json={"name": "cdr", "input": [MU], "config": request}
    )
    assert float(evaluated.headers["x-dldmf-error-absolute"]) == found.error_absolute[0]
    inputs = [
        {"name": name, "datatype": "FP64", "shape": [len(data)], "data": data}
        for name, data in (("mu", MU), ("x", request["x"]), ("t", request["t"]))
    ]
    inferred = server.http.post(
        "/v2/models/cdr/infer", json={"inputs": inputs, "parameters": {"atol": 2e-6}}
    )
    assert float(inferred.json()["parameters"]["error_absolute"]) == found.error_absolute[0]


def test_a_chunked_batch_keeps_every_error(cdr, server):
    mu, request = [MU, [5, 1, 1], [7, 2, 9]], {"x": [0, 1], "t": [0.2], "derivatives": ["x"]}
    found, expected = (
        Client(server.url, chunk_values=2).jacobian("cdr", mu, **request),
        cdr.jacobian(mu, **request),
    )
    assert found.error_absolute == pytest.approx(expected.error_absolute)
    assert list(found.derivative_error) == ["beta", "nu", "rho", "x"]
    assert found.derivative_error["x"] == pytest.approx(expected.derivative_error["x"])


@pytest.mark.parametrize("fallback", ["solver", "none", "always"])
def test_at_time_zero_the_answer_is_the_initial_condition(cdr, heat, fallback):
    start, options = np.float32(protocol.gaussian(X)), {"fallback": fallback}
    found = cdr.solve([MU, [1, 0, 4]], x=X, t=[0.5, 0, 0], **options).u
    np.testing.assert_array_equal(found[:, 1:], np.broadcast_to(start, (2, 2, len(X))))
    assert cdr.solve(MU, points=[[1, 1], [0, 0]], **options).u[1] == start[0]
    assert cdr.solve(MU, x=X, t=[0], reduce="min", **options).u == start[0]
    assert cdr.solve(MU, t=[0, 1], reduce="min", **options).u[0] == start[0]

    x = np.linspace(-1, 1, 9)
    found = Model(heat).jacobian([0.5, 1.5], x=x, t=[0], derivatives=["x", "t"], **options)
    wave = np.cos(np.pi * x)
    np.testing.assert_allclose(found.jacobian[0].T, [0 * x, wave], atol=1e-7)
    np.testing.assert_allclose(found.du_dx[0], -1.5 * np.pi * np.sin(np.pi * x), atol=1e-6)
    np.testing.assert_allclose(found.du_dt[0], -0.75 * np.pi**2 * wave, atol=1e-6)
    highest = Model(heat).solve([[0.5, 1.5], [0.5, 1.1]], t=[0], reduce="max", **options)
    np.testing.assert_allclose(highest.u.ravel(), [2.5, 2.1], rtol=1e-7)


@pytest.mark.parametrize("fallback", ["solver", "always"])
@pytest.mark.parametrize(
    ("name", "mu", "t", "reduce", "tolerance", "right"),
    [
        ("cdr-sine", [3, 0, 20], 0.7, "min", 1e-2, 0.0),
        ("cdr-sine", [0, 0, 20], 2, "mean", 1e-3, 1.0),
        ("cdr", [0, 0, -5], 2, "mean", 1e-2, 0.0074427),  # By scipy's quad, on the closed form.
        ("cdr", [0, 0, -5], 2, "max", 1e-2, 1.0),
    ],
)
def test_a_reduction_finds_a_notch_or_a_spike(name, mu, t, reduce, tolerance, right, fallback):
    request = {"t": [t], "reduce": reduce, "tolerance": tolerance, "fallback": fallback}
    found = dldmf_model.load(name).solve(mu, **request)
    assert found.u.item() == pytest.approx(right, abs=2e-5)


@pytest.mark.parametrize(("fallback", "tolerance"), [("solver", 1e-2), ("always", 1e-5)])
def test_an_extreme_between_the_samples(heat, fallback, tolerance):
    sine, t = dldmf_model.load("cdr-sine"), np.array([0.013, 0.21, 0.77])
    found = sine.solve([3.3, 0.5, 0], t=t, reduce="max", tolerance=tolerance, fallback=fallback)
    assert abs(found.u - 1 - np.exp(-0.5 * t)).max() <= found.error_absolute[0] <= 2 * tolerance
    found = Model(heat).jacobian([0.5, 1.5], t=[0.3], reduce="min", fallback=fallback)
    decay = np.exp(-0.15 * np.pi**2)
    np.testing.assert_allclose(found.jacobian[0], [0.45 * np.pi**2 * decay, -decay], rtol=0.02)
    assert abs(found.u - heat_solution(0.5, 1.5, np.ones(1), [0.3])) <= found.error_absolute[0]


def test_an_extreme_on_a_plane_is_interpolated_between_the_samples():
    flow, fine = dldmf_model.load("navier-stokes"), np.arange(1000) / 1000
    found = flow.solve([900], t=[0.3, 8], reduce="max")
    assert found.source == ["surrogate"]
    dense = flow.solve([900], x=fine, y=fine, t=[0.3, 8]).u.max(axis=(1, 2))
    np.testing.assert_allclose(found.u, dense, rtol=1e-4)


def test_where_two_points_tie_the_derivative_of_their_maximum_is_the_solvers(cdr, client):
    request = {"x": [np.pi + 0.3 - 1, np.pi + 0.3 + 1], "t": [0.1], "reduce": "max"}
    assert cdr.jacobian([3.1, 0.5, 2], **request).source == ["surrogate"]
    assert cdr.jacobian([3, 0.5, 2], **request).source == ["solver"]
    assert client.jacobian("cdr", [3, 0.5, 2], **request).source == ["solver"]


@pytest.mark.parametrize("re", [1e-3, 1, 1e3, 1e6])
@pytest.mark.parametrize("scale", ["log", "linear"])
def test_the_solvers_derivative_at_any_scale_and_on_either_face(re, scale):
    parameter = f're = {{ range = [1e-3, 1e6], scale = "{scale}", valid = [1e-3, 1e6] }}'
    # Past either face the equation is not a number.
    spec = spec_of("u_xx / re + 0 * sqrt((re - 1e-3) * (1e6 - re))", "sin(x)", parameters=parameter)
    t = min(re, 1)
    found, _ = by_solver(spec, [[re]], [t], 1e-3, [np.pi / 2], along="re")
    assert found.item() == pytest.approx(t / re**2 * np.exp(-t / re), rel=1e-3)


def test_the_solvers_derivative_where_the_solution_itself_is_at_rest():
    found, _ = by_solver(
        spec_of("u_xx + u * (1 - u) + a * cos(u + 9 * t)", "0"), [[0]], [1], 1e-3, [0], along="a"
    )
    assert found.item() == pytest.approx((np.e + 9 * np.sin(9) - np.cos(9)) / 82, rel=1e-3)


def test_the_solvers_derivative_by_the_place_of_a_jump():
    spec = spec_of("u_xx + step(t - a)", "step(x - a) * step(4 - x)")
    found, _ = by_solver(spec, [[0.3]], [1], 1e-3, [0.5], along="a")
    images = 0.2 + 2 * np.pi * np.arange(-2, 3)
    assert found.item() == pytest.approx(
        -1 - np.exp(-(images**2) / 4).sum() / np.sqrt(4 * np.pi), rel=1e-3
    )


@pytest.mark.parametrize(
    ("name", "mu", "t"),
    [
        ("cdr", [3, 0.5, 2], 0.001),
        ("cdr", [3, 0.1, 20], 0.3),
        pytest.param("cdr", [3, 1e-6, 10], 0.2, marks=pytest.mark.slow),
        ("cdr-sine", [3, 10, 0.1], 3),
    ],
)
def test_a_jacobian_that_the_network_misses_is_right(name, mu, t):
    found = dldmf_model.load(name).jacobian(mu, x=X, t=[t]).jacobian[0]
    exact = protocol.jacobian(np.array([mu]), [t], STARTS[name], points=2**15)[0, 0]
    assert (
        np.linalg.norm(found - exact, axis=0) <= 0.05 * np.linalg.norm(exact, axis=0) + 1e-6
    ).all()


def test_a_spike_that_coarse_bases_hardly_see_is_resolved(cdr):
    found = cdr.jacobian([0, 0.01, 0], x=[0], t=[1e-5], fallback="always").jacobian[0, 0, 1]
    slope = np.exp(-2) * 4 / np.pi  # On either side of the kink.
    assert found == pytest.approx(slope * np.sqrt(1e-5 / (np.pi * 0.01)), rel=0.05)


def test_without_diffusion_the_derivative_by_it_is_right_beside_the_kink(cdr):
    found = cdr.jacobian([0, 0, 0], x=X[1:], t=[0.7]).jacobian[0, :, 1]
    z, variance = X[1:] - np.pi, (np.pi / 2) ** 2
    np.testing.assert_allclose(
        found, 0.7 * (z**2 / variance - 1) / variance * protocol.gaussian(X[1:]), atol=1e-6
    )


def test_a_tight_derivative_tolerance_goes_to_the_solver(cdr):
    request = {"x": X, "t": [0.3], "derivative_tolerance": 1e-4}
    found, exact = cdr.jacobian(MU, **request), protocol.jacobian(np.array([MU]), [0.3])[0]
    assert (cdr.jacobian(MU, x=X, t=[0.3]).source, found.source) == (["surrogate"], ["solver"])
    assert (abs(found.jacobian - exact).max(axis=(0, 1)) <= 1e-4 * np.ptp(exact, axis=(0, 1))).all()
    with pytest.raises(OutOfToleranceError, match=r"derivative_tolerance 0\.0001 along beta"):
        cdr.jacobian(MU, **request, fallback="reject")


@pytest.mark.slow
def test_a_long_fine_tune_is_measured_down_to_its_fastest_time_scale(store):
    region = Region(mu={"beta": (3, 3), "nu": (1, 1), "rho": (300, 300)}, t_max=160)
    tuned = Model(finetune(store.read("cdr"), region, method="full"))
    for t in (1e-5, 1e-3, 0.0076, 0.02):
        exact = protocol.truth([[3, 1, 300]], [t], first_step=1e-6)[0]
        bare = tuned.solve([3, 1, 300], x=X, t=[t], fallback="none")
        assert abs(bare.u - exact).max() <= (bare.error_absolute[0] or np.inf)
        assert abs(tuned.solve([3, 1, 300], x=X, t=[t], tolerance=1e-3).u - exact).max() <= 0.86e-3


@pytest.mark.slow
@pytest.mark.parametrize("name", ["box-start", "tracer-slug", "switch-on", "square-wave"])
def test_what_check_accepts_trains_and_gives_the_right_values(store, name, monkeypatch):
    # The network is not meant to be any good, so it is hardly measured.
    monkeypatch.setattr("dldmf_training._trial._SAMPLES", [4])
    model = Model(train(case(name), store, steps=30, minutes=0.05))
    for expected in expectations(model.spec):
        found = model.solve(**expected["request"])
        np.testing.assert_allclose(found.u.ravel(), expected["u"], atol=expected["within"], rtol=0)


def test_check_and_train_refuse_alike(store, tmp_path):
    spec = spec_of("a * u_xx - 1e7 * u * step(x - 0.4) * step(0.400001 - x)", "1")
    (tmp_path / "thin.toml").write_text(spec.text)
    refusal = dldmf("check", tmp_path / "thin.toml")
    assert (refusal.returncode, "Ready" in refusal.stdout) == (1, False)
    with pytest.raises(SpecError, match=r"near x = 0\.4.* too thin") as error:
        train(spec, store)
    assert str(error.value) in refusal.stderr


def test_check_follows_the_evidence_for_a_thin_foil():
    text = case("heating-foil").text.replace("d = 1e-4", "d = 1e-3")
    found = survey(Spec.parse(text + '[training]\nloss = "physics"'))
    assert max(corner.error for corner in found.corners) <= 2.5e-3
    assert max(corner.largest[0] for corner in found.corners) == pytest.approx(29.74, abs=0.05)
    assert "thinner than the network's grid" in found.notes[0]


@pytest.mark.parametrize("rate", ["0.3 * u_xx", "(0.3 + kappa - kappa) * u_xx"])
def test_a_parameter_with_no_effect_is_reported(rate):
    (note,) = survey(Spec.parse(HEAT.replace("kappa * u_xx", rate))).notes
    assert "kappa has no effect" in note
    assert survey(Spec.parse(HEAT)).notes == []


@pytest.mark.parametrize("device", DEVICES)
def test_a_host_that_lowers_torchs_precision_does_not_lower_ours(store, cdr, device):
    network, seen = load_network(store.read("cdr")), []
    network.register_forward_pre_hook(lambda *_: seen.append(torch.get_float32_matmul_precision()))
    surrogate = Surrogate(cdr.spec, network.basis, TorchBackend(network, device))
    mu, where = (
        np.random.default_rng(0).uniform(0, 20, (64, 3)),
        EvaluationPoints.grid(protocol.IN_T, X),
    )
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast(device):
            found = surrogate.solve(mu, Task(where, [Output(0)])).values[0]
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")
    assert set(seen) == {"highest"}
    np.testing.assert_allclose(
        found, cdr.surrogate.solve(mu, Task(where, [Output(0)])).values[0], atol=1e-5, rtol=0
    )
