"""One contract for every dynamics and decoder, on both back ends."""

import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest
import torch
from torchdiffeq import odeint

import dldmf_model
from dldmf_model import Model
from dldmf_model.network import Blueprint, Network, export_graphs, load_network
from dldmf_model.network._network import DYNAMICS
from dldmf_model.network._parts import Dynamics
from dldmf_model.problem import EvaluationPoints, Output, Region
from dldmf_model.runtime import OnnxBackend, Surrogate
from dldmf_model.runtime.cuda import TorchBackend
from dldmf_model.solvers import Task
from dldmf_model.spaces import initial_spectrum
from dldmf_training import finetune, survey, train
from tests.support import DEVICES, error_by_time, needs_gpu, spec_of, wait_until

PAIRS = [*product(("modal", "neural"), ("separable", "concat")), ("settling", "separable")]
X = np.linspace(0, 2 * np.pi, 32, endpoint=False)


def table(dynamics, decoder, **more):
    entries = {
        "dynamics": f'"{dynamics}"',
        "decoder": f'"{decoder}"',
        "modes": 10 if decoder == "concat" else 3,
        "width": 16,
        "latent": 8,
    } | more
    return "\n".join(
        [
            "[network]",
            *(f"{k} = {v}" for k, v in entries.items()),
            "[training]",
            "batch = 8",
            "learning_rate = 0.02",
        ]
    )


def wave(a, t):
    t = np.asarray(t)[:, None]
    return 1 + np.exp(-a * t) * np.sin(X - t)


@pytest.fixture(
    scope="module",
    params=[pytest.param(pair, marks=pytest.mark.slow, id="-".join(pair)) for pair in PAIRS],
)
def trained(request, tmp_path_factory):
    spec = spec_of(
        "a * u_xx - u_x",
        "1 + sin(x)",
        parameters="a = { range = [0.5, 1] }",
        more=table(*request.param),
    )
    return train(
        spec,
        dldmf_model.Store(tmp_path_factory.mktemp("contract")),
        steps=800 if "concat" in request.param else 500,
    )


def assert_back_ends_agree(network, files, device):
    spec, rng = network.blueprint.spec, np.random.default_rng(1)
    low, high = np.array([parameter.range for parameter in spec.parameters.values()]).T
    backends = (OnnxBackend(spec, files), TorchBackend(network, device))
    onnx, eager = (Surrogate(spec, network.basis, backend) for backend in backends)
    for rows, times, points in product((1, 2, 7), repeat=3):
        mu = np.where(
            rng.random((rows, len(low))) < 0.4, low, rng.uniform(low, high, (rows, len(low)))
        )
        t = rng.uniform(0, spec.horizon, times)
        space = [rng.uniform(-7, 7, points + axis) for axis in range(len(spec.axes))]
        for field in range(len(spec.outputs)):
            u = onnx.solve(mu, Task(EvaluationPoints.grid(t, *space), [Output(field)])).values[0]
            np.testing.assert_allclose(
                eager.solve(mu, Task(EvaluationPoints.grid(t, *space), [Output(field)])).values[0],
                u,
                atol=1e-5,
                rtol=0,
            )
            # The same values as scattered points, for the last μ alone.
            index = [rng.integers(len(axis), size=points) for axis in (t, *space)]
            at, *place = (axis[i, None] for axis, i in zip((t, *space), index, strict=True))
            for surrogate in (onnx, eager):
                alone = (
                    surrogate.solve(mu[-1:], Task(EvaluationPoints(at, place), [Output(field)]))
                    .values[0]
                    .ravel()
                )
                np.testing.assert_allclose(alone, u[-1, 0, *index], atol=1e-5, rtol=0)


def test_it_trains_and_serves(trained):
    found = Model(trained).solve([0.7], x=X, t=[1, 0, 0.3], fallback="none")
    assert error_by_time(found.u, wave(0.7, [1, 0, 0.3])) <= found.error_estimate[0] <= 0.05


@pytest.mark.parametrize("device", DEVICES)
def test_the_back_ends_agree(trained, device):
    assert_back_ends_agree(load_network(trained), trained.files, device)


def test_it_fine_tunes_only_its_singular_values(trained):
    tuned, t = finetune(trained, Region(mu={"a": (2.5, 2.5)}, t_max=1)), np.linspace(0, 1, 9)
    before, after = (
        error_by_time(Model(c).solve([2.5], x=X, t=t, fallback="none").u, wave(2.5, t))
        for c in (trained, tuned)
    )
    assert after < (before if trained.card.network.decoder == "concat" else before / 2)
    old, new = (load_network(checkpoint).state_dict() for checkpoint in (trained, tuned))
    changed = [name for name in old if not torch.equal(old[name], new[name])]
    assert changed == ["decoder.inner.0.weight", "decoder.inner.1.weight"]
    for name in changed:
        left, _, right = torch.linalg.svd(old[name].double())
        core = left.T @ new[name].double() @ right.T
        assert (core - core.diag().diag()).abs().max() < 1e-6 * core.abs().max()


def test_the_derivatives_match_central_differences(trained):
    network = load_network(trained).double()
    mu, t = (
        torch.tensor([[0.6], [0.9]]).double(),
        torch.tensor([[0.11, 0.43], [0.05, 0.72]]).double(),
    )
    initial = network.basis.to_coefficients(initial_spectrum(trained.spec, network.basis, mu))
    before, jet, after = (network.jet(mu, t + nudge, initial) for nudge in (-1e-6, 0, 1e-6))
    np.testing.assert_allclose(
        jet.rate.detach(), (after.spectrum - before.spectrum).detach() / 2e-6, atol=1e-7
    )
    if jet.derivatives:
        x = network.basis.axes(t)[0][None]
        left, middle, right = (
            network(
                mu[:1],
                t[:1],
                [network.basis.features(0, x + nudge, t.dtype)],
                initial[:1],
                torch.tensor([0]),
            )[0, 0]
            for nudge in (-1e-4, 0, 1e-4)
        )
        assert torch.allclose(
            jet.derivatives["u_xx"][0], (left - 2 * middle + right) / 1e-8, atol=1e-5
        )


def test_its_jacobian_matches_central_differences_in_float64(trained):
    network, t = load_network(trained).double().requires_grad_(False), np.array([0.11, 0.43, 0.97])
    found = Model(trained).jacobian([0.7], x=X, t=t, derivatives=["x", "t"], fallback="none")

    def u(a, x, later):
        mu, basis = torch.tensor([[0.7 + a]], dtype=torch.float64), network.basis
        initial = basis.to_coefficients(initial_spectrum(trained.spec, basis, mu))
        features = [basis.features(0, torch.asarray(X + x)[None], mu.dtype)]
        return network(mu, torch.asarray(t + later)[None], features, initial, torch.tensor([0]))[
            0, 0
        ].numpy()

    for nudge, derivative in zip(
        1e-6 * np.eye(3), (found.jacobian[..., 0], found.du_dx, found.du_dt), strict=True
    ):
        exact = (u(*nudge) - u(*-nudge)) / 2e-6
        assert np.linalg.norm(derivative - exact) <= 1e-4 * np.linalg.norm(exact)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ["cdr", "cdr-sine", "cdr-paper", "navier-stokes"])
def test_the_back_ends_agree_on_a_bundled_model(store, name, device):
    checkpoint = store.read(name)
    assert_back_ends_agree(load_network(checkpoint), checkpoint.files, device)


@pytest.mark.parametrize(
    ("equation", "initial", "network"),
    [
        (
            {"u": "a * v_xy", "v": "-u"},
            {"u": "sin(x)", "v": "a * cos(y)"},
            table("modal", "concat"),
        ),
        (
            {"u": "a * v_xy", "v": "-u"},
            {"u": "sin(x)", "v": "a * cos(y)"},
            table("neural", "separable"),
        ),
        ("-a * u * u_x", "sin(x + y)", table("quadratic", "direct", latent=36)),
    ],
    ids=["concat", "neural", "quadratic"],
)
def test_the_back_ends_agree_on_a_plane(equation, initial, network):
    spec = spec_of(equation, initial, y='[0, "2 * pi"]', more=network)
    torch.manual_seed(0)
    untrained = Network(Blueprint(spec, spec.network, survey(spec).scales, spec.training))
    assert_back_ends_agree(untrained, export_graphs(untrained), "cpu")


def test_the_modal_closed_form_matches_torchdiffeq(store):
    network = load_network(store.read("cdr-sine")).double().requires_grad_(False)
    t = torch.tensor([0.3, 0.7, 4.0]).double()
    path = network.evolve(torch.tensor([[3, 0.5, 2]]).double(), t[None])
    # A damped rotation of a pair is multiplication by one complex rate.
    z, velocity = (torch.complex(*part[0].chunk(2, -1)) for part in (path.z, path.velocity))
    rates = velocity[0] / z[0]
    assert (rates.real <= 0).all()
    stepped = odeint(
        lambda _, z: rates * z, z[0], torch.cat([t[:1] * 0, t]), rtol=1e-10, atol=1e-12
    )
    np.testing.assert_allclose(z, stepped, atol=1e-8)


def test_a_neural_ode_is_not_stepped_without_end():
    with pytest.raises(dldmf_model.InvalidRequestError, match="stepped no further"):
        dldmf_model.load("cdr-paper").solve([2, 2, 2], x=[0], t=[1e9], fallback="none")


@needs_gpu
def test_auto_chooses_the_gpu(cdr):
    model, request = dldmf_model.load("cdr"), {"mu": [3, 0.5, 2], "x": [0, 1], "t": [0.5]}
    assert model.device == "cuda"
    np.testing.assert_allclose(model.solve(**request).u, cdr.solve(**request).u, atol=1e-5)


@pytest.mark.parametrize("device", DEVICES)
def test_calls_that_meet_at_the_device_go_as_one_batch(store, cdr, device):
    network, batches, proceed = load_network(store.read("cdr")), [], threading.Event()

    def hold_up(_, inputs):
        batches.append(len(inputs[0]))
        assert proceed.wait(30)

    network.register_forward_pre_hook(hold_up)
    surrogate = Surrogate(cdr.spec, network.basis, backend := TorchBackend(network, device))
    mu, where = (
        np.random.default_rng(0).uniform(0, 20, (6, 3)),
        EvaluationPoints.grid(np.array([0.1, 1]), X),
    )
    with ThreadPoolExecutor(len(mu)) as pool:
        calls = [pool.submit(surrogate.solve, mu[:1], Task(where, [Output(0)]))]
        wait_until(lambda: batches)
        calls += [
            pool.submit(surrogate.solve, row[None], Task(where, [Output(0)])) for row in mu[1:]
        ]
        wait_until(lambda: sum(map(len, backend._batcher._waiting.values())) == 5)
        proceed.set()
    assert batches == [1, 5]
    found = np.concatenate([call.result().values[0] for call in calls])
    np.testing.assert_allclose(
        found, cdr.surrogate.solve(mu, Task(where, [Output(0)])).values[0], atol=1e-5
    )


@needs_gpu
def test_a_recorded_solve_follows_its_inputs(cdr):
    model, rng = dldmf_model.load("cdr", device="cuda"), np.random.default_rng(0)
    requests = [{"mu": rng.uniform(0, 20, 3), "x": rng.random(9), "t": rng.random(4)} for _ in X]
    for request, found in [(request, model.solve(**request)) for request in requests]:
        np.testing.assert_allclose(found.u, cdr.solve(**request).u, atol=1e-5)


class AlgebraicDynamics(Dynamics):
    """Made of operations that no bundled part uses."""

    def __init__(self, blueprint):
        super().__init__()
        self.rates = torch.nn.Linear(blueprint.settings.code, blueprint.settings.latent)

    def forward(self, mu, t):
        rate = torch.nn.functional.softplus(self.rates(mu.code))[:, None]
        base = (1 + rate * t.to(rate.dtype)[..., None]).sqrt().reciprocal()
        start = mu.start.relu()[:, None] + mu.start.mean(dim=1)[:, None, None]
        return start * base, -start * rate * base**3 / 2


@pytest.mark.slow
def test_a_new_dynamics_is_one_class_and_one_registration(store, monkeypatch):
    monkeypatch.setitem(DYNAMICS, "algebraic", AlgebraicDynamics)
    parameters, network = "a = { range = [0.5, 1] }", table("algebraic", "separable")
    spec = spec_of("a * u_xx - u_x", "1 + sin(x)", parameters=parameters, more=network)
    checkpoint = train(spec, store, steps=500, device="cpu")
    test_it_trains_and_serves(checkpoint)
    test_the_back_ends_agree(checkpoint, "cpu")
    test_its_jacobian_matches_central_differences_in_float64(checkpoint)
