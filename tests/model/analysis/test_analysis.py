import json
import re

import numpy as np
import pandas as pd
import pytest

from benchmarks import cdr as protocol
from benchmarks.analysis import noisy_readings
from dldmf_model import InvalidRequestError, Model, Readings, calibrate, sensitivity
from tests.support import dldmf

TRUTH = {"beta": 9.0, "nu": 0.6, "rho": 1.5}


def readings(t, seed=0):
    return noisy_readings(np.array([*TRUTH.values()]), np.array(t), np.random.default_rng(seed))


def test_a_fit_finds_the_truth_within_its_intervals(cdr):
    fit = calibrate(cdr, readings(np.linspace(0.05, 1, 20)))
    assert (fit.alternatives, fit.warnings) == ([], [])
    for name, (low, high) in fit.interval.items():
        assert low < fit.mu[name] < high < 1.1 * low
        assert abs(fit.mu[name] - TRUTH[name]) < high - low


def test_readings_at_whole_times_cannot_tell_beta_from_its_aliases(cdr):
    fit = calibrate(cdr, readings([1, 2, 3.0]))
    betas = sorted(mu["beta"] for mu in (fit.mu, *fit.alternatives))
    np.testing.assert_allclose(betas, [9 - 2 * np.pi, 9, 9 + 2 * np.pi], atol=0.2)
    assert not calibrate(cdr, readings([1, 2, 3.0]), mu={"beta": [6, 12]}).alternatives


def test_fixed_bounded_and_undetermined_parameters(cdr):
    fit = calibrate(cdr, readings(np.linspace(0.05, 1, 20)), mu={"nu": 0.6, "rho": [0, 1]})
    assert fit.interval["nu"] == (0.6, 0.6)
    assert any("rho is at a bound" in warning for warning in fit.warnings)
    at_the_start = Readings([[x, 0] for x in protocol.X], protocol.gaussian(protocol.X) + 0.01)
    assert (
        sum("hardly determine" in warning for warning in calibrate(cdr, at_the_start).warnings) == 3
    )


def test_a_data_frame_goes_by_its_labels(cdr, client):
    given = readings(np.linspace(0.05, 1, 20))
    table = pd.DataFrame(np.c_[given.u, given.points[:, ::-1]], columns=["u", "t", "x"])
    for same in (table, Readings(table[["t", "x"]], table.u, 0.01)):
        assert calibrate(cdr, same).mu == pytest.approx(calibrate(cdr, given).mu, rel=1e-3)
    found = client.solve("cdr", TRUTH, points=table[["t", "x"]])
    np.testing.assert_array_equal(found.u, cdr.solve(TRUTH, points=given.points).u)
    with pytest.raises(InvalidRequestError, match="name them x, t"):
        cdr.solve(TRUTH, points=table[["u", "x"]])


@pytest.mark.parametrize(
    ("spoil", "warning"),
    [
        (lambda p, u: (p, np.where(np.arange(200) == 6, -999, u)), "far off the fit: 7$"),
        (lambda p, u: (p * [1000, 1], u), "x wraps around"),
        (lambda p, u: (p, 100 * u), "explains under half"),
    ],
)
def test_readings_that_do_not_suit_the_model_are_pointed_out(cdr, spoil, warning):
    given = readings(np.linspace(0.05, 1, 20))
    fit = calibrate(cdr, Readings(*spoil(given.points, given.u)))
    assert any(re.search(warning, found) for found in fit.warnings)


def test_the_calibrate_command(tmp_path):
    given = readings(np.linspace(0.05, 1, 20))
    table = np.c_[given.points, given.u, 0.01 * given.u]
    np.savetxt(tmp_path / "r.csv", table, delimiter=";", header="x;t;u;sigma", comments="")
    fit = json.loads(
        dldmf("calibrate", "cdr", tmp_path / "r.csv", "--json", "-o", tmp_path / "f.png").stdout
    )
    assert fit["mu"] == pytest.approx(TRUTH, rel=0.05)
    assert fit["interval"]["beta"][0] < fit["mu"]["beta"]
    sides = ("--mu", "nu=0.5", "--mu", "rho=2")
    fixed = json.loads(dldmf("calibrate", "cdr", tmp_path / "r.csv", *sides, "--json").stdout)
    assert (fixed["mu"]["nu"], fixed["mu"]["rho"]) == (0.5, 2)
    assert (tmp_path / "f.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_sobol_indices_match_their_closed_form(heat):
    """u − 1 = height · decay(kappa) at x = 0 is a product of independent factors."""
    found = sensitivity(Model(heat), x=[0, 0.5], t=[0.1], evaluations=20_000)
    decay, height = np.exp(-np.geomspace(0.1, 1, 9999) * np.pi**2 * 0.1), np.linspace(1, 2, 9999)
    alone = np.array([decay.var() * height.mean() ** 2, height.var() * decay.mean() ** 2])
    together = decay.var() * height.var()
    np.testing.assert_allclose(
        found.first.value[:, 0, 0], alone / (alone.sum() + together), atol=0.01
    )
    np.testing.assert_allclose(
        found.total.value[:, 0, 0], (alone + together) / (alone.sum() + together), atol=0.01
    )
    assert (found.total.low[:, 0, 0] < found.total.high[:, 0, 0]).all()
    # At x = 0.5 the cosine is zero: only the surrogate's error varies there.
    assert found.varies.tolist() == [[True, False]]
    assert np.isnan(found.first.value[:, 0, 1]).all()


@pytest.mark.parametrize("space", [("--reduce", "mean"), ("--x", "0:6:5")])
def test_the_sensitivity_command(tmp_path, space):
    result = dldmf(
        "sensitivity",
        "cdr",
        *space,
        "--t",
        "0,0.1",
        "--evaluations",
        9000,
        "--json",
        "-o",
        tmp_path / "s.png",
    )
    (at_start, later), _, _ = json.loads(result.stdout)["total"]["value"]
    assert not np.any(at_start)
    assert (np.max(later) < 1e-3) == ("mean" in space)
    assert (tmp_path / "s.png").read_bytes().startswith(b"\x89PNG")
