"""Reading a data set: every format gives the same runs, and every fault is named."""

import json
import sys
import tracemalloc

import meshio
import numpy as np
import pytest

from dldmf_model import InvalidRequestError, Spec, SpecError, load
from dldmf_model.network import Blueprint
from dldmf_model.problem import NodeCloud
from dldmf_training import survey
from dldmf_training._data_runs import DataRuns

SPEC = 'name = "case"\n[data]\nruns = "runs.csv"\nfields = ["T"]\n'
NODES = np.array([[1, 1], [0, 0], [0.5, 0.25], [1, 0], [0, 1]], float)
CELLS = [("triangle", np.array([[1, 3, 2], [3, 0, 2], [0, 4, 2], [4, 1, 2]]))]
A = np.arange(1, 9) / 4


def times(a):
    return np.array([0, a / 4, 0.75, 1])


def exact(a, t, nodes=NODES):
    return a * nodes[:, 0] + np.outer(t, nodes[:, 1] - 0.5)


def rows(a):
    t = times(a)
    table = np.c_[np.tile(NODES, (len(t), 1)), t.repeat(len(NODES)), exact(a, t).ravel()]
    return ["x,y,t,T", *(",".join(map(repr, row)) for row in table.tolist())]


def as_npz(path, a):
    np.savez(path, x=NODES[:, 0], y=NODES[:, 1], t=times(a), T=exact(a, times(a)))


def as_csv(path, a):
    path.write_text("\n".join(rows(a)))


def snapshots(path, a, suffix):
    for index, (t, u) in enumerate(zip(times(a), exact(a, times(a)), strict=True)):
        own = path.with_name(f"{path.stem}-{index}{suffix}")
        meshio.write(own, meshio.Mesh(np.c_[NODES, np.zeros(5)], CELLS, {"T": u}))
        yield t, own.name


def as_pvd(path, a):
    sets = "".join(f'<DataSet timestep="{t}" file="{n}"/>' for t, n in snapshots(path, a, ".vtu"))
    path.write_text(f"<VTKFile><Collection>{sets}</Collection></VTKFile>")


def as_series(path, a):
    files = [{"name": name, "time": t} for t, name in snapshots(path, a, ".vtk")]
    path.write_text(json.dumps({"files": files[::-1]}))


def as_xdmf(path, a):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(path.parent)  # meshio puts the HDF5 file in the working folder.
        with meshio.xdmf.TimeSeriesWriter(path.name) as writer:
            writer.write_points_cells(NODES, CELLS)
            for t, u in zip(times(a), exact(a, times(a)), strict=True):
                writer.write_data(t, {"T": u})


WRITERS = {"npz": as_npz, "csv": as_csv, "pvd": as_pvd, "series": as_series, "xdmf": as_xdmf}


def data_set(folder, suffix="npz", write=None, more=""):
    for index, a in enumerate(A):
        (write or WRITERS[suffix])(folder / f"r{index}.{suffix}", a)
    lines = ["a,file", *(f"{a},r{index}.{suffix}" for index, a in enumerate(A))]
    (folder / "runs.csv").write_text("\n".join(lines))
    (folder / "case.toml").write_text(SPEC + more)
    return folder / "case.toml"


def assert_is_exact(path):
    spec = Spec.read(path)
    assert (spec.region.mu, spec.horizon) == ({"a": (0.25, 2)}, 1)
    np.testing.assert_array_equal(spec.domain.nodes, NODES)
    for a, run in zip(A, spec.dataset.runs, strict=True):
        np.testing.assert_array_equal(run.t, times(a))
        np.testing.assert_allclose(run.values[:, 0] + spec.dataset.shift, exact(a, run.t))


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_gives_the_same_runs(tmp_path, suffix):
    assert_is_exact(data_set(tmp_path, suffix))


@pytest.mark.parametrize("suffix", ["vtu", "vtk", "xdmf"])
def test_a_steady_field_may_be_a_component_on_cells(tmp_path, suffix):
    def write(path, a):
        velocity = np.outer(np.arange(4), [0, a, 0])
        mesh = meshio.Mesh(np.c_[NODES, np.zeros(5)], CELLS, cell_data={"U": [velocity]})
        meshio.write(path, mesh)

    (path := data_set(tmp_path, suffix, write)).write_text(SPEC.replace('"T"', '"U_y"'))
    spec = Spec.read(path)
    assert spec.is_steady
    np.testing.assert_allclose(spec.domain.nodes, NODES[CELLS[0][1]].mean(axis=1))
    np.testing.assert_allclose(spec.dataset.runs[-1].values, [[[0, 2, 4, 6]]])


def test_an_npz_may_hold_a_grid(tmp_path):
    x, y = np.arange(3.0), np.arange(4.0)
    path = data_set(tmp_path, write=lambda p, a: np.savez(p, x=x, y=y, T=a * x[:, None] - y))
    spec = Spec.read(path)
    np.testing.assert_allclose(spec.dataset.runs[-1].values[0, 0], spec.domain.nodes @ [2, -1])


SAVED = {
    "semicolons": lambda lines: [line.replace(",", ";").replace(".", ",") for line in lines],
    "tabs": lambda lines: [line.replace(",", "\t") for line in lines],
    "title": lambda lines: ["Étude, second try", "", *lines[:3], ",,", *lines[3:], ""],
    "reversed": lambda lines: [lines[0], *lines[:0:-1]],
    "units": lambda lines: [
        lines[0].replace("x,y", "X [m],Y [m]").replace("file", "File"),
        *lines[1:],
    ],
}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("change", SAVED)
def test_files_may_be_saved_as_people_save_them(tmp_path, change, encoding):
    path = data_set(tmp_path, "csv")
    for name in ("runs.csv", "r3.csv"):
        text = "\r\n".join(SAVED[change]((tmp_path / name).read_text().split("\n")))
        (tmp_path / name).write_bytes(text.replace(",csv", ".csv").encode(encoding))
    assert_is_exact(path)


def replace_in(name, old, new):
    return lambda folder: (folder / name).write_text((folder / name).read_text().replace(old, new))


def spoilt(**changes):
    arrays = {"x": NODES[:, 0], "y": NODES[:, 1], "t": times(1), "T": exact(1, times(1))} | changes

    def write(folder):
        np.savez(folder / "r3.npz", **{k: v for k, v in arrays.items() if v is not None})
        replace_in("runs.csv", "r3.csv", "r3.npz")(folder)

    return write


FAULTS = {
    r"missing from .*: r3.csv \(row 5\)": lambda folder: (folder / "r3.csv").unlink(),
    "runs.csv cannot be read": lambda folder: (folder / "runs.csv").unlink(),
    "row 5, r3.npz: T is NaN at x=1, y=1, t=0": spoilt(T=np.full((4, 5), np.nan)),
    "r3.csv: row 2, column T is 'nan'": replace_in("r3.csv", "0.0,1.0\n", "0.0,nan\n"),
    "r3.csv: it is on other nodes: it has none at x=0.5": replace_in(
        "r3.csv", "0.5,0.25", "0.6,0.25"
    ),
    "other nodes: 4 in 2D, where r0.csv has 5": spoilt(x=A[:4], y=A[:4], T=np.ones((4, 4))),
    "no row for x=1, y=1, t=0": replace_in("r3.csv", "1.0,1.0,0.0,1.0\n", ""),
    "two rows for x=": replace_in("r3.csv", ",t,", ",step,"),
    "no field T; it holds x, y, t": spoilt(T=None),
    r"T has the shape \(3, 5\)": spoilt(T=np.ones((3, 5))),
    "not a .npz file of plain arrays": spoilt(T=np.array([{}])),
    "all steady or all in time": spoilt(t=None, T=np.ones(5)),
    "the time -1": spoilt(t=times(1) - 1),
    "rows 2 and 3 have the same parameters": replace_in("runs.csv", "0.5,", "0.25,"),
    "name the same file": replace_in("runs.csv", "r3", "r2"),
    "row 3, column a is 'O.5'": replace_in("runs.csv", "0.5,", "O.5,"),
    "it has 7 runs; it needs 8": replace_in("runs.csv", "0.5,r1.csv\n", ""),
    "no row names a column `file`": replace_in("runs.csv", "file", "data"),
    r"takes no \[equation\]": replace_in("case.toml", "[data]", '[equation]\nu_t = "1"\n[data]'),
    "only from 0.25 to 2": replace_in(
        "case.toml", "[data]", "[parameters]\na.range = [3, 4]\n[data]"
    ),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_named(tmp_path, message):
    path = data_set(tmp_path, "csv")
    FAULTS[message](tmp_path)
    with pytest.raises(SpecError, match=message):
        Spec.read(path)


@pytest.mark.parametrize("suffix", ["vtu", "vtk", "xdmf", "pvd", "series", "npz"])
def test_a_damaged_file_is_named(tmp_path, suffix):
    with pytest.raises(SpecError, match=f"row 2, r0.{suffix}: "):
        Spec.read(data_set(tmp_path, suffix, lambda path, _: path.write_text("<broken")))


def test_a_missing_library_is_named(tmp_path, monkeypatch):
    path = data_set(tmp_path, "pvd")
    monkeypatch.setitem(sys.modules, "meshio", None)
    with pytest.raises(SpecError, match=r"needs meshio. Run: pip install 'dldmf\[meshes\]'"):
        Spec.read(path)


def test_the_table_gives_the_parameters(tmp_path):
    path = data_set(tmp_path, more="[parameters]\na = { range = [0, 1] }")
    lines = [f"{i},{a},{10**a},3,fine,r{i}.npz" for i, a in enumerate(A)]
    (tmp_path / "runs.csv").write_text("\n".join(["run,A,k [W/m],order,note,file", *lines]))
    spec = Spec.read(path)
    assert {name: own.scale for name, own in spec.parameters.items()} == {"a": "linear", "k": "log"}
    assert spec.parameters["a"].range == (0.25, 1)
    assert "not parameters: run, order, note." in survey(spec).notes[0]


def test_a_spec_as_text_reads_no_file_and_a_spec_alone_cannot_answer(tmp_path, monkeypatch):
    path = data_set(tmp_path)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SpecError, match="line 2: data: a spec given as text cannot name a file"):
        Spec.parse(SPEC)
    with pytest.raises(InvalidRequestError, match="no solver can answer"):
        load(path)


@pytest.mark.parametrize("axes", [2, 3])
def test_nodes_interpolate_a_plane_exactly_but_not_across_a_hole(axes):
    rng = np.random.default_rng(0)
    nodes = rng.uniform(-1, 1, (3000, axes))
    cloud = NodeCloud.of(nodes := nodes[np.linalg.norm(nodes, axis=1) > 0.5])
    points = rng.uniform(0.55, 0.8, (50, axes))
    corners, weights = cloud.interpolation(points)
    np.testing.assert_allclose(np.einsum("pc,pca->pa", weights, nodes[corners]), points)
    assert cloud.contains(nodes).all()
    assert not cloud.contains(np.array([[0.0] * axes, [1.1] * axes])).any()


def test_memory_follows_the_runs_and_not_the_square_of_the_nodes(tmp_path):
    nodes = np.random.default_rng(0).random((100_000, 3))

    def write(path, a):
        np.savez(path, points=nodes, T=np.exp(-a * nodes.sum(axis=1)))

    spec = Spec.read(data_set(tmp_path, write=write))
    found = survey(spec)
    tracemalloc.start()
    runs = DataRuns.reduce(spec, Blueprint(spec, found.network, found.scales, found.training))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12 * 8 * len(A) * len(nodes)
    assert runs.lost.max() < 1e-3
