from itertools import product

import numpy as np
import pytest
import torch

import dldmf_model
from dldmf_model.core import Blocks, Surrogate, initial_spectrum
from dldmf_model.network import TorchBackend, load_network

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_torch_and_onnxruntime_agree_at_every_size(cdr, store, device):
    network = load_network(store.read("cdr"))
    surrogate = Surrogate(cdr.spec, network.basis, TorchBackend(network, device))
    rng = np.random.default_rng(1)
    for rows, times, points in product((1, 2, 7), repeat=3):
        mu = rng.uniform(0, 20, (rows, 3)) * (rng.random((rows, 3)) < 0.6)
        t, x = rng.uniform(0, 10, times), rng.uniform(-7, 7, points)
        on_grid = surrogate.solve(mu, Blocks(t[None], x[None]), 0)[:, 0]
        np.testing.assert_allclose(on_grid, cdr.solve(mu, x=x, t=t).u, atol=1e-5, rtol=0)
        pairs = np.c_[x, np.resize(t, points)]
        scattered = surrogate.solve(mu, Blocks(pairs[:, 1:], pairs[:, :1]), 0)[..., 0, 0]
        np.testing.assert_allclose(scattered, cdr.solve(mu, points=pairs).u, atol=1e-5, rtol=0)


def test_the_time_derivative_matches_central_differences(store):
    checkpoint = store.read("cdr")
    network = load_network(checkpoint).double()
    mu = torch.tensor([[3, 0.5, 2], [17, 0, 9]], dtype=torch.float64)
    t = torch.tensor([[0.1, 0.4, 2], [0.05, 0.2, 7]], dtype=torch.float64)
    initial = network.basis.to_coefficients(initial_spectrum(checkpoint.spec, network.basis, mu))
    with torch.no_grad():
        (before, _), (_, rate), (after, _) = (
            network.spectrum_and_rate(mu, t + nudge, initial) for nudge in (-1e-7, 0, 1e-7)
        )
    np.testing.assert_allclose(rate, (after - before) / 2e-7, atol=1e-7)


def test_the_modal_closed_form_solves_its_ode(store):
    from scipy.linalg import expm

    network = load_network(store.read("cdr")).double()
    with torch.no_grad():
        code, pace = network.parameter_encoder(torch.tensor([[3, 0.5, 2]], dtype=torch.float64))
        t = torch.tensor([[0, 0.7]], dtype=torch.float64)
        z, velocity = network.dynamics(network.initial_state(code), code, pace, t)
    # A damped rotation of a pair is multiplication by one complex rate.
    pairs, moving = (torch.complex(*part[0].chunk(2, -1)).numpy() for part in (z, velocity))
    rates = moving[0] / pairs[0]
    assert (rates.real <= 0).all()
    np.testing.assert_allclose(pairs[1], expm(np.diag(rates) * 0.7) @ pairs[0], atol=1e-12)


@needs_gpu
def test_auto_chooses_the_gpu(cdr):
    model, request = dldmf_model.load("cdr"), {"mu": [3, 0.5, 2], "x": [0, 1], "t": [0.5]}
    assert model.device == "cuda"
    np.testing.assert_allclose(model.solve(**request).u, cdr.solve(**request).u, atol=1e-5)
