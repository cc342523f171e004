"""The vector machine, against numpy and against onnxruntime."""

import multiprocessing
import threading

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dldmf_model
from dldmf_model._graph import Graph
from dldmf_model._threads import share_out
from dldmf_model.core import make_basis
from dldmf_model.fused import Program, Stage, examine, symbols
from dldmf_model.fused._elementwise import OPERATIONS
from dldmf_model.fused._machine import Machine

GUARD = 12345.0


def elementwise(name, *columns):
    given = np.stack(columns, axis=1)
    traced = symbols.argument(0, given.itemsize, Stage.ROW, 0, (1, len(columns)))
    result = symbols.each(name, *np.split(traced, len(columns), axis=1))
    out = np.empty(len(given), f"f{result.item().size}")
    Program(1, [result])((given, out), len(given))
    return out


@pytest.mark.parametrize(
    ("name", "size"), [(name, size) for name in OPERATIONS for size in OPERATIONS[name].sizes]
)
def test_each_operation_matches_numpy(name, size):
    rng, operation = np.random.default_rng(0), OPERATIONS[name]
    columns = rng.uniform(-1, 1, (operation.arity, 5000)) * rng.choice([1e-3, 1, 8, 80], 5000)
    if name in ("log", "sqrt"):
        columns = abs(columns)
    if name in ("where", "equal"):
        columns[:2] = columns[:2] > 0
    columns = columns.astype(f"f{size}")
    exact = operation.fold(*columns.astype(float))
    # exp magnifies its argument's rounding, by as much as that argument.
    allowed = 4e-7 * (1 + abs(exact)) * (1 + abs(columns[0]) / 4 if name == "exp" else 1)
    assert (abs(elementwise(name, *columns) - exact) <= allowed).all()


def test_the_transcendental_functions_at_their_extremes():
    x = np.float32([-np.inf, -1e30, 1e30, np.inf, np.nan])
    np.testing.assert_array_equal(elementwise("exp", x), [0, 0, np.inf, np.inf, np.nan])
    np.testing.assert_array_equal(elementwise("sigmoid", x), [0, 0, 1, 1, np.nan])
    np.testing.assert_array_equal(elementwise("tanh", x), [-1, -1, 1, 1, np.nan])
    assert (abs(elementwise("sin", x[1:3])) <= 1).all()
    far = np.linspace(1e3, 1e4, 999, dtype=np.float32)
    np.testing.assert_allclose(elementwise("cos", far), np.cos(far.astype(float)), atol=1e-6)


@pytest.fixture(scope="module", params=[(64, 4), (32, 8), (16, 4)], ids=str)
def engines(request):
    """LLVM builds each machine for any CPU."""
    checkpoint, built = dldmf_model.Store().read("cdr"), Machine(*request.param)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dldmf_model.fused._program.machine", lambda _: built)
        graphs = (Graph(checkpoint.files["network.onnx"], fuses) for fuses in (True, False))
        yield make_basis(checkpoint.spec, checkpoint.card.network.modes), *graphs


@given(
    rows=st.integers(1, 70),
    times=st.integers(1, 70),
    points=st.integers(1, 140),
    layout=st.sampled_from(["anywhere", "whole period", "scattered"]),
)
def test_any_shape_matches_onnxruntime_and_stays_in_its_place(engines, rows, times, points, layout):
    (basis, fused, runtime), rng = engines, np.random.default_rng([rows, times, points])
    t, x = rng.uniform(0, 10, (1, times)), rng.uniform(-7, 7, (1, points))
    if layout == "whole period":
        x = x[:, :1] + np.linspace(0, 2 * np.pi, points, endpoint=False)
    elif layout == "scattered":
        t, x = t.T, rng.uniform(-7, 7, (times, 1))
    initial = np.float32(rng.normal(0, 0.01, (rows, 1, basis.size)))
    features = examine(basis.features(0, x, np.float32))
    inputs = [rng.uniform(0, 20, (rows, 3)), t, features, initial, np.zeros(1, np.int64)]
    (expected,) = runtime.run(inputs, None)

    padded = np.full(np.add(expected.shape, 2), GUARD, np.float32)
    inside = padded[1:-1, 1:-1, 1:-1, 1:-1]
    fused.run(inputs, [inside])
    assert fused.is_fused
    np.testing.assert_allclose(inside, expected, atol=1e-5, rtol=0)
    assert np.count_nonzero(padded != GUARD) == expected.size


def test_a_grid_that_is_only_nearly_even_is_not_taken_for_one(cdr):
    x = np.linspace(0, 2 * np.pi, 64, endpoint=False)
    x[40] += 1e-4
    on_grid = cdr.solve([3, 0.1, 2], x=x, t=[0.1]).u[0]
    scattered = cdr.solve([3, 0.1, 2], points=np.c_[x, 0.1 + 0 * x]).u
    np.testing.assert_allclose(on_grid, scattered, atol=2e-6)


@pytest.mark.parametrize("name", ["cdr", "cdr-sine", "cdr-paper"])
def test_the_bundled_models_on_a_line_need_no_onnxruntime(name, monkeypatch):
    monkeypatch.setattr(Graph, "_session", None)
    model, mu = dldmf_model.load(name, device="cpu"), [3, 2, 2]
    found = model.jacobian(mu, x=[1, 2], t=[0.5], derivatives=["x", "t"], fallback="none")
    np.testing.assert_allclose(
        model.solve(mu, points=[[1, 0.5], [2, 0.5]]).u, found.u[0], atol=1e-6
    )


def test_an_operator_that_the_machine_lacks_goes_to_onnxruntime():
    text = """<ir_version: 10, opset_import: ["" : 21]>
    step (float[mu, 2] offset) => (float[mu, 2] result) { result = Softsign(offset) }"""
    graph, out = Graph(onnx.parser.parse_model(text).SerializeToString()), np.empty((1, 2), "f")
    graph.run([np.float32([[1, 3]])], [out])
    assert (out.tolist(), graph.is_fused) == ([[0.5, 0.75]], False)


def test_threads_do_each_piece_once_and_a_helpers_failure_reaches_the_caller():
    done, caller, helped = [], threading.current_thread(), threading.Event()
    share_out(lambda pieces: [done.append(piece) for piece in pieces], range(10_000), 2)
    assert sorted(done) == list(range(10_000))

    def work(_):
        if threading.current_thread() is caller:
            assert helped.wait(30)
        else:
            helped.set()
            raise LookupError

    with pytest.raises(LookupError):
        share_out(work, range(2), 2)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_solves_a_large_batch(cdr):
    request = {"mu": np.full((300, 3), 2.0), "x": [0, 1], "t": np.linspace(0, 1, 100)}
    expected, forking = cdr.solve(**request).u, multiprocessing.get_context("fork")
    child = forking.Process(
        target=lambda: np.testing.assert_equal(cdr.solve(**request).u, expected)
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0
