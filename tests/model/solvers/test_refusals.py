"""A refusal says truly what failed, where and when, and what to change."""

import re

import numpy as np
import pytest

from dldmf_model import NotConvergedError, Spec, SpecError
from dldmf_model.problem._parser import FUNCTIONS
from tests.support import bounded, spec_of, untrained

HELD, CLOSED = "left value 0; right value 0", "left slope 0; right slope 0"
STRING = {"u": "min(x, 1 - x)", "u_t": "0"}
LAYER = "[constants]\nk = 1\n[regions.coat]\nx = [0, 0.5]\nk = 2"


def refusal(text, **request):
    with pytest.raises(NotConvergedError) as error:
        untrained(text).solve([1], x=[0.3], **request)
    return str(error.value)


@pytest.mark.parametrize(
    ("equation", "cause", "when"),
    [
        # With closed ends and a bump that does not diffuse, each is an ODE at x = 0.4.
        ("u^2", "blows up", 1.0),
        ("exp(u)", "blows up", np.exp(-1)),
        ("1 / (2 - u)", "reaches a pole: 2 - u", 0.5),
    ],
)
def test_a_solution_that_ends_is_refused_with_its_place_and_time(equation, cause, when):
    start = "exp(-9 * (x - 0.4)^2)"
    said = refusal(bounded(f"u_t = 1e-6 * u_xx + {equation}", CLOSED, start), t=[2])
    x, t = map(float, re.search(r"near x = (\S+) at t = ([\d.]*\d)", said).groups())
    assert cause in said
    assert (x, t) == (pytest.approx(0.4, abs=0.1), pytest.approx(when, rel=0.1))


@pytest.mark.parametrize(
    ("equation", "ends", "initial", "cause"),
    [
        ("u_t = -u_xx", HELD, "x", "backward diffusion.* at t = 0. Check the signs"),
        ("u_t = div((1 - u) * grad(u)) + 30", HELD, "0", r"backward diffusion.* at t = 0\.0[345]"),
        ("u_t = u_xx - 5 + log(u)", CLOSED, "1", r"not finite near .* at t = 0\.17"),
        ("u_t = u_xx - 5 + sqrt(u)", CLOSED, "1", r"sqrt\(u\) takes a root of a negative"),
        ("0 = u_xx + 1", CLOSED, None, "no unique steady state.* Give a value"),
        ("0 = u_xx + cos(pi * x)", CLOSED, None, "no unique steady state"),
        ("0 = u_xx + pi^2 * u + 1", HELD, None, "resonance"),
        ("0 = u_xx + 3.6 * exp(u)", HELD, None, "There may be none"),  # Bratu's limit is 3.51.
    ],
)
def test_an_ill_posed_problem_is_refused_with_its_cause(equation, ends, initial, cause):
    assert re.search(cause, refusal(bounded(equation, ends, initial), t=initial and [1]))


@pytest.mark.parametrize(
    ("equation", "ends", "initial", "cause"),
    [
        ("u_t + dx(u^2 / 2) = 0", "left value 1", "max(0, 1 - 4 * x)", "a shock can form"),
        ("u_t = u_xx + 30 * step(0.5 - u)", HELD, "0", "smooth its step"),
        ("u_t = u_xx + 1 / x^2", HELD, "0", r"too sharp near x = \S+e-0"),
    ],
)
def test_work_that_runs_out_says_where(equation, ends, initial, cause, monkeypatch):
    monkeypatch.setattr("dldmf_model.solvers.elements._solver._WORK_FOR_A_CALL", 3e6)
    said = refusal(bounded(equation, ends, initial), t=[1])
    assert re.search(r"near x = \S+ at t = ", said)
    assert re.search(cause, said)


def test_no_step_crosses_a_pole_on_a_periodic_line():
    """Beyond it the uptake is positive again, and u would fall to −29."""
    text = spec_of("u_xx - 100 * u / (u + 1e-5)", "1 + sin(x) / 2").text
    assert "pole" in refusal(text, t=[0.3])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (bounded("u_t = k * u_xx", HELD, "1", more=LAYER), "flux form"),
        (bounded("u_t = (1 + step(x - 0.5)) * u_xx", HELD, "1"), r"div\(k \* grad\(u\)\)"),
        (bounded("u_t = u_xx", "left value 0", "1"), "missing boundary condition at the right"),
        (bounded("u_t + u_x = 0", HELD, "1"), "flows out at the right end"),
        (bounded("u_t + dx(a * u) = 0", "right flux 0", "1"), "left end: u flows in there"),
        (bounded("u_tt = -u_xxxx", HELD, STRING), "order 4 in x.* two equations"),
        (bounded("u_tt = u_xx", HELD, "x"), "u_t has no initial condition"),
        (bounded("u_t = u_xx", HELD), r"needs t = \[0, horizon\]"),
        (
            bounded("u_t = u_xx", HELD, "1", domain='x = [0, 1]\nsymmetry = "sphere"'),
            "the centre of a sphere takes none",
        ),
        (
            bounded(
                "u_t = div(k * grad(u))", HELD, "1", more="[regions.coat]\nx = [0, 0.5]\nk = 2"
            ),
            r"k has no value for .*0\.5",
        ),
        (
            bounded("h_t = u_xx", HELD, "1", more='[derived]\nh = "u + step(u - 0.5)"'),
            "h_t is used, but h jumps",
        ),
    ],
    ids=range(11),
)
def test_a_mistake_in_a_spec_is_named_with_its_line(text, cause):
    with pytest.raises(SpecError, match=rf"^line \d+: .*{cause}"):
        Spec.parse(text)


def test_the_list_of_functions_is_whole():
    with pytest.raises(SpecError, match="unknown function") as error:
        Spec.parse(bounded("u_t = u_xx + bessel(x)", HELD, "1"))
    assert {*FUNCTIONS, "div", "grad", "dx", "dot"} <= set(re.findall(r"\w+", str(error.value)))
