"""Runs as VTK or XDMF files and series, which meshio reads."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from ...support import Doubles, SpecError
from ._run import AXES, MOST_VALUES, Run, find_name, missing_field


@contextmanager
def _reading(path: Path) -> Iterator[Any]:
    """Gives meshio, whose errors for a damaged file are of every type."""
    try:
        import meshio

        yield meshio
    except ImportError as error:
        raise SpecError(
            f"reading it needs {error.name}. Run: pip install 'dldmf[meshes]'"
        ) from None
    except (SpecError, MemoryError):
        raise
    except FileNotFoundError as error:
        raise SpecError(f"a file that it names is missing: {error.filename or error}") from None
    except Exception as error:
        cause = str(error)[:200] or "it is damaged, or of a kind that meshio does not know"
        raise SpecError(f"{path.name} cannot be read: {cause}") from None


def read_vtk(path: Path, fields: Sequence[str]) -> Run:
    with _reading(path) as meshio:
        if path.suffix.lower() not in (".vtu", ".vtk"):
            raise SpecError(f"{path.name} must be a .vtu or a .vtk file")
        # `meshio.read` would end the process at a damaged file.
        mesh = getattr(meshio, path.suffix.lower()[1:]).read(str(path))
        return _snapshot(mesh.points, mesh.cells, mesh.point_data, mesh.cell_data, fields)


def read_pvd(path: Path, fields: Sequence[str]) -> Run:
    with _reading(path):
        entries = [entry.attrib for entry in ElementTree.parse(path).iter("DataSet")]
        files = [(float(entry.get("timestep", 0)), entry["file"]) for entry in entries]
    return _in_time(_snapshots_in(path.parent, files, fields), fields)


def read_series(path: Path, fields: Sequence[str]) -> Run:
    """ParaView's JSON list of files and times."""
    with _reading(path):
        entries = json.loads(path.read_bytes())["files"]
        files = [(float(entry["time"]), str(entry["name"])) for entry in entries]
    return _in_time(_snapshots_in(path.parent, files, fields), fields)


def read_xdmf(path: Path, fields: Sequence[str]) -> Run:
    with _reading(path) as meshio:
        grids = ElementTree.parse(path).iter("Grid")
        if not any(grid.get("CollectionType") == "Temporal" for grid in grids):
            mesh = meshio.xdmf.read(str(path))
            return _snapshot(mesh.points, mesh.cells, mesh.point_data, mesh.cell_data, fields)
        with meshio.xdmf.TimeSeriesReader(path) as reader:
            points, cells = reader.read_points_cells()
            steps = map(reader.read_data, range(reader.num_steps))
            snapshots = (
                (t, _snapshot(points, cells, on_points, on_cells, fields, f"at t={t:g}, "))
                for t, on_points, on_cells in steps
            )
            return _in_time(snapshots, fields)


def _snapshots_in(
    folder: Path, files: Iterable[tuple[float, str]], fields: Sequence[str]
) -> Iterator[tuple[float, Run]]:
    for t, name in files:
        try:
            yield t, read_vtk(folder / name.replace("\\", "/"), fields)
        except SpecError as error:
            raise SpecError(f"at t={t:g}, in {name}: {error}") from None


def _in_time(snapshots: Iterable[tuple[float, Run]], fields: Sequence[str]) -> Run:
    times, runs = list[float](), list[Run]()
    for t, run in snapshots:
        try:
            runs.append(run.on(runs[0].nodes, "its first snapshot") if runs else run)
        except SpecError as error:
            raise SpecError(f"at t={t:g}, {error}") from None
        times.append(t)
        if len(runs) * run.values.size > MOST_VALUES:
            raise SpecError(f"it holds more than the limit of {MOST_VALUES:,} values")
    if not runs:
        raise SpecError("it lists no snapshots")
    values = np.concatenate([run.values for run in runs])
    return Run.checked(runs[0].nodes, np.array(times), values, fields)


def _snapshot(
    points: Doubles,
    cells: Sequence[Any],
    point_data: dict[str, Doubles],
    cell_data: dict[str, list[Doubles]],
    fields: Sequence[str],
    when: str = "",
) -> Run:
    """Fields that are given for each cell lie at the mean of its corners."""
    arrays, names = point_data, [*point_data, *cell_data]
    try:
        if all(_component(field, point_data) is None for field in fields) and cell_data:
            arrays = {name: np.concatenate(blocks) for name, blocks in cell_data.items()}
            points = np.concatenate([points[block.data].mean(axis=1) for block in cells])
        values = []
        for field in fields:
            if (found := _component(field, arrays)) is None and find_name(field, names):
                raise SpecError("its fields must be all on points or all on cells")
            if found is None:
                raise missing_field(field, names)
            values.append(found)
        return Run.checked(np.asarray(points, float), None, np.array([values], float), fields)
    except SpecError as error:
        raise SpecError(f"{when}{error}") from None


def _component(field: str, arrays: dict[str, Doubles]) -> Doubles | None:
    """A scalar by its name, or a vector's component as in `velocity_x`."""
    if name := find_name(field, arrays):
        if arrays[name].size != len(arrays[name]):
            raise SpecError(f"{name} is a vector; name its components, as {field}_x and {field}_y")
        return arrays[name].ravel()
    if (parts := re.fullmatch(r"(.+)_([xyz])", field)) and (name := find_name(parts[1], arrays)):
        columns, axis = arrays[name].reshape(len(arrays[name]), -1), AXES.index(parts[2])
        return columns[:, axis] if max(axis, 1) < columns.shape[1] else None
    return None
