"""Sensors, named outputs, fluxes and parts of the domain, from a spec with no training."""

import numpy as np
import pytest

import dldmf_model
from dldmf_model import InvalidRequestError, Readings, calibrate, sensitivity
from tests.support import DATA, bounded, untrained

# A steady wall of two layers, whose heat flow is 100 / (0.4 / a + 0.6 / 3 + 1 / 5).
WALL = bounded(
    "0 = div(k * grad(u))",
    "left value 100; right flux -5 * u",
    more="""
[regions.inner]
x = [0, 0.4]
k = "a"
[regions.outer]
x = [0.4, 1]
k = 3
[outputs]
joint = { at = [0.4] }
flow = { reduce = "flux", over = "left" }
outer_mean = { reduce = "mean", over = "outer" }
""",
)
MU = np.array([[0.5], [1.7]])
FLOW = 100 / (0.4 / MU[:, 0] + 0.4)


@pytest.fixture(scope="module")
def wall():
    return untrained(WALL)


def test_named_outputs_come_side_by_side_with_their_errors(wall):
    found = wall.solve(MU, outputs=["outer_mean", "flow", "joint"])
    assert (found.dims, found.u.dtype) == (("mu", "output"), np.float64)
    np.testing.assert_allclose(found.u, np.outer(FLOW, [0.3, 1, 0.4]), rtol=1e-9)
    assert list(found.output_error) == ["outer_mean", "flow", "joint"]
    assert found.error_absolute == np.max([*found.output_error.values()], axis=0).tolist()


@pytest.mark.parametrize(
    ("reduce", "over", "share"),
    [
        ("flux", "right", -1),
        ("flux", None, 0),
        ("integral", "outer", 0.18),
        ("max", "outer", 0.4),
        ("min", "inner", 0.4),
        ("min", None, 0.2),
        ("mean", "right", 0.2),
    ],
)
def test_a_reduction_over_a_part(wall, reduce, over, share):
    np.testing.assert_allclose(wall.solve(MU, reduce=reduce, over=over).u, share * FLOW, atol=1e-8)


def test_a_steady_problem_takes_sensors_points_and_a_grid_with_no_time(wall):
    for key, where, dim in (
        ("sensors", [[1], [0.4]], "sensor"),
        ("points", [[1], [0.4]], "point"),
        ("x", [1, 0.4], "x"),
    ):
        found = wall.solve(MU, **{key: where})
        assert found.dims == ("mu", dim)
        np.testing.assert_allclose(found.u, np.outer(FLOW, [0.2, 0.4]))


def test_derivatives_of_outputs_and_in_space(wall):
    slope = FLOW**2 / 100 * 0.4 / MU[:, 0] ** 2
    found = wall.jacobian(MU, outputs=["flow", "joint"], derivative_tolerance=1e-4)
    np.testing.assert_allclose(found.jacobian[..., 0], np.outer(slope, [1, 0.4]), rtol=1e-4)
    found = wall.jacobian(MU, x=[0.1, 0.9], derivatives=["x"])
    np.testing.assert_allclose(found.du_dx, -np.c_[FLOW / MU[:, 0], FLOW / 3], rtol=1e-8)


def test_a_flux_through_a_sphere_is_the_rate_of_its_content():
    ball = untrained(
        bounded(
            "u_t = div(a * grad(u))", "right value 0", "1", domain='x = [0, 1]\nsymmetry = "sphere"'
        )
    )
    t, n = np.array([0.01, 0.1]), np.arange(1, 99)
    rate = -8 * np.pi * np.exp(-np.outer(t, n**2) * np.pi**2).sum(axis=1)
    flux = ball.solve([1], t=t, reduce="flux", over="right", tolerance=1e-4)
    assert abs(flux.u - rate).max() <= flux.error_absolute[0] < 0.01
    content = ball.jacobian([1], t=t, reduce="integral", derivatives=["t"], tolerance=1e-4)
    np.testing.assert_allclose(content.du_dt, rate, rtol=1e-3)


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({"x": [0.5], "t": [1]}, "is steady; drop t"),
        ({"outputs": ["flo"]}, "did you mean 'flow'"),
        ({"outputs": "flow"}, "must be a list"),
        ({"outputs": ["flow"], "x": [0]}, "drop x"),
        ({"reduce": "mean", "over": "middle"}, "inner, outer"),
        ({"reduce": "flux", "over": "inner"}, "boundary"),
        ({"over": "inner"}, "give reduce too"),
        ({"sensors": [[1.5]]}, "x.* is 1.5"),
        ({"x": [0.5], "fallback": "none"}, "has no surrogate"),
    ],
)
def test_a_bad_request_is_named(wall, request_, cause):
    with pytest.raises(InvalidRequestError, match=cause):
        wall.solve([1], **request_)


def test_a_trained_model_takes_sensors(cdr):
    found = cdr.solve([3, 0.5, 2], sensors=[[4], [1]], t=[0.2, 0.5, 1])
    assert (found.dims, found.source) == (("t", "sensor"), ["surrogate"])
    np.testing.assert_array_equal(found.u, cdr.solve([3, 0.5, 2], x=[4, 1], t=[0.2, 0.5, 1]).u)


def test_a_spec_is_calibrated_against_the_half_space_formula():
    t = np.linspace(0.5, 10, 20)
    surface = 293 + 2 * 1.2e6 * np.sqrt(t / (np.pi * 40 * 3.8e6))
    brake = dldmf_model.load(DATA / "cases/brake.toml")
    fit = calibrate(brake, Readings(np.c_[0 * t, t], surface), mu={"k": 40})
    assert (fit.mu["q"], fit.source) == (pytest.approx(1.2e6, rel=1e-3), "solver")


def test_a_calibration_passes_over_the_part_of_a_range_that_has_no_solution():
    """Bratu's problem has one up to a factor of 3.51, here a = 1.75."""
    x, theta = np.linspace(0.1, 0.9, 9), 3.0
    u = -2 * np.log(np.cosh((x - 0.5) * theta / 2) / np.cosh(theta / 4))
    bratu = untrained(bounded("0 = u_xx + 2 * a * exp(u)", "left value 0; right value 0"))
    fit = calibrate(bratu, Readings(x[:, None], u))
    assert fit.mu["a"] == pytest.approx((theta / np.cosh(theta / 4)) ** 2 / 4, rel=1e-4)


def test_sobol_indices_of_a_spec():
    text = bounded("0 = u_xx", "left value a; right value 2 * b")
    rod = untrained(text.replace("[domain]", "b = { range = [0.5, 2] }\n[domain]"))
    found = sensitivity(rod, x=[0.5], evaluations=2048)
    np.testing.assert_allclose(found.first.overall, [0.2, 0.8], atol=0.03)
