"""Reading a table and all of its runs, and checking that they belong together."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from ...support import DldmfError, Doubles, SpecError, listing, quote
from .._spec_file import MAX_PARAMETERS
from ._csv_files import RunTable, read_table
from ._outline import Outline
from ._run import AXES, MOST_VALUES, Run
from ._run_files import read_run

FEWEST_RUNS, MOST_RUNS = 8, 2000
NAME = r"[^\W\d]\w{0,63}"
_FEWEST_TIMES = 3
_LOG_RATIO = 4  # Over a narrower range, the two scales hardly differ.


@dataclass(frozen=True)
class Dataset:
    """The runs are in the order of their μ, so the order of the table's rows does not matter."""

    outline: Outline
    runs: list[Run]
    """Their values are float32, less the `shift`."""
    shift: Float64[ndarray, " field"]
    """It keeps the digits of a field that varies little around a large value."""
    notes: list[str]


def read_dataset(
    path: Path,
    fields: Sequence[str],
    chosen: Sequence[str] | None,
    scales: Mapping[str, str | None],
) -> Dataset:
    """`chosen` are the parameters' columns, if the spec lists them, and `scales` those it sets."""
    try:
        table = read_table(path, chosen, list(scales))
        mu = _checked_mu(table, fields)
        paths = _paths(table, path.parent)
        runs, shift = _read_runs(table, paths, fields)
    except OSError as error:
        raise SpecError(f"{path.name} cannot be read: {error.strerror}") from None
    except DldmfError as error:
        raise SpecError(f"{path.name}: {error}") from None
    order, digest = np.lexsort(mu.T[::-1]), hashlib.sha256()
    runs = [runs[row] for row in order]
    for run in runs:
        digest.update(run.t.tobytes())
        digest.update(np.ascontiguousarray(run.values).data)
    is_log = [
        scales[name] == "log" if scales.get(name) else _is_even_in_log(own)
        for name, own in table.columns.items()
    ]
    names, nodes = tuple(table.columns), runs[0].nodes
    outline = Outline(names, mu[order], np.array(is_log), nodes, _spans(runs), digest.hexdigest())
    notes = [f"These columns of {path.name} are not parameters: {listing(table.ignored)}."]
    return Dataset(outline, runs, shift, notes if table.ignored else [])


def _checked_mu(table: RunTable, fields: Sequence[str]) -> Doubles:
    if not FEWEST_RUNS <= len(table.rows) <= MOST_RUNS:
        raise SpecError(f"it has {len(table.rows):,} runs; it needs {FEWEST_RUNS} to {MOST_RUNS:,}")
    if not 0 < len(table.columns) <= MAX_PARAMETERS:
        raise SpecError(
            f"it has {len(table.columns)} columns of numbers that vary; it needs 1 to "
            f"{MAX_PARAMETERS} parameters. `parameters = [...]` in [data] chooses among them"
        )
    for name in table.columns:
        if not re.fullmatch(NAME, name) or name in (*AXES, "t", *fields):
            raise SpecError(
                f"the column {quote(name)} cannot name a parameter: that takes letters, digits and "
                "_, and no name of a field or a coordinate. Rename it, or list the parameters as "
                "`parameters = [...]` in [data]"
            )
    mu, seen = np.transpose(list(table.columns.values())), dict[bytes, int]()
    for row, own in zip(table.rows, mu, strict=True):
        # A twin would make a run that is held out look easy.
        if (first := seen.setdefault(own.tobytes(), row)) != row:
            raise SpecError(f"rows {first} and {row} have the same parameters; keep one of them")
    return mu


def _paths(table: RunTable, folder: Path) -> list[Path]:
    """Every file is looked for before any is read."""
    paths, seen = [folder / name.replace("\\", "/") for name in table.files], dict[Path, int]()
    missing = [
        f"{name or 'a blank'} (row {row})"
        for row, name, path in zip(table.rows, table.files, paths, strict=True)
        if not path.is_file()
    ]
    if missing:
        raise SpecError(f"these files are missing from {folder.absolute()}: {listing(missing)}")
    for row, path in zip(table.rows, paths, strict=True):
        if (first := seen.setdefault(path, row)) != row:
            raise SpecError(f"rows {first} and {row} name the same file, {path.name}")
    return paths


def _read_runs(
    table: RunTable, paths: Sequence[Path], fields: Sequence[str]
) -> tuple[list[Run], Doubles]:
    runs, shift, count = list[Run](), np.zeros(len(fields)), 0
    sizes = np.cumsum([path.stat().st_size for path in paths])
    for row, name, path, size in zip(table.rows, table.files, paths, sizes, strict=True):
        try:
            run = read_run(path, fields)
            if runs:
                run = run.on(runs[0].nodes, table.files[0])
            else:
                mean, width = run.values.mean(axis=(0, 2)), np.ptp(run.values, axis=(0, 2))
                shift = np.where(abs(mean) > width, mean, 0)
            _check_times(run, runs[0] if runs else run, table.files[0])
        except SpecError as error:
            raise SpecError(f"row {row}, {name}: {error}") from None
        count += run.values.size
        # The files' sizes tell what is still to come.
        if (expected := count * sizes[-1] / size) > 2 * MOST_VALUES or count > MOST_VALUES:
            raise SpecError(
                f"the runs hold about {expected:.2g} values, and the limit is {MOST_VALUES:.2g}. "
                "Keep fewer times, nodes or fields"
            )
        runs.append(replace(run, values=(run.values - shift[:, None]).astype(np.float32)))
    return runs, shift


def _check_times(run: Run, first: Run, owner: str) -> None:
    if (len(run.t) == 1) != (len(first.t) == 1):
        raise SpecError(
            f"it has {len(run.t)} snapshots, and {owner} has {len(first.t)}. Runs must be all "
            "steady or all in time"
        )
    if 1 < len(run.t) < _FEWEST_TIMES:
        raise SpecError(f"it has {len(run.t)} times; a run in time needs {_FEWEST_TIMES} or more")


def _is_even_in_log(values: Doubles) -> bool:
    """Whether the runs are spread more evenly on a log scale."""
    distinct = np.unique(values)
    if distinct[0] <= 0 or distinct[-1] < _LOG_RATIO * distinct[0]:
        return False
    even = np.linspace(0, 1, len(distinct))
    linear, log = (
        abs((own - own[0]) / np.ptp(own) - even).mean() for own in (distinct, np.log(distinct))
    )
    return bool(log < linear)


def _spans(runs: Sequence[Run]) -> Doubles:
    """A run counts for one of its steps past each end, if other runs have times there."""
    ends = np.array([run.t[[0, -1]] for run in runs])
    if len(runs[0].t) == 1:
        return ends
    steps = np.array([[run.t[0] - run.t[1], run.t[-1] - run.t[-2]] for run in runs])
    spans = (ends + steps).clip(ends.min(), ends.max())
    first, last = np.sort(spans[:, 0])[FEWEST_RUNS - 1], np.sort(spans[:, 1])[-FEWEST_RUNS]
    if not first < last:
        raise SpecError(f"there is no stretch of time that {FEWEST_RUNS} of the runs cover")
    return spans.clip(first, last)
