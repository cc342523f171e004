"""What a user's own spec can say, from `dldmf check` to a served model."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import erf

from benchmarks.exact import PROBLEMS
from dldmf_client import InvalidRequestError
from dldmf_model import InvalidRequestError as RefusedError
from dldmf_model import Model, NumericalModel, Spec, SpecError
from dldmf_model.problem import Call, EvaluationPoints, Goal, Output, Region, evaluate, show
from dldmf_model.problem._parser import parse
from dldmf_model.solvers import Task, make_solver
from dldmf_training import finetune, survey, train
from tests.support import HEAT, ROOT, by_solver, dldmf, error_by_time, heat_solution, spec_of

ROD = (ROOT / "examples/cooling-rod.toml").read_text()
PHYSICS = '\n[training]\nloss = "physics"'
COLD_ENDS = "[boundary.u]\nleft = { value = 0 }\nright = { value = 0 }"


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_solver_matches_a_closed_form(name):
    problem = PROBLEMS[name]
    spec, scales = problem.spec, survey(problem.spec).scales
    values = np.array(spec.parameters["a"].range)
    solver = make_solver(spec.centred(scales.offset), scales.magnitude)
    where, last = EvaluationPoints.grid(*problem.where().values()), Output(len(spec.fields) - 1)
    (found,) = solver.solve(values[:, None], Task(where, [last], [Goal(1e-5, 1e-4)])).results
    u, error = found.value[:, 0], found.rms_error
    exact = np.array([problem.exact(a) for a in values])
    assert error.max() <= 1e-5
    assert (
        np.abs(u + sum(scales.offset) - exact).max() <= 2e-5 * np.abs(exact - problem.offset).max()
    )


def test_a_start_that_breaks_its_boundary_conditions():
    spec, x = spec_of("a * u_xx", "1", x="[0, 1]", more=COLD_ENDS), np.linspace(0, 1, 41)
    u = NumericalModel(spec).solve([[1]], x=x, t=[0, 1e-3], tolerance=1e-6).u
    width = 2 * np.sqrt(1e-3)
    np.testing.assert_allclose(
        u[0], [1 + 0 * x, erf(x / width) + erf((1 - x) / width) - 1], atol=1e-6
    )


@pytest.mark.parametrize("ends", ["", COLD_ENDS], ids=["periodic", "bounded"])
def test_initial_data_from_a_file(tmp_path, ends):
    x = np.linspace(0, 2 * np.pi, 100, endpoint=bool(ends))
    np.save(tmp_path / "start.npy", np.sin(2 * x))
    text = spec_of("a * u_xx", "77", more=ends).text
    (tmp_path / "spec.toml").write_text(text.replace('"77"', '{ file = "start.npy" }'))
    u, _ = by_solver(Spec.read(tmp_path / "spec.toml"), [[1]], [0.1], 1e-5, x)
    np.testing.assert_allclose(u[0, 0], np.exp(-0.4) * np.sin(2 * x), atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("more", ["", PHYSICS], ids=["runs", "physics"])
def test_a_bounded_problem_on_a_large_offset_trains_serves_and_fine_tunes(store, more):
    problem = PROBLEMS["the same over 1e3, as 0.001 on 300"]
    checkpoint = train(Spec.parse(problem.spec.text + more), store, steps=1500)
    found = Model(checkpoint).solve([0.33], **problem.where())
    error = error_by_time(found.u - 300, problem.exact(0.33) - 300)
    assert (found.source, found.u.dtype) == (["surrogate"], np.float64)
    assert error <= found.error_estimate[0] <= 10 * error
    with pytest.raises(RefusedError, match="x is 2001"):
        Model(checkpoint).solve([0.33], x=[2001], t=[0])
    tuned = finetune(checkpoint, Region(mu={"a": (0.9, 0.9)}, t_max=1e-3)).card.finetune
    assert tuned.error_after < tuned.error_before / 5


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("- u^3", "- v^3", "line 13: equation.u_t: unknown name 'v'"),
        ('right = { slope = "load" }', "", "line 18: .*missing .* at the right end"),
        ('slope = "load"', 'slope = "load", value = "1"', "line 20: .*surplus boundary condition"),
        ("kappa * u_xx", "kappa * u_x", "line 18: .*surplus boundary condition"),
        ("kappa * u_xx", "-kappa * u_xxxx", "line 18: .*missing boundary condition"),
        ("kappa * u_xx", "-kappa * u_xx", "line 13: .*backward diffusion"),
        ("kappa * u_xx", "kappa * (x - 0.5) * u_xx", "line 13: .*backward diffusion"),
        ("- u^3", "+ 9 * u^3", "line 13: .*blows up by t = "),
        ("load * x^2 / 2", "log(x - 0.5)", "line 16: .*initial condition is not finite"),
    ],
)
def test_a_mistake_is_refused_with_its_line_and_cause(old, new, cause):
    assert old in ROD
    with pytest.raises(SpecError, match=cause):
        survey(Spec.parse(ROD.replace(old, new) + PHYSICS))


@pytest.mark.parametrize(
    "path", sorted((ROOT / "examples").rglob("*.toml")), ids=lambda path: path.stem
)
def test_every_example_passes_its_check_and_fits_its_basis(path):
    found = survey(Spec.read(path))
    assert (found.notes, found.truncation <= 5e-3) == ([], True)
    assert max(corner.error for corner in found.corners) <= 2.5e-3


def test_check_shows_the_equation_and_accepts_a_file_saved_on_windows(tmp_path):
    (tmp_path / "rod.toml").write_bytes(ROD.replace("\n", "\r\n").encode("utf-8-sig"))
    result = dldmf("check", tmp_path / "rod.toml")
    assert "u_t = kappa * u_xx - u^3" in result.stdout
    assert "u_x(1, t) = load" in result.stdout


_TREES = st.recursive(
    st.just("x") | st.sampled_from([-2.0, -1.0, 0.5, 3.0]),
    lambda inner: (
        st.builds(Call, st.sampled_from("+-*/^"), st.tuples(inner, st.just("x")))
        | st.builds(Call, st.sampled_from("+-*/^"), st.tuples(st.just("x"), inner))
        | st.builds(
            Call,
            st.sampled_from("+-*/"),
            st.tuples(inner, inner.filter(lambda e: isinstance(e, Call))),
        )
    ),
)


@given(_TREES)
def test_what_is_shown_means_what_was_parsed(tree):
    values = {"x": np.array([2.0])}
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(
            evaluate(parse(show(tree), ["x"]), values), evaluate(tree, values)
        )


@pytest.mark.slow
def test_a_spec_sent_over_http_ends_as_a_served_model_that_stopped_early(client, tmp_path):
    spec = (
        HEAT.replace('"heat"', '"sent"').replace("[0.1, 1]", "[0.4, 0.5]").replace("modes = 4", "")
    )
    model = client.wait(client.train("\ufeff" + spec, minutes=5), progress=False).result.model
    assert client.card(model)["training"]["seconds"] < 200
    x, t = np.linspace(-1, 1, 9), np.array([0.1, 0.4])
    found = client.solve("sent", [0.45, 1.5], x=x, t=t)
    assert (found.model, found.source) == (model, ["surrogate"])
    assert error_by_time(found.u, heat_solution(0.45, 1.5, x, t)) <= 1e-3


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        (HEAT.replace('"1 + height * cos(pi * x)"', '{ file = "u.npy" }'), "cannot name a file"),
        (HEAT.replace("kappa * u_xx", "__import__(u)"), "unknown function"),
        (HEAT + "#" * 70_000, "limit"),
        (HEAT + "a = " + "[" * 5000, "TOML"),
        (HEAT + "[training]\nminutes = 9999", "minutes"),
        (HEAT.replace("width = 32", "width = 1024"), "too costly"),
        (HEAT + "[training]\nbatch = 4096\ntimes = 1024", "too costly"),
    ],
    ids=range(7),
)
def test_a_spec_sent_over_http_is_not_trusted(client, spec, cause):
    with pytest.raises(InvalidRequestError, match=cause):
        client.train(spec)


def test_evaluating_against_a_file(heat, store, tmp_path):
    store.add(heat)
    x, t = np.linspace(-1, 1, 9), np.array([0.1, 0.4])
    np.savez(tmp_path / "good.npz", X=x, T=t[:, None], u=1.1 * heat_solution(0.5, 1.5, x, t))
    np.savez(tmp_path / "turned.npz", x=x, t=t, u=heat_solution(0.5, 1.5, x, t).T)
    command = ("evaluate", "heat", "--store", store.root, "--mu", "kappa=0.5,height=1.5", "--json")
    (score,) = json.loads(dldmf(*command, "--against", tmp_path / "good.npz").stdout)["scores"]
    assert score["mean"]["relative_l2"] == pytest.approx(0.1 / 1.1, abs=3e-3)
    assert "as [t, x]" in dldmf(*command, "--against", tmp_path / "turned.npz").stderr
