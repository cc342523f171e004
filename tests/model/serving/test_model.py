import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dldmf_model
from benchmarks import cdr as protocol
from dldmf_model import InvalidRequestError, NotConvergedError, OutOfToleranceError, TooLargeError
from tests.support import error_by_time, wait_until

X, MU = protocol.X, [3, 0.5, 2]
mus = st.lists(st.floats(0, 20), min_size=3, max_size=3)
times = st.lists(st.floats(0, 10), min_size=1, max_size=6)


@pytest.mark.parametrize("kind", protocol.TYPES)
def test_accuracy(cdr, kind):
    mu = protocol.draw(kind, 6, np.random.default_rng(7))
    t = np.concatenate([np.linspace(0, 1, 26), np.linspace(1.5, 10, 18)])
    u, exact = cdr.solve(mu, x=X, t=t, fallback="none").u, protocol.truth(mu, t)
    assert protocol.relative_l2(u[:, :26], exact[:, :26]).mean() <= 1e-3
    assert protocol.relative_l2(u[:, 26:], exact[:, 26:]).mean() <= 2e-3


@given(mus, st.lists(mus, max_size=3), times, st.floats(0, 10), st.floats(-10, 10))
def test_an_answer_depends_only_on_its_own_mu_x_and_t(cdr, mu, others, other_times, t, x):
    alone = cdr.solve(mu, x=[x], t=[t], fallback="none").u[0, 0]
    crowd = cdr.solve(
        [*others, mu],
        x=[1, x + 2 * np.pi, x - 2e6 * np.pi],
        t=[t, *other_times, t],
        fallback="none",
    )
    scattered = cdr.solve(mu, points=[[0, 1], [x, t]], fallback="none")
    np.testing.assert_allclose(crowd.u[-1, [0, -1], 1:], alone, atol=1e-5, rtol=0)
    assert scattered.u[1] == pytest.approx(alone, abs=1e-5)


@pytest.mark.parametrize("mu", [MU, [25, 0.5, 2]], ids=["surrogate", "solver"])
@pytest.mark.parametrize("sizes", [(700, 3, 5), (2, 2500, 3), (2, 3, 5000)])
def test_requests_cut_into_tiles_keep_their_order(cdr, sizes, mu):
    rng = np.random.default_rng(0)
    batch = mu + rng.random((sizes[0], 3))
    t, x = rng.random(sizes[1]), rng.uniform(0, 7, sizes[2])
    u = cdr.solve(batch, x=x, t=t).u
    row, time, point = (rng.integers(size, size=3000) for size in sizes)
    scattered = cdr.solve(batch[row[0]], points=np.c_[x[point], t[time]]).u
    np.testing.assert_allclose(u[row[0], time, point], scattered, atol=1e-5 if mu == MU else 1e-3)


def test_every_spelling_of_a_request_means_the_same(cdr):
    expected = cdr.solve(MU, x=[0, 1, 2], t=[0.5]).u
    by_name = {"rho": 2, "beta": 3, "nu": 0.5}
    for mu in (by_name, np.float32(MU), tuple(MU), pd.Series(by_name)):
        for x in ({"start": 0, "stop": 3, "num": 3, "endpoint": False}, range(3), np.arange(3)):
            np.testing.assert_array_equal(cdr.solve(mu, x=x, t=(0.5,)).u, expected)
    for batch in ([MU], [by_name], np.array([MU]), pd.DataFrame([by_name])):
        found = cdr.solve(batch, x=[0, 1, 2], t=[0.5])
        assert found.dims == ("mu", "t", "x")
        np.testing.assert_array_equal(found.u, expected[None])


def test_outside_what_was_validated_the_solver_answers(cdr):
    mu, t = [MU, [45, 0, 3], [3, 0.5, -1], [20, 20, 20]], [0.0, 0.3, 2.0]
    found = cdr.solve(mu, x=X, t=t)
    assert found.source == ["surrogate", "solver", "solver", "surrogate"]
    assert (error_by_time(found.u, protocol.truth(mu, t)) <= found.error_estimate).all()
    assert cdr.solve(MU, x=X, t=[1, 50]).source == ["solver"]


def test_a_tolerance_finer_than_the_surrogate_goes_to_the_solver(cdr):
    found = cdr.solve([3, 0, 2], x=X, t=[0.5], tolerance=5e-5)
    assert found.source == ["solver"]
    assert error_by_time(found.u, protocol.truth([[3, 0, 2]], [0.5])[0]) <= 5e-5


@given(st.lists(st.floats(0, 40), min_size=3, max_size=3), st.floats(0, 20))
def test_an_estimate_is_the_same_alone_and_in_a_batch(cdr, mu, t):
    alone, among = (cdr.solve(m, x=[0], t=[t], fallback="none") for m in (mu, [MU, mu]))
    assert alone.error_estimate[0] == pytest.approx(among.error_estimate[1])


def test_the_other_fallbacks(cdr):
    mu = [MU, [45, 0, 3]]
    with pytest.raises(OutOfToleranceError, match=r"rows 1 .*beta=45") as refusal:
        cdr.solve(mu, x=X, t=[1], fallback="reject")
    assert refusal.value.rows == [1]
    assert cdr.solve(mu, x=X, t=[1], fallback="none").source == ["surrogate"] * 2
    assert cdr.solve([900, 0, 3], x=X, t=[1], fallback="none").error_estimate == [None]


def test_the_solver_failing_is_an_error(cdr):
    with pytest.raises(NotConvergedError, match="did not converge") as failure:
        cdr.solve([MU, [1e18, 0, 0]], x=X, t=[1])
    assert failure.value.rows == [1]


@given(st.lists(st.floats(0, 1e308), min_size=4, max_size=4))
def test_extreme_values_give_finite_numbers_or_an_error(cdr, values):
    try:
        u = cdr.solve(values[:3], x=[0, 1], t=values[3:], fallback="none").u
    except dldmf_model.NonFiniteError:
        return
    assert np.isfinite(u).all()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"mu": [True, 1, 1]}, "only numbers, got True"),
        ({"mu": ["3", 1, 1]}, "only numbers, got '3'"),
        ({"mu": [1, 2]}, "3 numbers"),
        ({"mu": 3}, "3 numbers"),
        ({"mu": [MU, [1, 2]]}, "3 numbers"),
        ({"mu": np.ones((2, 2, 3))}, "shape"),
        ({"mu": [10**400, 1, 1]}, "finite"),
        ({"x": np.array([True])}, "real numbers"),
        ({"x": np.array([1j])}, "real numbers"),
        ({"x": np.ma.masked_equal([1, 2], 2)}, "masked"),
        ({"x": np.ones((2, 2))}, "flat list"),
        ({"x": [1e300]}, "at most"),
        ({"x": {"start": 0, "stop": 1, "num": 2.5}}, "num"),
        ({"x": {"start": 0, "stop": 1, "num": 2, "step": 1}}, "unknown key 'step'"),
        ({"t": 0.5}, "list of numbers"),
        ({"t": None}, "t is missing"),
        ({"y": [0]}, "only x"),
        ({"points": [[0, 0]]}, "not both"),
        ({"field": "v"}, "unknown field"),
        ({"tolerance": 0}, "positive"),
        ({"fallback": "solve"}, "did you mean 'solver'"),
    ],
)
def test_bad_arguments_are_named(cdr, change, cause):
    with pytest.raises(InvalidRequestError, match=cause):
        cdr.solve(**{"mu": MU, "x": [0], "t": [0]} | change)


def test_size_is_checked_before_anything_is_built(cdr):
    with pytest.raises(TooLargeError):
        cdr.solve(MU, x={"start": 0, "stop": 1, "num": 10**15}, t=[0])


def test_threads_can_share_a_model(cdr):
    def solve(seed):
        return cdr.solve(MU, x=X + seed % 11, t=[seed / 50]).u

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(solve, range(200))), [*map(solve, range(200))])


def test_solving_on_a_cpu_imports_no_torch_and_turns_telemetry_off():
    code = """if True:
        import os, sys, dldmf_model, dldmf_service.http
        dldmf_model.load("cdr", device="cpu").solve([[3, 1, 2], [50, 1, 2]], x=[0], t=[1])
        dldmf_model.load("navier-stokes", device="cpu").solve([900], x=[0], y=[0], t=[1])
        print("torch" in sys.modules, os.environ["ORT_DISABLE_TELEMETRY"])"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == [
        "False",
        "1",
    ]


def test_a_large_answers_memory_is_reused_only_once_no_view_of_it_is_left(cdr):
    def solve(beta):
        return cdr.solve(np.tile([beta, 0, 0], (400, 1)), x=np.arange(256), t=np.ones(100)).u

    first = solve(1)
    address, view, expected = first.ctypes.data, first[7, 3], first[7, 3].copy()
    del first
    second = solve(2)
    assert second.ctypes.data != address
    np.testing.assert_array_equal(view, expected)
    del view
    third = solve(2)
    assert third.ctypes.data == address
    np.testing.assert_array_equal(third, second)
    del second, third
    wait_until(lambda: not dldmf_model.support._memory._spare)
