import contextlib

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dldmf_model import SpecError
from dldmf_model.problem import evaluate
from dldmf_model.problem._parser import parse

X = np.array([0.3, 1.7])


@pytest.mark.parametrize("library", [np, torch])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-x^2", -(X**2)),
        ("2^3^2 * x", 512 * X),
        ("x**2 / 4 / 2", X**2 / 8),
        ("2 * x^-1 + 1e-3", 2 / X + 1e-3),
        ("2^x - .5", 2**X - 0.5),
        ("max(x, 1) + min(0.5, x)", np.maximum(X, 1) + np.minimum(X, 0.5)),
        ("sin(pi / 2) * exp(\n x)", np.exp(X)),
    ],
)
def test_values(text, expected, library):
    value = evaluate(parse(text, ["x"]), {"x": library.asarray(X)})
    np.testing.assert_allclose(value, expected, rtol=1e-14)


@pytest.mark.parametrize("name", ["beta", "gamma", "lambda", "E", "I", "N", "in", "None", "e5"])
def test_awkward_names_are_ordinary(name):
    assert evaluate(parse(f"2 * {name} + 1e5", [name]), {name: 3.0}) == 100006


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("__import__('os')", "not allowed"),
        ("x.real", "only numbers"),
        ("x[0]", "not allowed"),
        ("len(x)", "unknown function 'len'"),
        ("sin(x, x)", "takes 1"),
        ("sin(*x)", "only numbers"),
        ("x // 2", "only numbers"),
        ("1j", "only numbers"),
        ("xx", "did you mean 'x'"),
        ("2x", "product"),
        ("", "cannot read"),
        ("9^9^9^9", "finite"),
        ("1 / 0", "finite"),
        ("9" * 400, "finite"),
        ("-" * 500 + "x", "nests"),
        ("(" * 900 + "x" + ")" * 900, "cannot read"),
        ("x+" * 5000 + "x", "limit"),
    ],
)
def test_refusals_name_the_cause(text, cause):
    with pytest.raises(SpecError, match=cause):
        parse(text, ["x"])


_TOKENS = [*"x()+-*/^,. 01e_", "sin", "max", "lambda", "if", "1e308", "0x", "..."]


@given(st.lists(st.sampled_from(_TOKENS), max_size=12).map("".join))
def test_any_text_is_evaluated_or_refused(text):
    with contextlib.suppress(SpecError), np.errstate(all="ignore"):
        assert np.isrealobj(evaluate(parse(text, ["x"]), {"x": X}))
