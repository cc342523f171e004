"""Spec files: a family of PDEs as TOML, parsed once for the residual, the solver and the card."""

import math
import re
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AllowInfNan,
    BeforeValidator,
    Field,
    Strict,
    ValidationError,
    model_validator,
)

from ._equation import Equation, derivative_names
from ._errors import SpecError, first_problem, quote, unknown
from ._expression import FUNCTIONS, Expression, parse
from ._settings import NetworkSettings, Table, TrainingSettings

MAX_SPEC_LENGTH = 65_536
MAX_PARAMETERS = 16
MAX_FIELDS = 8
MODEL_NAME = r"[a-z0-9][a-z0-9_-]{0,63}"

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")
_RESERVED = {"x", "y", "t", "pi", *FUNCTIONS}


def _constant(value: object) -> object:
    return parse(value, ()) if isinstance(value, str) else value


_Number = Annotated[float, Strict(), BeforeValidator(_constant)]
_Limit = Annotated[float, Strict(), AllowInfNan()]
_Formula = Annotated[str, Field(coerce_numbers_to_str=True)]


class Parameter(Table):
    """`range` is what training covers; a request outside `valid` is refused."""

    range: tuple[_Number, _Number]
    scale: Literal["linear", "log"] = "linear"
    valid: tuple[_Limit, _Limit] = (-math.inf, math.inf)

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        low, high = self.range
        if not low < high:
            raise ValueError("range must be [low, high] with low < high")
        if not (self.valid[0] <= low and high <= self.valid[1]):
            raise ValueError("range must lie inside valid")
        if self.scale == "log" and low <= 0:
            raise ValueError("a log range must be positive")
        return self


class Domain(Table):
    """The periodic interval in x, and the times that training covers."""

    x: tuple[_Number, _Number]
    t: tuple[_Number, _Number]

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if not self.x[0] < self.x[1]:
            raise ValueError("x must be [left, right] with left < right")
        if not 0 == self.t[0] < self.t[1]:
            raise ValueError("t must be [0, horizon] with a positive horizon")
        return self


class _SpecFile(Table):
    name: str = Field(pattern=f"^{MODEL_NAME}$")
    description: str = ""
    parameters: dict[str, Parameter] = Field(min_length=1, max_length=MAX_PARAMETERS)
    domain: Domain
    equation: dict[str, _Formula] = Field(min_length=1, max_length=MAX_FIELDS)
    initial: dict[str, _Formula]
    network: NetworkSettings = NetworkSettings()
    training: TrainingSettings = TrainingSettings()

    @model_validator(mode="before")
    @classmethod
    def _refuse_unsupported(cls, tables: dict[str, Any]) -> dict[str, Any]:
        domain = tables.get("domain")
        if {"boundary", "derived"} & set(tables) or (isinstance(domain, dict) and "y" in domain):
            raise ValueError(
                "only periodic 1D domains are supported: no [boundary] or [derived] table, no y"
            )
        return tables


@dataclass(frozen=True, eq=False)
class Spec:
    """A family of PDEs. `equations` and `initial` have one entry for each of `fields`."""

    text: str
    name: str
    description: str
    parameters: Mapping[str, Parameter]
    domain: Domain
    fields: tuple[str, ...]
    equations: tuple[Equation, ...]
    initial: tuple[Expression, ...]
    network: NetworkSettings
    training: TrainingSettings

    @property
    def horizon(self) -> float:
        return self.domain.t[1]

    @cached_property
    def derivatives(self) -> dict[str, tuple[int, int]]:
        """The field's index and the order behind each name such as `u_xx`."""
        return _derivatives(self.fields)

    @classmethod
    def read(cls, path: str | Path) -> "Spec":
        try:
            return cls.parse(Path(path).read_text(encoding="utf-8-sig"))
        except UnicodeDecodeError:
            raise SpecError(f"{path} is not UTF-8 text; save it as UTF-8") from None
        except SpecError as error:
            raise SpecError(f"{path}: {error}") from None

    @classmethod
    def parse(cls, text: str) -> "Spec":
        file = _read_tables(text)
        fields = tuple(_field_of(key) for key in file.equation)
        _check_names(fields, file.parameters)
        if surplus := sorted(set(file.initial) - set(fields)):
            raise SpecError(f"initial: {unknown('field', surplus[0], fields)}")
        if missing := [field for field in fields if field not in file.initial]:
            raise SpecError(f"initial: the field {missing[0]!r} has no initial condition")

        in_equations = [*file.parameters, "x", "t", *_derivatives(fields)]
        rates = [_parse_entry("equation", k, v, in_equations) for k, v in file.equation.items()]
        return cls(
            text=text,
            name=file.name,
            description=file.description,
            parameters=file.parameters,
            domain=file.domain,
            fields=fields,
            equations=tuple(
                Equation.split(rate, field, file.parameters)
                for rate, field in zip(rates, fields, strict=True)
            ),
            initial=tuple(
                _parse_entry("initial", field, file.initial[field], [*file.parameters, "x"])
                for field in fields
            ),
            network=file.network,
            training=file.training,
        )


def _read_tables(text: str) -> _SpecFile:
    if len(text) > MAX_SPEC_LENGTH:
        raise SpecError(f"the spec has {len(text)} characters; the limit is {MAX_SPEC_LENGTH}")
    try:
        return _SpecFile.model_validate(tomllib.loads(text))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SpecError(f"not valid TOML: {error}") from None
    except ValidationError as error:
        raise SpecError(first_problem(error, _SpecFile.model_fields)) from None


def _field_of(key: str) -> str:
    if not key.endswith("_t"):
        raise SpecError(f"equation: the key {quote(key)} must be a time derivative, such as u_t")
    return key.removesuffix("_t")


def _derivatives(fields: tuple[str, ...]) -> dict[str, tuple[int, int]]:
    return {
        name: (index, order)
        for index, field in enumerate(fields)
        for name, order in derivative_names(field).items()
    }


def _check_names(fields: tuple[str, ...], parameters: Collection[str]) -> None:
    for name in (*parameters, *fields):
        if not _NAME.fullmatch(name):
            raise SpecError(f"the name {quote(name)} must be a letter, then letters, digits or _")
    taken = set(_RESERVED)
    for name in (*parameters, *(name for field in fields for name in derivative_names(field))):
        if name in taken:
            raise SpecError(f"the name {name!r} already has a meaning; choose another")
        taken.add(name)


def _parse_entry(table: str, key: str, text: str, known: Collection[str]) -> Expression:
    try:
        return parse(text, known)
    except SpecError as error:
        raise SpecError(f"{table}.{key}: {error}") from None
