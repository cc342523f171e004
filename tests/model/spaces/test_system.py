"""The contract of `System`, for every kind, on solutions that its space holds exactly."""

import numpy as np
import pytest

from dldmf_model.spaces import (
    Assembly,
    ElementSystem,
    SimplexMesh,
    WeakTerms,
    make_basis,
    make_system,
)
from tests.support import spec_of

MU, T = np.array([[0.5], [2.0], [0.1]]), np.array([[0.0, 0.3], [0.1, 1.0], [0.7, 0.2]])
ENDS = '[boundary.u]\nleft = { value = "a * t" }\nright = { slope = "4 + a * t - u" }'
CUBIC = "a * u_xx + a - 6 * a * x + u^2 - (x^3 + a * t)^2"


def spectral(spec):
    return make_system(spec, make_basis(spec, 8), MU)


def elements(spec):
    mesh = SimplexMesh.of_edges(spec.domain, [np.array([0, 0.3, 1])])
    return ElementSystem(Assembly(WeakTerms(spec), mesh, 4), MU)


# The system, its solution u(a, t, x[, y]), and that solution's rate.
SYSTEMS = {
    "periodic line": (
        lambda: spectral(
            spec_of("a * u_xx - u_x + u^2 - exp(-2 * a * t) * sin(x - t)^2", "sin(x)")
        ),
        lambda a, t, x: np.exp(-a * t) * np.sin(x - t),
        lambda a, t, x: -np.exp(-a * t) * (a * np.sin(x - t) + np.cos(x - t)),
    ),
    "periodic plane": (
        lambda: spectral(spec_of("a * u_xx - u_y", "sin(x + y)", y='[0, "2 * pi"]')),
        lambda a, t, x, y: np.exp(-a * t) * np.sin(x + y - t),
        lambda a, t, x, y: -np.exp(-a * t) * (a * np.sin(x + y - t) + np.cos(x + y - t)),
    ),
    "Legendre": (
        lambda: spectral(spec_of(CUBIC, "x^3", x="[0, 1]", more=ENDS)),
        lambda a, t, x: x**3 + a * t,
        lambda a, t, x: a + 0 * (x + t),
    ),
    "elements": (
        lambda: elements(spec_of(CUBIC, "x^3", x="[0, 1]", more=ENDS)),
        lambda a, t, x: x**3 + a * t,
        lambda a, t, x: a + 0 * (x + t),
    ),
}


@pytest.fixture(params=SYSTEMS)
def case(request):
    build, *functions = SYSTEMS[request.param]
    system = build()

    def unknowns(function):
        return system.unknowns(lambda _, points: function(MU[..., None], T[..., None], **points))

    return system, *map(unknowns, functions)


def test_the_residual_vanishes_on_a_solution_and_on_nothing_else(case):
    system, u, rate = case
    assert abs(system.residual(u, rate, T)).max() < 1e-11
    assert abs(system.residual(1.1 * u, rate, T)).max() > 1e-3
    assert abs(system.residual(u, 1.1 * rate, T)).max() > 1e-3


def test_the_residual_is_affine_in_the_rate(case):
    system, u, rate = case
    low, middle, high = (system.residual(1.1 * u, factor * rate, T) for factor in (1, 2, 3))
    np.testing.assert_allclose(low + high, 2 * middle, atol=1e-11)


def test_a_row_depends_on_its_own_mu_alone(case):
    (system, u, rate), rows = case, np.array([2, 0])
    alone = system.take(rows).residual(1.1 * u[rows], rate[rows], T[rows])
    np.testing.assert_allclose(alone, system.residual(1.1 * u, rate, T)[rows], atol=1e-11)
