"""The tables of a spec file, and their shapes."""

import re
import tomllib
from contextlib import suppress
from typing import Annotated, Self, TypeVar

from pydantic import ConfigDict, Discriminator, Field, Tag, ValidationError, model_validator

from ..support import SpecError, first_problem, most_relevant_error, unknown
from ._domain import Box, Symmetry
from ._expression import Expression
from ._parameters import Parameter, SpecNumber
from ._parser import parse
from ._reduction import Reduce
from ._settings import FrozenModel, NetworkSettings, TrainingSettings

MAX_SPEC_LENGTH = 65_536
MAX_PARAMETERS = 16
MAX_FIELDS = 8
MAX_REGIONS = 1000
MODEL_NAME = r"[a-z0-9][a-z0-9_-]{0,63}"
# What a web page or a word processor puts for a space, and marks that have no width.
_PASTED_SPACES = str.maketrans("\u00a0\u2002\u2003\u2007\u2009\u202f", " " * 6, "\u200b\ufeff")


def _plain_constants(table: object) -> dict[str, Expression]:
    """Those that are numbers, for ranges and the domain. `SpecReader` reports any mistakes."""
    found: dict[str, Expression] = {}
    for name, formula in table.items() if isinstance(table, dict) else ():
        with suppress(SpecError):
            found[name] = parse(str(formula), (), found)
    return found


_Formula = Annotated[str, Field(coerce_numbers_to_str=True)]


_Ends = tuple[SpecNumber, SpecNumber]


def _is_none(value: object) -> bool:
    return value is None


class DomainTable(FrozenModel):
    """The intervals in space, and the times that training covers. With no t it is steady."""

    x: _Ends
    y: _Ends | None = None
    z: _Ends | None = Field(None, exclude_if=_is_none)
    symmetry: Symmetry | None = Field(None, exclude_if=_is_none)
    t: _Ends | None = None

    @property
    def intervals(self) -> Box:
        return tuple(ends for ends in (self.x, self.y, self.z) if ends is not None)

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if not all(left < right for left, right in self.intervals):
            raise ValueError("x and y must be [left, right] with left < right")
        if self.t is not None and not 0 == self.t[0] < self.t[1]:
            raise ValueError("t must be [0, horizon] with a positive horizon")
        if self.symmetry and self.x[0] < 0:
            raise ValueError(f"x is the radius of the {self.symmetry}, so it cannot be negative")
        return self


class RegionTable(FrozenModel):
    """A box in the domain. Its other keys are constants that hold there."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, _Formula] = Field(init=False)

    x: _Ends | None = None
    y: _Ends | None = None


class SignalTable(FrozenModel):
    """An input that varies in time."""

    range: _Ends
    default: _Formula

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if not self.range[0] < self.range[1]:
            raise ValueError("range must be [low, high] with low < high")
        return self


class OutputTable(FrozenModel):
    """A named number: a field at a point, or its reduction."""

    field: str | None = None
    at: tuple[SpecNumber, ...] | None = None
    reduce: Reduce | None = None
    over: str | None = None

    @model_validator(mode="after")
    def _check_one(self) -> Self:
        if (self.at is None) == (self.reduce is None) or (self.over and self.at):
            raise ValueError("give either `at`, or `reduce` and perhaps `over`")
        return self


class DataFile(FrozenModel):
    file: str


_Initial = Annotated[
    Annotated[_Formula, Tag("<formula>")] | Annotated[DataFile, Tag("<file>")],
    Discriminator(lambda value: "<file>" if isinstance(value, dict) else "<formula>"),
]


class ConditionTable(FrozenModel):
    value: _Formula | None = None
    slope: _Formula | None = None
    flux: _Formula | None = None

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: object) -> object:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(unknown("kind of condition", key, cls.model_fields))
        return given

    @model_validator(mode="after")
    def _check_one(self) -> Self:
        if (count := len(self.model_fields_set)) != 1:
            fault = "a surplus" if count else "a missing"
            raise ValueError(f"{fault} boundary condition: give one of value, slope and flux")
        return self


class SpecFile(FrozenModel):
    name: str = Field(pattern=f"^{MODEL_NAME}$")
    description: str = ""
    parameters: dict[str, Parameter] = Field(min_length=1, max_length=MAX_PARAMETERS)
    domain: DomainTable
    equation: dict[str, _Formula] = Field(min_length=1, max_length=MAX_FIELDS)
    constants: dict[str, _Formula] = Field({}, max_length=256)
    signals: dict[str, SignalTable] = Field({}, max_length=MAX_PARAMETERS)
    regions: dict[str, RegionTable] = Field({}, max_length=MAX_REGIONS)
    boundary: dict[str, dict[str, ConditionTable]] = Field({})
    derived: dict[str, _Formula] = Field({}, max_length=MAX_FIELDS)
    initial: dict[str, _Initial] = Field({})
    outputs: dict[str, OutputTable] = Field({}, max_length=256)
    units: dict[str, str] = Field({})
    network: NetworkSettings = NetworkSettings()
    training: TrainingSettings = TrainingSettings()


_Tables = TypeVar("_Tables", bound=FrozenModel)


def names_runs(text: str) -> bool:
    """Whether the spec has `[data]` in place of an equation."""
    with suppress(ValueError, RecursionError):  # `read_tables` reports those.
        return len(text) <= MAX_SPEC_LENGTH and "data" in tomllib.loads(
            text.translate(_PASTED_SPACES)
        )
    return False


def read_tables(text: str, schema: type[_Tables]) -> _Tables:
    if len(text) > MAX_SPEC_LENGTH:
        raise SpecError(f"the spec has {len(text)} characters; the limit is {MAX_SPEC_LENGTH}")
    try:
        tables = tomllib.loads(text.translate(_PASTED_SPACES))
        return schema.model_validate(tables, context=_plain_constants(tables.get("constants")))
    except (ValueError, RecursionError) as error:
        if not isinstance(error, ValidationError):
            hint = '. Write " for a curly quote' if set("“”") & set(text) else ""
            raise SpecError(f"not valid TOML: {error}{hint}") from None
        place = ".".join(map(str, most_relevant_error(error)["loc"]))
        raise SpecError(_line(text, place) + first_problem(error, schema.model_fields)) from None


def spec_error_at(text: str, place: str, cause: object) -> SpecError:
    """An error about the entry at `place`, such as equation.u_t, which names its line."""
    return SpecError(f"{_line(text, place)}{place}: {cause}")


def _line(text: str, place: str) -> str:
    """Of the entry, or else of the nearest table around it."""
    wanted, best, depth = place.split("."), "", 0
    table: list[str] = []
    for number, line in enumerate(text.split("\n"), 1):
        if header := re.match(r"\s*\[([-\w. ]+)\]", line):
            path = table = header[1].replace(" ", "").split(".")
        elif key := re.match(r"\s*([\w.]+)\s*=", line):
            path = table + key[1].split(".")
        else:
            continue
        if path == wanted[: len(path)] and len(path) > depth:
            best, depth = f"line {number}: ", len(path)
    return best
