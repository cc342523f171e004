"""A run as numpy arrays: coordinates, perhaps t, and each field as [t, node] or [t, x, y, z]."""

import math
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np

from ...support import Doubles, SpecError, listing
from ._run import AXES, MOST_VALUES, Run, find_name, missing_field

_NODE_NAMES = ("points", "nodes", "coordinates", "coords")
_TIME_NAMES = ("t", "time", "times")


def read_npz(path: Path, fields: Sequence[str]) -> Run:
    try:
        with ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > 8 * MOST_VALUES:
                raise SpecError(f"it holds more than the limit of {MOST_VALUES:,} values")
        with np.load(path, allow_pickle=False) as file:
            return _run(file, fields)
    except SpecError:
        raise
    except (ValueError, EOFError, BadZipFile, zlib.error) as error:
        raise SpecError(f"it is not a .npz file of plain arrays: {error}") from None


def _run(file: Mapping[str, Doubles], fields: Sequence[str]) -> Run:
    def array(*spellings: str) -> Doubles | None:
        for spelling in spellings:
            if name := find_name(spelling, file, (*fields, *AXES, "t")):
                if (found := np.asarray(file[name])).dtype.kind not in "fiub":
                    raise SpecError(f"{name} holds {found.dtype}; expected real numbers")
                return found.astype(float, copy=False)
        return None

    arrays = []
    for field in fields:
        if (found := array(field)) is None:
            raise missing_field(field, list(file))
        arrays.append(found)
    t = array(*_TIME_NAMES)
    t = None if t is None else t.ravel()
    times = 1 if t is None else len(t)
    axes = [own for axis in AXES if (own := array(axis)) is not None]
    nodes, shape = _nodes(axes, array(*_NODE_NAMES), arrays[0].size // max(times, 1), list(file))
    shaped = [_by_time(*pair, times, shape) for pair in zip(fields, arrays, strict=True)]
    return Run.checked(nodes, t, np.stack(shaped, axis=1), fields)


def _nodes(
    axes: list[Doubles], rows: Doubles | None, count: int, names: list[str]
) -> tuple[Doubles, tuple[int, ...]]:
    """The nodes, and the shape of one snapshot, which has `count` values."""
    if rows is None and len(axes) == 1 and axes[0].ndim == 2:
        rows = axes[0]
    if rows is not None:
        rows = rows.reshape(len(np.atleast_1d(rows)), -1)
        rows = rows.T if len(rows) <= len(AXES) < rows.shape[1] else rows
        if rows.shape[1] > len(AXES):
            raise SpecError(f"its nodes have the shape {rows.shape}; expected [node, axis]")
        return rows, (len(rows),)
    if not axes:
        raise SpecError(f"it has no coordinates x, y, z or points; it holds {listing(names)}")
    if math.prod(axis.size for axis in axes) == count:
        axes = list(np.meshgrid(*axes, indexing="ij"))
    if len({axis.shape for axis in axes}) > 1:
        shapes = " and ".join(str(axis.shape) for axis in axes)
        raise SpecError(f"its coordinates have the shapes {shapes}, which do not fit its fields")
    return np.stack([axis.ravel() for axis in axes], axis=1), axes[0].shape


def _by_time(field: str, values: Doubles, times: int, shape: tuple[int, ...]) -> Doubles:
    def fits(*wanted: int) -> bool:
        return values.squeeze().shape == tuple(length for length in wanted if length != 1)

    count = math.prod(shape)
    if fits(times, *shape) or fits(times, count):
        return values.reshape(times, count)
    if fits(*shape, times):
        return values.reshape(count, times).T
    expected = f"{(times, *shape)}, with time first" if times > 1 else f"{shape}, as there is no t"
    raise SpecError(f"{field} has the shape {values.shape}; expected {expected}")
