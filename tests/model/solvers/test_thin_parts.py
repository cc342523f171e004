"""Nothing hides between samples: a thin part is resolved, or refused with its cause.

The truths are closed forms for u_t = D u_xx + c u on [0, 1], by the method of images.
"""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.special import erf

from dldmf_model.problem import EvaluationPoints, Goal, Output, evaluate
from dldmf_model.problem._parser import FUNCTIONS, parse
from dldmf_model.problem.detail._enclosure import Encloser, Enclosure
from dldmf_model.solvers import Task, make_solver
from tests.support import spec_of

TOLERANCE = 0.01
CLOSED = '[boundary.u]\nleft = { slope = "0" }\nright = { slope = "0" }'
IMAGES = np.arange(-7, 8)[:, None]

shapes = st.sampled_from(["box", "Gaussian"])
widths = st.floats(1, 6).map(lambda power: 10**-power)
places = st.floats(0, 1)
diffusivities = st.floats(0.5, 7).map(lambda power: 10**-power)


def bump(shape, variable, centre, width):
    """Of height 1."""
    if shape == "box":
        left, right = centre - width / 2, centre + width / 2
        return f"step({variable} - {left!r}) * step({right!r} - {variable})"
    return f"exp(-(({variable} - {centre!r}) / {width / 2!r})^2)"


def inside(place, width):
    return 3 * width + place * (1 - 6 * width)


def diffused(shape, centre, width, x, spread, is_periodic):
    """A bump after diffusion over the length `spread` = 2 √(D t)."""
    offsets = x - centre - IMAGES
    if not is_periodic:
        offsets = np.concatenate([x - centre - 2 * IMAGES, x + centre - 2 * IMAGES])
    if shape == "box":
        return (erf((offsets + width / 2) / spread) - erf((offsets - width / 2) / spread)).sum(
            0
        ) / 2
    whole = np.hypot(width / 2, spread)
    return (width / 2 / whole * np.exp(-((offsets / whole) ** 2))).sum(0)


def over_pulse(shape, centre, width, t, response):
    """∫ bump(s) response(t − s) ds up to t, in √(t − s), which removes a kernel's singularity."""
    reach = width / 2 if shape == "box" else 3 * width
    begin, end = centre - reach, min(centre + reach, t)
    if end <= begin:
        return 0.0

    def integrand(root):
        height = 1.0 if shape == "box" else np.exp(-(((t - root**2 - centre) / (width / 2)) ** 2))
        return 2 * root * height * response(root**2)

    low, high = np.sqrt(t - end), np.sqrt(t - begin)
    return quad(integrand, low, high, points=np.geomspace(max(low, 1e-9), high, 9), limit=200)[0]


def answer(spec, x, t, size=1.0, y=None, tolerance=TOLERANCE):
    """u [t, x(, y)], or the cause of the refusal."""
    where = EvaluationPoints.grid(
        *(np.array(axis, float) for axis in (t, x, y) if axis is not None)
    )
    goal = Goal(tolerance / 4, tolerance / 2)
    # With fewer modes than a request gets, refusals come sooner. No answer is any less sure.
    solver = make_solver(spec, [size] * len(spec.outputs), most_modes=512 if y is None else 54)
    solved = solver.solve(np.ones((1, 1)), Task(where, [Output(0)], [goal]))
    return solved.failures.get(0) or solved.results[0].value[0, 0]


def assert_right_or_refused(found, exact, span):
    if isinstance(found, str):
        assert "too thin" in found or "too sharp" in found
    else:
        assert np.abs(found - exact).max() <= TOLERANCE * span


def around(centre, width):
    return np.r_[np.linspace(0, 1, 9), centre + width * np.array([-1, -0.3, 0, 0.2, 2])]


@given(shapes, widths, places, diffusivities, st.booleans(), st.floats(0, 8), st.booleans())
def test_a_thin_start(shape, width, place, diffusivity, is_periodic, power, has_background):
    centre, t = inside(place, width), 10**-power
    x = around(centre, width)
    # On a background the bump is only a twentieth of the span, and must be found all the same.
    start = f"{bump(shape, 'x', centre, width)} + {10 * has_background} * cos(2 * pi * x)"
    spec = spec_of(
        f"a * {diffusivity} * u_xx", start, x="[0, 1]", more="" if is_periodic else CLOSED
    )
    exact = diffused(shape, centre, width, x, 2 * np.sqrt(diffusivity * t), is_periodic)
    exact += 10 * has_background * np.cos(2 * np.pi * x) * np.exp(-4 * np.pi**2 * diffusivity * t)
    assert_right_or_refused(answer(spec, x, [t]), exact, 20 if has_background else 1)


@given(shapes, widths, places, diffusivities, st.booleans(), st.sampled_from([0, 1e4]))
@settings(max_examples=40)
def test_a_thin_source(shape, width, place, diffusivity, is_periodic, decay):
    centre = inside(place, width)
    x = around(centre, width)
    equation = f"a * {diffusivity} * u_xx - {decay} * u + {bump(shape, 'x', centre, width)}"
    spec = spec_of(equation, "0", x="[0, 1]", more="" if is_periodic else CLOSED)
    # The trapezoidal rule in log t, over the ages of all that the source has given.
    ages = np.geomspace(1e-18, 1, 3000)
    spreads = 2 * np.sqrt(diffusivity * ages)
    history = np.array([diffused(shape, centre, width, x, s, is_periodic) for s in spreads])
    exact = np.trapezoid(history.T * ages * np.exp(-decay * ages), np.log(ages))
    assert_right_or_refused(answer(spec, x, [1], exact.max()), exact, exact.max())


@given(shapes, widths, places, st.booleans(), st.floats(-1, 1))
@settings(max_examples=40)
def test_a_short_pulse_in_a_source_is_answered(shape, width, place, is_periodic, lag):
    centre, x = inside(place, width), np.linspace(0, 1, 9)
    equation = f"a / 10 * u_xx + cos(2 * pi * x) / {width} * {bump(shape, 't', centre, width)}"
    spec = spec_of(equation, "0", x="[0, 1]", more="" if is_periodic else CLOSED)
    t = [centre + lag * width, 1]
    heights = [
        over_pulse(shape, centre, width, s, lambda age: np.exp(-0.4 * np.pi**2 * age)) for s in t
    ]
    exact = np.outer(heights, np.cos(2 * np.pi * x)) / width
    np.testing.assert_allclose(answer(spec, x, t), exact, atol=TOLERANCE)


@given(
    shapes, widths, places, st.sampled_from(["value", "slope"]), st.floats(1.5, 5), st.floats(-1, 6)
)
@settings(max_examples=40)
def test_a_short_pulse_at_a_boundary(shape, width, place, kind, power, lag):
    centre, diffusivity = inside(place, width), 10**-power
    t = min(1.0, centre + width * (lag if lag < 1 else 10 ** (lag - 1)))
    x = (np.sqrt(diffusivity * width) * np.array([0.1, 0.5, 2, 30])).clip(max=0.2)
    pulse = bump(shape, "t", centre, width)
    ends = CLOSED.replace('slope = "0"', f'{kind} = "{pulse}"', 1)
    spec = spec_of(f"a * {diffusivity} * u_xx", "0", x="[0, 1]", more=ends)

    def kernel(x):  # Of the half space: the far end is not felt.
        def response(age):
            gauss = np.exp(-(x**2) / (4 * diffusivity * age)) * np.sqrt(diffusivity / (np.pi * age))
            return gauss * x / (2 * diffusivity * age) if kind == "value" else -gauss

        return response

    exact = [over_pulse(shape, centre, width, t, kernel(point)) for point in x]
    span = (
        1 if kind == "value" else -over_pulse(shape, centre, width, centre + width / 2, kernel(0))
    )
    assert_right_or_refused(answer(spec, x, [t], span), exact, span)


@pytest.mark.parametrize("ends", ["", CLOSED], ids=["periodic", "bounded"])
@pytest.mark.parametrize("shape", ["box", "Gaussian"])
def test_once_it_has_spread_a_thin_start_is_answered(shape, ends):
    spec = spec_of("a * u_xx", f"1e6 * {bump(shape, 'x', 0.4321, 1e-6)}", x="[0, 1]", more=ends)
    x = np.linspace(0, 1, 9)
    exact = 1e6 * diffused(shape, 0.4321, 1e-6, x, 0.2, not ends)
    np.testing.assert_allclose(answer(spec, x, [0.01], tolerance=1e-5)[0], exact, atol=1e-5)


THIN = bump("box", "x", 0.4321, 1e-6)


@pytest.mark.parametrize(
    ("equation", "initial", "more"),
    [
        (f"a * u_xx - 1e7 * u * {THIN}", "1", ""),
        ("a * u_xx - 1e7 * u * step(x - 0.4) + 1e7 * u * step(x - 0.400001)", "1", ""),
        ("a * u_xx + exp(u)", f"60 * {THIN}", ""),
        ("a * u_xx + 1e6 * exp(-((x - 0.3 - t / 3) / 1e-6)^2)", "0", ""),
        ("a * u_xx + 1e6 * step(x - t / 3) * step(t / 3 + 1e-6 - x)", "0", CLOSED),
        ("a * u_xx + 1e12 * exp(-((x - 0.37)^2 + (t - 0.61)^2) / 1e-12)", "0", ""),
        ("a * u_xx + 1e6 * exp(-((x - 0.37) / 1e-6)^2 - u)", "0", ""),
        ("a * u_xx + 1e6 * u / (1 + (r / 1e-6)^2)", "1", '[derived]\nr = "x - 0.37"'),
        ("a * u_xx + 1e6 * u * sech((x - 0.37) / 1e-6)", "1", ""),
        ("a * u_xx + 1e6 * u * max(0, 1 - abs(x - 0.37) / 1e-6)", "1", ""),
        ("a * u_xx + 1e4 * u * sin(pi * x + 0.1)^1e8", "1", ""),
        ("a * u_xx + 1e6 * u * (tanh((x - 0.4) / 1e-7) - tanh((x - 0.400001) / 1e-7))", "1", ""),
    ],
)
def test_what_cannot_be_resolved_is_refused_as_too_thin(equation, initial, more):
    assert "too thin" in answer(spec_of(equation, initial, x="[0, 1]", more=more), [0.5], [1])


@pytest.mark.parametrize(
    "spot", ["step(1e-8 - (x - 0.3)^2 - (y - 0.7)^2)", "exp(-((x - 0.3)^2 + (y - 0.7)^2) / 1e-8)"]
)
def test_a_small_spot_on_a_plane_is_refused(spot):
    spec = spec_of("a * (u_xx + u_yy)", f"1e8 * {spot}", x="[0, 1]", y="[0, 1]")
    assert "too thin" in answer(spec, [0.5], [0.1], y=[0.5])


def test_a_thin_rectangle_on_a_plane_is_projected_exactly():
    start = f"1e4 * {bump('box', 'x', 0.31, 1e-3)} * {bump('box', 'y', 0.72, 0.1)}"
    spec, x = spec_of("a * (u_xx + u_yy)", start, x="[0, 1]", y="[0, 1]"), np.linspace(0, 1, 7)
    along = [diffused("box", *box, x, 0.2, True) for box in ((0.31, 1e-3), (0.72, 0.1))]
    np.testing.assert_allclose(answer(spec, x, [0.01], y=x)[0], 1e4 * np.outer(*along), atol=1e-6)


def test_a_moving_source_that_the_basis_holds_is_not_stepped_over():
    spec = spec_of(
        "9 * a * u_xx + exp(-((x - 4 * (t - 0.5)) / 0.05)^2)", "0", x="[0, 1]", more=CLOSED
    )
    np.testing.assert_allclose(
        answer(spec, [0, 1], [1], 2e-2), 0.05 * np.sqrt(np.pi) / 4, rtol=1e-3
    )


def test_a_jump_in_a_coefficient_lies_where_it_is_written():
    ends = '[boundary.u]\nleft = { value = "1" }\nright = { slope = "0" }'
    spec = spec_of("a * u_xx - 25 * u * step(x - 0.637)", "1", x="[0, 1]", more=ends)
    # At rest it is a straight line that meets a cosh.
    at_jump = 1 / (1 + 0.637 * 5 * np.tanh(5 * 0.363))
    assert answer(spec, [0.637], [20]).item() == pytest.approx(at_jump, abs=1e-4)


def test_a_spike_in_a_file_is_not_smoothed_away(tmp_path):
    samples = np.cos(np.linspace(0, 2 * np.pi, 20_000, endpoint=False))
    samples[777] += 0.05
    np.save(tmp_path / "start.npy", samples)
    text = spec_of("1e-12 * a * u_xx", "77").text.replace('"77"', '{ file = "start.npy" }')
    (tmp_path / "spec.toml").write_text(text)
    spec = type(spec_of("a", "0")).read(tmp_path / "spec.toml")
    assert "too sharp" in answer(spec, [1], [1])


def test_a_formula_with_too_many_jumps_is_refused():
    assert "too many jumps" in answer(spec_of("a * u_xx + step(sin(1e7 * t))", "0"), [0], [1])


CALLS = [f"{name}({', '.join(['x', '1 - x^2'][:count])})" for name, count in FUNCTIONS.items()]


@given(st.floats(-8, 8), st.floats(0, 6))
@pytest.mark.parametrize(
    "text", [*CALLS, "x^2", "x^3", "x^-1", "x^-2", "x^0.5", "2^x", "x / (1 - x)"]
)
def test_an_enclosure_holds_every_value(text, low, width):
    formula, x = parse(text, ["x"]), np.linspace(low, low + width, 101)
    with np.errstate(all="ignore"):
        found = Encloser(1).enclose(formula, {"x": Enclosure(x[:1], x[-1:])}, np.zeros(1, int))
        values = evaluate(formula, {"x": x})
        values = values[np.isfinite(values)]
        slack = 1e-12 * abs(values)
        assert ((found.low <= values + slack) & (values - slack <= found.high)).all()
