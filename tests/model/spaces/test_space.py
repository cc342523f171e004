"""The contract of `Space`, for every kind."""

import numpy as np
import pytest

from dldmf_model.problem._domain import BoundedBox, PeriodicBox
from dldmf_model.spaces import ElementSpace, FourierLine, FourierPlane, SimplexMesh
from dldmf_model.spaces._legendre import LegendreBasis

LINE, PLANE = ((1.0, 3.0),), ((1.0, 3.0), (-4.0, 0.5))
EDGES = np.array([1, 1.3, 1.9, 2.4, 3])
SPACES = {
    "Fourier line": FourierLine(PeriodicBox(LINE), 6),
    "Fourier plane": FourierPlane(PeriodicBox(PLANE), 6),
    "Legendre": LegendreBasis(BoundedBox(LINE), 12),
    "elements": ElementSpace(SimplexMesh.of_edges(BoundedBox(LINE), [EDGES]), 6),
    "elements that may jump": ElementSpace(
        SimplexMesh.of_edges(BoundedBox(LINE), [EDGES]), 6, is_continuous=False
    ),
}


@pytest.fixture(params=SPACES)
def space(request):
    return SPACES[request.param]


def smooth(space, points):
    """It is periodic, and in none of the spaces."""
    along = zip(points, space.domain.lengths, strict=True)
    return np.exp(sum(np.sin(2 * np.pi * x / length + 1) for x, length in along))


def projected(space):
    return space.project(smooth(space, space.quadrature_points().values()))


def at(space, coefficients, points):
    """Each point is a block of its own."""
    each = np.broadcast_to(coefficients, (1, len(points[0]), 1, space.size))
    return space.at(each, [x[:, None] for x in points]).ravel()


def midpoints(space, count=400):
    axes = [np.linspace(*ends, 2 * count + 1)[1::2] for ends in space.domain.intervals]
    return [x.ravel() for x in np.meshgrid(*axes, indexing="ij")]


def test_projection_keeps_a_function_of_the_space(space):
    coefficients = projected(space)
    values = at(space, coefficients, list(space.quadrature_points().values()))
    np.testing.assert_allclose(space.project(values), coefficients, atol=1e-12)


def test_the_mean_and_the_norm_are_those_of_the_values(space):
    values = at(space, coefficients := projected(space), midpoints(space))
    assert space.mean(coefficients[None]) == pytest.approx(values.mean(), rel=2e-5)
    assert space.norm(coefficients[None]) == pytest.approx(np.sqrt((values**2).mean()), rel=2e-5)


def test_a_grid_is_the_product_of_its_axes(space):
    axes, coefficients = space.domain.even_axes(5), projected(space)
    on_grid = space.at(coefficients[None, None, None], [x[None] for x in axes])
    points = [x.ravel() for x in np.meshgrid(*axes, indexing="ij")]
    np.testing.assert_allclose(on_grid.ravel(), at(space, coefficients, points), atol=1e-12)


def test_refinement_holds_the_coarse_space_and_comes_nearer(space):
    finer, points = space.refined(), midpoints(space, 40)
    coarse = projected(space)
    carried = finer.project(at(space, coarse, list(finer.quadrature_points().values())))
    np.testing.assert_allclose(at(finer, carried, points), at(space, coarse, points), atol=1e-11)
    before, after = (
        abs(at(s, projected(s), points) - smooth(s, points)).max() for s in (space, finer)
    )
    assert after < before / 10 < 2e-3
