"""Jacobians, other derivatives and reductions, from the surrogate and from the solver."""

import io

import numpy as np
import pandas as pd
import pytest

import dldmf_model
from benchmarks import cdr as protocol
from benchmarks.exact import PROBLEMS
from dldmf_client import Client
from dldmf_model import Model
from tests.support import by_solver, heat_solution

X, T = protocol.X, np.linspace(0, 1, 11)


def distance(found, exact):
    return np.linalg.norm(found - exact) / np.linalg.norm(exact)


def differences(function, at, nudge=1e-5):
    steps = nudge * np.eye(len(at))
    return np.stack([(function(at + s) - function(at - s)) / (2 * nudge) for s in steps], axis=-1)


def test_each_row_gets_the_derivatives_of_whoever_answers_it(cdr):
    mu = np.array([[3, 0.5, 2], [50, 1, 4.0]])
    found = cdr.jacobian(mu, x=X, t=T)
    assert found.source == ["surrogate", "solver"]
    for row, jacobian, allowed in zip(mu, found.jacobian, (1e-2, 1e-3), strict=True):
        assert (
            distance(jacobian, differences(lambda mu: protocol.truth([mu], T)[0], row)) <= allowed
        )


def test_on_a_face_the_derivative_is_the_one_from_inside(cdr):
    u = protocol.truth([[0, 0, 0]], T)[0]
    found = cdr.jacobian([0, 0, 0], x=X, t=T).jacobian[..., 2]
    assert distance(found, T[:, None] * u * (1 - u)) <= 0.02


@pytest.mark.parametrize(("fallback", "allowed"), [("none", 2e-2), ("always", 1e-4)])
def test_every_derivative_with_a_parameter_in_the_initial_condition(heat, fallback, allowed):
    x, t, at = np.linspace(-1, 1, 9), np.array([0.1, 0.4]), np.array([0.5, 1.5, 0, 0])
    exact = differences(lambda p: heat_solution(*p[:2], x + p[2], t + p[3]), at)
    found = Model(heat).jacobian(at[:2], x=x, t=t, derivatives=["t", "x"], fallback=fallback)
    for column, derivative in enumerate(
        [*np.moveaxis(found.jacobian, -1, 0), found.du_dx, found.du_dt]
    ):
        assert distance(derivative, exact[..., column]) <= allowed


def test_the_solvers_derivative_through_a_robin_condition():
    problem = PROBLEMS["a Robin end with a parameter"]
    t, x = problem.where().values()
    found, _ = by_solver(problem.spec, [[0.8]], t, 1e-3, x, along="a")
    exact = differences(lambda a: problem.exact(a[0]), np.array([0.8]))[..., 0]
    assert distance(found[0], exact) <= 1e-3


def test_a_derived_fields_derivatives_in_2d():
    model, axis = dldmf_model.load("navier-stokes"), np.linspace(0, 1, 6)
    request = {
        "x": axis,
        "y": axis[1:],
        "t": [2, 9],
        "field": "velocity_x",
        "derivatives": ["x", "y", "t"],
    }
    found, exact = (model.jacobian([800], **request, fallback=f) for f in ("none", "always"))
    for name in ("jacobian", "du_dx", "du_dy", "du_dt"):
        assert distance(getattr(found, name), getattr(exact, name)) <= 0.01


def test_over_http_in_chunks_and_as_a_table(server, cdr):
    mu, request = (
        [[3, 0.5, 2], [5, 1, 1], [7, 2, 9]],
        {"x": [0, 1], "t": [0.2], "derivatives": ["t"]},
    )
    expected = cdr.jacobian(mu, **request)
    found = Client(server.url, chunk_values=4).jacobian("cdr", mu, **request)
    np.testing.assert_allclose(found.jacobian, expected.jacobian, atol=1e-5)
    np.testing.assert_allclose(found.du_dt, expected.du_dt, atol=1e-4)

    def post(accept):
        return server.http.post(
            "/v1/jacobian", json={"model": "cdr", "mu": mu, **request}, headers={"accept": accept}
        )

    np.testing.assert_allclose(post("*/*").json()["jacobian"], expected.jacobian, atol=1e-5)
    np.testing.assert_allclose(
        np.load(io.BytesIO(post("application/x-npy").content)), expected.jacobian, atol=1e-5
    )
    table = pd.read_csv(io.BytesIO(post("text/csv").content))
    np.testing.assert_allclose(table["du_dnu"], expected.jacobian[..., 1].ravel(), atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "over_points", "over_domain"),
    [
        ("mean", lambda u, x: u.mean(-1), lambda u: u.mean(-1)),
        ("min", lambda u, x: u.min(-1), lambda u: u.min(-1)),
        ("maximum", lambda u, x: u.max(-1), lambda u: u.max(-1)),
        (
            "integral",
            lambda u, x: np.trapezoid(u[..., x.argsort()], np.sort(x)),
            lambda u: 2 * np.pi * u.mean(-1),
        ),
    ],
)
def test_reductions(client, cdr, kind, over_points, over_domain):
    mu, x, t = [[3, 0.5, 2], [50, 1, 4]], np.array([2, 0, 5, 1.0]), [0.1, 0.3]
    found = client.solve("cdr", mu, x=x, t=t, reduce=kind)
    assert (found.dims, found.source) == (("mu", "t"), ["surrogate", "solver"])
    np.testing.assert_allclose(found.u, over_points(cdr.solve(mu, x=x, t=t).u, x), rtol=1e-5)
    np.testing.assert_allclose(
        cdr.solve(mu, t=t, reduce=kind).u, over_domain(protocol.truth(mu, t)), rtol=2e-3
    )


def test_a_reduced_sweep_may_be_larger_than_any_answer(cdr):
    mu = np.random.default_rng(0).uniform(0, 20, (4200, 3))
    mu[-7, 0] = 99
    found = cdr.solve(mu, x=X, t=np.linspace(0, 1, 100), reduce="mean")
    assert found.source.index("solver") == 4193
    np.testing.assert_allclose(
        found.u[-9:, -1], cdr.solve(mu[-9:], x=X, t=[1]).u.mean(axis=(1, 2)), atol=1e-4
    )
