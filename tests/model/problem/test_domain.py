"""The contract of `Domain`, for every kind."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dldmf_model.problem import NodeCloud
from dldmf_model.problem._domain import BoundedBox, PeriodicBox

DOMAINS = [
    PeriodicBox(((1.0, 3.0),)),
    PeriodicBox(((1.0, 3.0), (-4.0, 0.5))),
    BoundedBox(((1.0, 3.0),)),
    BoundedBox(((1.0, 3.0),), "sphere", (("core", ((1.0, 1.5),)),)),
    NodeCloud.of(np.array([[3.0], [1.0], [1.2]])),
    NodeCloud.of(np.indices((5, 9)).reshape(2, -1).T - 2.0),
]
every_domain = pytest.mark.parametrize("domain", DOMAINS, ids=str)


def wave(domain, axis, x):
    return np.cos(2 * np.pi * (x - domain.intervals[axis][0]) / domain.lengths[axis] + 0.3)


@every_domain
@given(st.lists(st.floats(-30, 30), min_size=3, max_size=3))
def test_a_point_that_it_contains_folds_to_one_with_the_same_solution(domain, coordinates):
    point = np.array([coordinates[: len(domain.axes)]])
    is_inside = all(a <= x <= b for x, (a, b) in zip(point[0], domain.intervals, strict=True))
    if domain.contains(point).item():
        for axis, (left, right) in enumerate(domain.intervals):
            folded = domain.fold(axis, point[:, axis])
            assert left <= folded.item() <= right
            assert wave(domain, axis, folded) == pytest.approx(
                wave(domain, axis, point[:, axis]), abs=1e-5
            )
    else:
        assert not is_inside
        assert not domain.is_periodic


@every_domain
def test_it_contains_no_point_that_is_not_finite(domain):
    points = np.repeat([[np.nan], [np.inf], [1e300]], len(domain.axes), axis=1)
    assert not domain.contains(points).any()


@every_domain
def test_its_even_axes_cover_it_once(domain):
    for axis, x in enumerate(domain.even_axes(1000)):
        np.testing.assert_array_equal(domain.fold(axis, x), x)
        assert x.mean() == pytest.approx(
            np.mean(domain.intervals[axis]), abs=domain.lengths[axis] / 1000
        )
        assert np.ptp(np.diff(x)) < 1e-12


@every_domain
def test_a_region_measures_the_volume_of_the_points_within_it(domain):
    axes = [np.linspace(*ends, 801)[1::2] for ends in domain.intervals]
    points = np.stack([x.ravel() for x in np.meshgrid(*axes)], axis=1)
    volumes = domain.volume_factor(points[:, 0]) * np.full(
        len(points), np.prod(domain.lengths) / len(points)
    )
    assert domain.measure() == pytest.approx(volumes.sum(), rel=1e-5)
    for name, _ in domain.regions:
        within = volumes[domain.is_within(name, points)].sum()
        assert domain.measure(name) == pytest.approx(within, rel=1e-5)
