import numpy as np
import pytest

from dldmf_model import Spec, SpecError
from dldmf_model.problem import evaluate, names, show
from tests.support import HEAT, spec_of


def test_the_linear_part_is_found_inside_products_and_brackets():
    equation = spec_of("a * (u_xx - 2 * u) / 4 - (u_x + u * u_x) + u_xx", "1").equations[0]
    factors = {order: evaluate(factor, {"a": 8.0}) for order, factor in equation.linear.items()}
    assert factors == {(0,): -4, (1,): -1, (2,): 3}
    assert names(equation.rest) == {"u", "u_x"}


def test_a_file_saved_on_windows_is_the_same_spec(tmp_path):
    path = tmp_path / "heat.toml"
    path.write_bytes(HEAT.replace("\n", "\r\n").encode("utf-8-sig"))
    assert Spec.read(path).text == HEAT


@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        (np.ones((3, 3)), "shape"),
        (np.array([1, np.nan]), "not finite"),
        (np.array([{}]), "not a .npy"),
    ],
)
def test_bad_initial_data_are_named(tmp_path, samples, cause):
    np.save(tmp_path / "u.npy", samples)
    text = HEAT.replace('"1 + height * cos(pi * x)"', '{ file = "u.npy" }')
    (tmp_path / "heat.toml").write_text(text)
    with pytest.raises(SpecError, match=cause):
        Spec.read(tmp_path / "heat.toml")
    with pytest.raises(SpecError, match="cannot name a file"):
        Spec.parse(text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_a_spec_that_was_pasted_and_saved_by_notepad_reads_as_a_clean_one(tmp_path, encoding):
    text = f'description = "At 20 °C"{HEAT}'
    mark = "\ufeff" if encoding == "utf-16-be" else ""
    pasted = text.replace(" = ", "\u00a0=\u00a0").replace(" * ", "\u00a0* ").replace("\n", "\r\n")
    (tmp_path / "heat.toml").write_bytes((mark + pasted).encode(encoding))
    found, clean = Spec.read(tmp_path / "heat.toml"), Spec.parse(text)
    for name in ("description", "parameters", "balances", "initial", "domain"):
        assert getattr(found, name) == getattr(clean, name)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("kappa * u_xx", "kapa * u_xx", "equation.u_t: unknown name 'kapa'.*did you mean 'kappa'"),
        ('u = "1 +', 'u = "t +', "initial.u: unknown name 't'"),
        ('u = "1 +', 'v = "1 +', "unknown field 'v'"),
        ("u_t =", "u =", "time derivative"),
        ("[equation]", "[equations]", "unknown key 'equations'.*did you mean 'equation'"),
        ("[1, 2]", "[2, 1]", "low < high"),
        ("[1, 2]", "[1, inf]", "finite"),
        ("[1, 2]", "[true, 2]", "number"),
        ("[0.1, 1]", "[0, 1]", "positive"),
        ("[0, inf]", "[0.5, inf]", "inside valid"),
        ("t = [0, 0.5]", "t = [1, 2]", "horizon"),
        ("height =", "u_x =", "already has a meaning"),
        ('"heat"', '"../heat"', "name"),
        ("modes = 4", "modes = 4000000", "network.modes"),
        ("[domain]", "[domain", "TOML.*line 8"),
    ],
)
def test_mistakes_are_named(old, new, cause):
    assert old in HEAT
    with pytest.raises(SpecError, match=cause):
        Spec.parse(HEAT.replace(old, new))


def test_constants_may_end_the_domain_and_hold_parameters():
    constants = '[constants]\nL = 0.2\nwide = "2 * L"\nD = "L + a"'
    spec = spec_of("D * u_xx", "1", x='[0, "wide"]', more=constants)
    assert (spec.domain.intervals[0], show(spec.rates[0])) == ((0, 0.4), "(0.2 + a) * u_xx")


def test_constants_cannot_multiply_into_a_vast_formula():
    chain = "".join(f'c{n + 1} = "c{n} * c{n}"\n' for n in range(100))
    with pytest.raises(SpecError, match="over the limit"):
        spec_of("c100 * u", "1", more=f'[constants]\nc0 = "a"\n{chain}')
