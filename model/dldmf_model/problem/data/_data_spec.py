"""A spec that has `[data]` in place of an equation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationError, model_validator

from ...support import Doubles, SpecError, first_problem, unknown
from .._parameters import Parameter, SpecNumber
from .._regions import Pieces
from .._settings import FrozenModel, NetworkSettings, TrainingSettings
from .._spec import Spec
from .._spec_file import (
    MAX_FIELDS,
    MODEL_NAME,
    DomainTable,
    OutputTable,
    read_tables,
    spec_error_at,
)
from .._spec_reader import ReadData, read_output
from ._coverage import Coverage
from ._dataset import NAME, Dataset, read_dataset
from ._node_cloud import NodeCloud
from ._outline import OUTLINE, Outline
from ._run import AXES

_Name = Annotated[str, Field(pattern=f"^{NAME}$")]


class _DataTable(FrozenModel):
    runs: str
    fields: list[_Name] = Field(min_length=1, max_length=MAX_FIELDS)
    parameters: list[str] | None = Field(None, min_length=1)

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if len({*self.fields, *AXES, "t"}) < len(self.fields) + len(AXES) + 1:
            raise ValueError("the fields' names must differ, and none can be x, y, z or t")
        return self


class _ParameterTable(FrozenModel):
    range: tuple[SpecNumber, SpecNumber] | None = None
    scale: Literal["linear", "log"] | None = None


class _DataSpecFile(FrozenModel):
    name: str = Field(pattern=f"^{MODEL_NAME}$")
    description: str = ""
    data: _DataTable
    parameters: dict[str, _ParameterTable] = Field({})
    outputs: dict[str, OutputTable] = Field({}, max_length=256)
    units: dict[str, str] = Field({})
    network: NetworkSettings = NetworkSettings()
    training: TrainingSettings = TrainingSettings()

    @model_validator(mode="before")
    @classmethod
    def _check_kind(cls, given: dict[str, object]) -> object:
        for table in ("equation", "domain", "initial", "boundary"):
            if table in given:
                raise ValueError(f"a spec with [data] takes no [{table}]; keep one of the two")
        return given


@dataclass(frozen=True, eq=False)
class DataSpec(Spec):
    """Its parameters, domain and times are those of its runs. It has no formulas and no solver."""

    domain: NodeCloud
    outline: Outline
    dataset: Dataset | None = None
    """The runs themselves, if it was read from its own files and not from a checkpoint."""

    @cached_property
    def coverage(self) -> Coverage:
        return Coverage(self.parameters, self.outline)

    @property
    def derivative_coordinates(self) -> tuple[str, ...]:
        """Runs on fixed nodes cannot tell how good a slope between those nodes is."""
        return () if self.is_steady else ("t",)

    def centred(self, offsets: Sequence[float]) -> "DataSpec":
        return self

    @classmethod
    def from_folder(cls, text: str, folder: Path) -> "DataSpec":
        """Read the table, which lies relative to the folder, and all of its runs."""
        file = read_tables(text, _DataSpecFile)
        scales = {name: table.scale for name, table in file.parameters.items()}
        try:
            path = folder / file.data.runs.replace("\\", "/")
            dataset = read_dataset(path, file.data.fields, file.data.parameters, scales)
        except SpecError as error:
            raise spec_error_at(text, "data.runs", error) from None
        return replace(cls.from_outline(text, dataset.outline), dataset=dataset)

    @classmethod
    def from_outline_file(cls, text: str, read_data: ReadData) -> "DataSpec":
        try:
            content = read_data(OUTLINE, OUTLINE)
        except SpecError as error:
            raise spec_error_at(text, "data", error) from None
        return cls.from_outline(text, Outline.from_bytes(content))

    @classmethod
    def from_outline(cls, text: str, outline: Outline) -> "DataSpec":
        file, domain = read_tables(text, _DataSpecFile), NodeCloud.of(outline.nodes)
        fields, horizon = tuple(file.data.fields), float(outline.spans.max())
        for name in file.parameters:
            if name not in outline.names:
                cause = unknown("parameter", name, outline.names) + ". A parameter must vary"
                raise spec_error_at(text, f"parameters.{name}", cause)
        parameters = {
            name: _parameter(text, name, file.parameters.get(name), values, is_log)
            for name, values, is_log in zip(
                outline.names, outline.mu.T, outline.is_log, strict=True
            )
        }
        for name, table in file.outputs.items():
            if table.reduce and (obstacle := domain.reduction_obstacle(table.reduce, table.over)):
                raise spec_error_at(text, f"outputs.{name}", obstacle)
        extent = dict(zip(domain.axes, domain.intervals, strict=True))
        return cls(
            text=text,
            name=file.name,
            description=file.description,
            parameters=parameters,
            domain=domain,
            extent=DomainTable.model_validate(extent | {"t": (0.0, horizon) if horizon else None}),
            fields=fields,
            balances=(),
            places=("data.runs",) * len(fields),
            pieces=Pieces(domain),
            derived={},
            initial=(),
            conditions=(),
            named_outputs={
                name: read_output(text, name, table, fields, domain)
                for name, table in file.outputs.items()
            },
            signals={},
            units=file.units,
            data={OUTLINE: outline.to_bytes()},
            network=file.network,
            training=file.training,
            outline=outline,
        )


def _parameter(
    text: str, name: str, given: _ParameterTable | None, values: Doubles, is_log: bool
) -> Parameter:
    least, most = float(values.min()), float(values.max())
    low, high = (given and given.range) or (least, most)
    try:
        if high <= least or most <= low:
            raise ValueError(f"the runs have {name} only from {least:g} to {most:g}")
        if is_log and least <= 0:
            raise ValueError(f"a log scale needs positive values, and a run has {name}={least:g}")
        scale: Literal["linear", "log"] = "log" if is_log else "linear"
        return Parameter(range=(max(low, least), min(high, most)), scale=scale)
    except ValueError as error:
        cause = first_problem(error) if isinstance(error, ValidationError) else error
        raise spec_error_at(text, f"parameters.{name}", cause) from None
