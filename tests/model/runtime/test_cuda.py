"""Serving, training and fine-tuning on a real GPU."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import dldmf_model
from benchmarks import cdr as protocol
from dldmf_client import Client
from dldmf_model import Checkpoint, Model
from dldmf_model.problem import Region
from dldmf_training import finetune, train
from tests.support import ROOT, Server, heat_solution, heat_spec, needs_gpu

pytestmark = needs_gpu


def test_stepped_dynamics_answer_on_and_beside_every_node(store):
    strict = Checkpoint.read(ROOT / "benchmarks/checkpoints/navier-stokes-strict")
    for checkpoint, mu in ((store.read("cdr-paper"), [2, 2, 2]), (strict, [900])):
        on_cpu, on_cuda = Model(checkpoint, "cpu"), Model(checkpoint, "cuda")
        request = dict.fromkeys(checkpoint.spec.axes, (0.3,)) | {"fallback": "none"}
        for node in on_cpu.surrogate.backend.step_size * np.arange(1, 30):
            for t in (node, np.nextafter(node, 0)):
                found, expected = (m.solve(mu, t=[t], **request).u for m in (on_cuda, on_cpu))
                np.testing.assert_allclose(found, expected, atol=2e-5)


@pytest.mark.parametrize(
    "request_", [{"t": [0, 0.3], "reduce": "max"}, {"points": [[1, 0], [2, 1]]}]
)
def test_reductions_points_and_jacobians_match_the_cpu(cdr, request_):
    on_cuda, mu = dldmf_model.load("cdr", device="cuda"), [[3, 0.5, 2], [45, 1, 2]]
    found = on_cuda.solve(mu, **request_)
    assert found.source == ["surrogate", "solver"]
    np.testing.assert_allclose(found.u, cdr.solve(mu, **request_).u, atol=1e-5)
    found, expected = (m.jacobian(mu[0], x=[1], t=[0.2]).jacobian for m in (on_cuda, cdr))
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_service_on_cuda_gives_concurrent_callers_their_own_answers(cdr, tmp_path):
    rng = np.random.default_rng(0)
    requests = [
        {"mu": rng.uniform(1, 20, 3), "x": protocol.X, "t": protocol.IN_T[: 1 + index % 24]}
        for index in range(2000)
    ]
    with Server(tmp_path, "--device", "cuda") as server, Client(server.url) as client:
        assert client.ready().device == "cuda"
        with ThreadPoolExecutor(16) as pool:
            answers = list(pool.map(lambda request: client.solve("cdr", **request).u, requests))
    for request, u in zip(requests, answers, strict=True):
        np.testing.assert_allclose(u, cdr.solve(**request).u, atol=1e-5)


@pytest.mark.parametrize("method", ["svd", "full"])
def test_training_and_fine_tuning(store, method):
    x, t = np.linspace(-1, 1, 9), [0.1, 0.4]
    trained = train(heat_spec(), store, steps=600, device="cuda")
    assert trained.card.training.device == "cuda"
    region = Region(mu={"kappa": (3, 3), "height": (1.5, 1.5)}, t_max=0.5)
    tuned = finetune(trained, region, method=method, device="cuda")
    for checkpoint, kappa in ((trained, 0.5), (tuned, 3)):
        found = Model(checkpoint, "cuda").solve([kappa, 1.5], x=x, t=t, fallback="none")
        error = abs(found.u - heat_solution(kappa, 1.5, x, t)).max()
        assert error <= found.error_absolute[0] <= 0.1
