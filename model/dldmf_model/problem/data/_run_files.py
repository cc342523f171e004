"""Reading a run from a file of any supported format."""

from collections.abc import Callable, Sequence
from pathlib import Path

from ...support import DldmfError, SpecError
from ._csv_files import read_csv
from ._mesh_files import read_pvd, read_series, read_vtk, read_xdmf
from ._npz_files import read_npz
from ._run import Run

_MOST_BYTES = 2**31
_READERS: dict[str, Callable[[Path, Sequence[str]], Run]] = {
    ".npz": read_npz,
    **dict.fromkeys((".csv", ".tsv", ".txt", ".dat"), read_csv),
    **dict.fromkeys((".vtu", ".vtk"), read_vtk),
    ".pvd": read_pvd,
    ".series": read_series,
    **dict.fromkeys((".xdmf", ".xmf"), read_xdmf),
}


def read_run(path: Path, fields: Sequence[str]) -> Run:
    """Raises a `SpecError` with the cause. The caller names the file."""
    if (reader := _READERS.get(path.suffix.lower())) is None:
        raise SpecError(f"its format is unknown; a run's file ends in {', '.join(_READERS)}")
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise SpecError(f"it is over the limit of {_MOST_BYTES // 2**30} GiB for a file")
        return reader(path, fields)
    except OSError as error:
        raise SpecError(f"it cannot be read: {error.strerror or error}") from None
    except DldmfError as error:
        raise SpecError(str(error)) from None
