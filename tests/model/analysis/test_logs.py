"""Readings and signals, from files as loggers and spreadsheets save them."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from benchmarks import wall
from dldmf_model import (
    InvalidRequestError,
    NumericalModel,
    Spec,
    calibrate,
    load,
    read_readings,
    read_signals,
)
from tests.support import DATA, ROOT, dldmf

CLEAN = "x,t,u\n0.5,0.25,1.5\n2,1,-0.125\n"
UNITS, START = {"t": "s", "x": "m", "T": "degC"}, "2026-01-05 00:00"
LOGS = sorted((DATA / "logs").glob("*.csv"))
WALL = Spec.read(ROOT / "examples/layered-wall.toml")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "x;t;u\r\n0,5;0,25;1,5\r\n2;1;-0,125\r\n",
        "\ufeffRun 7, x and t and u\n\n,,\nU (K), T [s] ,X,note\n"
        '1.5,0.25,0.5,"a, b"\n\n,,,\n−1.25E-1,1,2,\n',
        'x,t,u\n"0,5","0,25","1,5"\n2,1,"-0,125"',
        "# x  t  u\n 0.5   0.25  1.5\n2 1 -0.125\n",
        "sep=\t\nx\tt\tu\r0.5\t0.25\t1.5\r2\t1\t-0.125",
        "Sensor,x,t,u\n#1,0.5,0.25,1.5\n# a note\n#2,2,1,-0.125",
        "Position / m,T (°C),Time (s),u(x,t)\nm,°C,s,-\n0.5,20,0.25,1.5\n2,21,1,-0.125",
        "x,T,t,U,u\n0.5,20,0.25,9,1.5\n2,21,1,9,-0.125",
        "x (m)  t (s)  u (-)\n0.5 0.25 1.5\n2 1 -0.125",
        'x,t,u,note\n0.5,0.25,1.5,"two\nlines"\n2,1,-0.125,',
    ],
    ids=range(11),
)
def test_a_table_means_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "r.csv").write_bytes(text.encode())
    found = read_readings(tmp_path / "r.csv", units={"u": "K"})
    np.testing.assert_array_equal(np.c_[found.points, found.u], [[0.5, 0.25, 1.5], [2, 1, -0.125]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("title\n" + CLEAN.replace("0.25", ""), "row 3, column t is blank"),
        (CLEAN.replace("-0.125", "n/a"), "row 3, column u is 'n/a'"),
        (CLEAN.replace("0.5,", "#DIV/0!,"), "row 2, column x is '#DIV/0!'"),
        (CLEAN.replace("1.5", "nan"), "row 2, column u"),
        (CLEAN.replace("1.5", '"1,500"'), "decimal mark is unclear"),
        (CLEAN.replace(".", ","), "more cells than the header"),
        (CLEAN.replace("t,", "when,"), "no row names the columns x, t, u.*Row 1.*lacks t"),
        ("x,t,u,u\n1,1,1,2", "u twice"),
        ('x,t,u,note\n1,1,1,"loose\n2,2,2,\n', "row 2 opens a quote"),
        ("x,t,u,σ\n1,1,1,0", "row 2, column sigma is '0'"),
        ("x,t,u,sigma\n1,1,1,1\n2,2,2,", "row 3, column sigma is blank"),
        ("x,t [h],u\n1,1,1", "t is in h, but the model does not say .* --units t=s"),
        ("x,t,u [K]\n1,1,1", "u is in K, but the model does not say .* --units u=K"),
        ("x,t,u\n1,2026-01-05 08:00,1", "say when t = 0 was.*--start '2026-01-05 08:00:00'"),
        ("t,T1,T2\n1,1,1", "as in --sensor"),
        ("x,t,u,sigma (%)\n1,1,1,1", "sigma is in percent"),
        ("x,t,u\n", "no readings"),
    ],
)
def test_a_faulty_table_is_named_by_row_and_column(tmp_path, text, cause):
    (tmp_path / "r.csv").write_text(text)
    with pytest.raises(InvalidRequestError, match=cause):
        read_readings(tmp_path / "r.csv")


def test_a_field_named_like_a_coordinate_but_for_its_case(tmp_path):
    (tmp_path / "r.csv").write_text("x,T,t\n1,300,2")
    found = read_readings(tmp_path / "r.csv", field="T")
    assert (found.points.tolist(), found.u.tolist()) == ([[1, 2]], [300])


def as_workbook(path, folder):
    """With real dates in its cells, a title above them, and a sheet of notes in front."""
    table = pd.read_csv(path)
    if not pd.api.types.is_numeric_dtype(table.iloc[:, 0]):
        table = table.assign(**{table.columns[0]: pd.to_datetime(table.iloc[:, 0])})
    with pd.ExcelWriter(saved := folder / "log.xlsx") as book:
        pd.DataFrame({"Site": ["North wall"]}).to_excel(book, sheet_name="Notes")
        table.to_excel(book, sheet_name="Data", index=False, startrow=2)
    return saved


@pytest.fixture(scope="module")
def slab(tmp_path_factory):
    """The store of release 0.1.0, whose model has no units."""
    store = shutil.copytree(DATA / "format-1-store", tmp_path_factory.mktemp("slab") / "store")
    return load("slab", store=store), store


@pytest.mark.slow
@pytest.mark.parametrize("is_workbook", [False, True], ids=["csv", "xlsx"])
@pytest.mark.parametrize("path", LOGS, ids=lambda path: path.stem)
def test_each_log_of_the_slab_gives_its_true_parameters(slab, path, is_workbook, tmp_path):
    fit = calibrate(
        slab[0], as_workbook(path, tmp_path) if is_workbook else path, units=UNITS, start=START
    )
    assert fit.mu == pytest.approx({"k": 1.4, "h": 18}, rel=0.02)
    assert (fit.readings.skipped > 0) == (path.stem == "gap")


@pytest.mark.slow
def test_the_command_takes_sensors_units_and_a_start(slab):
    sensors = ("--sensor", "T_50mm=0.05,T_150mm=0.15", "--sensor", "T_250mm [°C]=0.25")
    options = ("--units", "x=m,t=s,T=degC", "--start", START, "--store", slab[1], "--json")
    fit = json.loads(dldmf("calibrate", "slab", DATA / "logs/wide.csv", *sensors, *options).stdout)
    assert fit["mu"] == pytest.approx({"k": 1.4, "h": 18}, rel=0.02)
    refused = dldmf("calibrate", "slab", DATA / "logs/hours.csv", "--store", slab[1])
    assert "--units t=s" in refused.stderr


def written(folder, text, encoding="utf-8"):
    (path := folder / "log.csv").write_bytes(text.encode(encoding))
    return path


@pytest.mark.parametrize(
    ("first", "second", "options"),
    [
        ("2026-01-05T23:30:00", "2026-01-06T00:30:00", {}),
        ("2026/01/05 23:30", "2026/01/06 00:30", {}),
        ("05.01.2026 23:30", "06.01.2026 00:30", {}),
        ("5.1.26 23:30:00", "6.1.26 00:30:00", {}),
        ("05/01/2026 23:30", "06/01/2026 00:30", {}),
        ("1/5/2026 11:30 PM", "1/6/2026 12:30 AM", {}),
        ("05-Jan-2026 23:30", "06-Jan-2026 00:30", {}),
        ("Jan 5 2026 23:30:00", "Jan 6 2026 00:30:00", {}),
        ("2026-01-05 23:30:00+01:00", "2026-01-05 23:30:00Z", {}),
        ("2026-01-05 23:30 CET", "2026-01-06 01:30 CEST", {}),
        ("2026-01-05 23:30 UTC+1", "2026-01-05 23:30 UTC", {}),
        ("2026-01-05 22:30Z", "2026-01-05 23:30Z", {"timezone": "Europe/Berlin"}),
        ("1767655800", "1767659400", {}),
        ("46027.979167", "46028.020833", {}),
        (
            "2026-03-29 01:30",
            "2026-03-29 03:30",
            {"start": "2026-03-29 01:00", "timezone": "Europe/Berlin"},
        ),
        ("0:30:00", "1:30:00", {"start": None}),
    ],
)
def test_timestamps_in_their_usual_spellings(tmp_path, first, second, options):
    path = written(tmp_path, f"Timestamp;x;u\n{first};0;1\n{second};0;2\n")
    found = read_readings(path, **{"start": "2026-01-05 23:00"} | options)
    assert found.points[:, 1].tolist() == [1800, 5400]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("01/02/2026,1\n01/03/2026,2", "no row tells the day from the month. Give --date-order"),
        ("13/02/2026,1\n02/14/2026,2", "row 3, column t is '02/14/2026'"),
        ("2026-01-05 00:00Z,1\n2026-01-05 01:00,2", "row 2 has a time zone, and row 3 has none"),
        ("23:30,1\n00:30,2", "no date"),
        ("0,1\n9,NaN\n99,1", "row 3, column outdoor is 'NaN'"),
        ("0,1\n99,2\n9,3", "out of order: row 4 is no later than row 3"),
        ("0,1\n9,2\n99,", "last value in row 3, at t=9, but is needed until t=50"),
    ],
)
def test_a_faulty_file_of_signals_is_named_by_its_row(tmp_path, rows, cause):
    with pytest.raises(InvalidRequestError, match=cause):
        read_signals(written(tmp_path, f"time,outdoor\n{rows}"), WALL, until=50)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("t [min],Outdoor [°F]\n0,32\n1,\n2,50\n", "utf-16"),
        (
            "Date;Time;outdoor (°C)\r\n05.01.2026;23:59;0,0\r\n06.01.2026;00:00;\r\n"
            "06.01.2026;00:01;10,0",
            "cp1252",
        ),
        ("time_s\toutdoor_K\n120\t283.15\n60\t\n0\t273.15\n", "utf-8-sig"),
        ("t,signal,value\n0,outdoor,0\n0,wind,3\n60,outdoor,\n120,Outdoor,10\n", "utf-8"),
    ],
)
def test_signals_mean_the_same_however_they_were_saved(tmp_path, text, encoding):
    found = read_signals(written(tmp_path, text, encoding), WALL)
    assert (found["outdoor"]["t"].tolist(), found.skipped) == ([0, 120], 1)
    assert found["outdoor"]["value"] == pytest.approx([0, 10], abs=1e-9)


@pytest.mark.parametrize(
    ("unit", "cause"),
    [
        ("°", "of no scale"),
        ("deg", "of no scale"),
        ("bar", "cannot be converted"),
        ("9^9^9^9", "no known unit"),
    ],
)
def test_a_unit_that_does_not_suit_is_named(tmp_path, unit, cause):
    with pytest.raises(InvalidRequestError, match=cause):
        read_signals(written(tmp_path, f"t,outdoor [{unit}]\n0,1\n"), WALL)


@pytest.mark.parametrize(
    "header", ["T [S],X [MM],T [°C]", "t [s],x [mm],t [°c]", "T [s],x [mm],t [C]"]
)
def test_a_time_and_a_temperature_are_told_apart_by_their_units(tmp_path, header):
    found = read_readings(written(tmp_path, f"{header}\n60,50,20\n"), field="T", units=UNITS)
    assert (found.points.tolist(), found.u.tolist()) == ([[0.05, 60]], [20])


def test_sigma_is_a_difference_and_may_be_empty(tmp_path):
    found = read_readings(written(tmp_path, "x,t,u [°F],sigma\n0,1,50,9\n"), units={"u": "degC"})
    assert (found.u, found.sigma) == (pytest.approx([10]), pytest.approx([5]))
    assert read_readings(written(tmp_path, "x,t,u,sigma\n0,1,50,\n")).sigma is None


def test_a_log_with_its_own_signal_and_a_column_for_each_output(tmp_path):
    t, mu = wall.HOUR * np.arange(49), [0.045, 14]
    signal = {"t": t, "value": 8 * np.sin(t / 9000)}
    exact = np.vstack([20 + 0 * wall.X, wall.truth(mu, signal, t[1:], is_radiating=False)])
    columns = {
        "outdoor": signal["value"],
        "heat_loss [kW/m2]": 7.7e-3 * (20 - exact[:, 0]),
        "Skin": exact[:, -1],
    }
    table = pd.DataFrame(columns, pd.Timestamp(START) + pd.to_timedelta(t, "s"))
    fit = calibrate(NumericalModel(WALL), table, sensors={"Skin": 0.3})
    assert list(fit.mu.values()) == pytest.approx(mu, rel=0.01)
