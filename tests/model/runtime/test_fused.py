"""The vector machine, against numpy and against onnxruntime."""

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dldmf_model
from dldmf_model import load
from dldmf_model.runtime import OnnxBackend
from dldmf_model.runtime._accelerator import UnsupportedError
from dldmf_model.runtime._graph import Graph
from dldmf_model.runtime.fused import RowProgram, mark_symmetry
from dldmf_model.runtime.fused import _symbols as symbols
from dldmf_model.runtime.fused._elementwise import OPERATIONS
from dldmf_model.runtime.fused._layout import ROW, Layout
from dldmf_model.runtime.fused._machine import Machine
from dldmf_model.runtime.fused._operators import ONNX_OPERATORS
from dldmf_model.runtime.fused._program import Program
from dldmf_model.spaces import make_basis
from tests.support import needs_fused

GUARD = 12345.0
pytestmark = needs_fused


def elementwise(name, *columns):
    given = np.stack(columns, axis=1)
    layout = Layout(given.dtype, (ROW, len(columns)))
    result = symbols.each(name, *np.split(symbols.argument(0, layout), len(columns), axis=1))
    out = np.empty(len(given), f"f{result.item().size}")
    Program([layout], [result], Layout(out.dtype, (ROW,)), lambda _: None)((given, out), len(given))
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
        patch.setattr("dldmf_model.runtime.fused._program.machine", lambda _: built)
        fused = OnnxBackend(checkpoint.spec, checkpoint.files)._network
        graphs = (fused, Graph(checkpoint.files["network.onnx"], None))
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
    features = mark_symmetry(basis.features(0, x, np.float32))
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
def test_the_bundled_models_on_a_line_pass_their_proof(name, caplog):
    model, mu = dldmf_model.load(name, device="cpu"), [3, 2, 2]
    found = model.jacobian(mu, x=[1, 2], t=[0.5], derivatives=["x", "t"], fallback="none")
    np.testing.assert_allclose(
        model.solve(mu, points=[[1, 0.5], [2, 0.5]]).u, found.u[0], atol=1e-6
    )
    model.solve([mu] * 400, x=np.arange(256) * np.pi / 128, t=np.linspace(0, 1, 50))
    assert model.surrogate.backend._network.is_fused
    assert caplog.messages == []


def step_graph(operation, shape="[mu, 2]"):
    text = f"""<ir_version: 10, opset_import: ["" : 21]>
    step (float{shape} offset) => (float{shape} result) {{ result = {operation}(offset) }}"""
    return Graph(onnx.parser.parse_model(text).SerializeToString(), lambda _, size: np.ones(size))


@pytest.mark.parametrize(
    ("operation", "shape", "right", "cause"),
    [
        ("Softsign", "[mu, 2]", [0.5, 0.75], "lacks Softsign"),
        ("Neg", "[rows, 2]", [-1, -3], "axis of unknown meaning"),
        ("Neg", "[mu, mu]", [-1, -3], "an input of"),
        ("Neg", "[1, 2]", [-1, -3], "an input of"),
    ],
)
def test_what_the_machine_cannot_run_goes_to_onnxruntime(operation, shape, right, cause, caplog):
    graph, out = step_graph(operation, shape), np.empty((1, 2), "f")
    for _ in range(2):
        graph.run([np.float32([[1, 3]])], [out])
    assert (out.tolist(), graph.is_fused) == ([right], False)
    (line,) = caplog.messages
    assert cause in line


def test_a_trace_that_disagrees_with_onnxruntime_is_not_used(monkeypatch, caplog):
    monkeypatch.setitem(ONNX_OPERATORS, "Neg", lambda x: x * -1.001)
    graph, out = step_graph("Neg"), np.empty((1, 2), "f")
    graph.run([np.float32([[1, 3]])], [out])
    assert (out.tolist(), graph.is_fused) == ([[-1, -3]], False)
    assert "disagrees with onnxruntime" in caplog.text


@pytest.mark.parametrize(
    ("given", "out"),
    [
        (np.ones((4, 2)), np.zeros((4, 3))),
        (np.ones((4, 3)), np.zeros((4, 2))),
        (np.ones((4, 3)), np.zeros((3, 3))),
        (np.ones((2, 3)), np.zeros((4, 3))),
        (np.ones((0, 3)), np.zeros((4, 3))),
        (np.ones((4, 3), "f"), np.zeros((4, 3))),
        (np.ones((4, 3)), np.zeros((4, 3), "f")),
        (np.ones((3, 4)).T, np.zeros((4, 3))),
        (np.ones((4, 3)), np.zeros((4, 6))[:, ::2]),
        (np.ones(12), np.zeros((4, 3))),
    ],
)
def test_an_array_of_another_shape_is_refused_before_anything_is_written(given, out):
    doubling = RowProgram(lambda _, a: a + a, [np.ones((2, 3))], np.full((2, 3), 2.0))
    assert doubling(np.ones((4, 3))).sum() == 24
    with pytest.raises(UnsupportedError, match="it needs"):
        doubling._program((given, out), 4)
    assert not out.any()


def test_a_function_whose_result_is_larger_than_its_place_is_refused():
    with pytest.raises(UnsupportedError, match="another shape"):
        RowProgram(
            lambda _, a: a * np.arange(1.0, 2001)[:, None], [np.ones((2, 3))], np.ones((2, 3))
        )


@needs_fused
def test_slopes_on_a_symmetric_grid_stay_fused(caplog):
    model, x = load("cdr", device="cpu"), np.linspace(0, 2 * np.pi, 256, endpoint=False)
    whole, part = (
        model.jacobian([3, 1, 2], x=own, t=[0.5], derivatives=["x"]) for own in (x, x[1:])
    )
    assert whole.du_dx[:, 1:] == pytest.approx(part.du_dx, abs=1e-4)
    assert "disagrees" not in caplog.text
