"""A family of PDEs, parsed once from its spec file for the residual, the solver and the card."""

import io
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ._arrays import Doubles
from ._basis import Order
from ._equation import Equation, derivative_names
from ._errors import SpecError, quote, unknown
from ._expression import FUNCTIONS, INVERSE_LAPLACIAN, Expression, names, parse
from ._settings import NetworkSettings, TrainingSettings
from ._spec_file import Domain, Parameter, read_tables

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")
_RESERVED = {"x", "y", "t", "pi", INVERSE_LAPLACIAN, *FUNCTIONS}
_MOST_MODES_IN_2D = 128

ReadData = Callable[[str, str], bytes]
"""Gives a data file's content, from its field and the name that the spec gives it."""


def _no_files(field: str, name: str) -> bytes:
    raise SpecError("a spec given as text cannot name a file")


@dataclass(frozen=True, eq=False)
class Spec:
    """`rates` and `initial` have one entry for each of `fields`; `data` has their files."""

    text: str
    name: str
    description: str
    parameters: Mapping[str, Parameter]
    domain: Domain
    axes: tuple[str, ...]
    fields: tuple[str, ...]
    rates: tuple[Expression, ...]
    derived: Mapping[str, Expression]
    initial: tuple[Expression | Doubles, ...]
    data: Mapping[str, bytes]
    network: NetworkSettings
    training: TrainingSettings

    @property
    def horizon(self) -> float:
        return self.domain.t[1]

    @cached_property
    def outputs(self) -> tuple[str, ...]:
        """Every field that can be asked for."""
        return (*self.fields, *self.derived)

    @cached_property
    def equations(self) -> tuple[Equation, ...]:
        return tuple(
            Equation.split(rate, derivative_names(field, self.axes), self.parameters)
            for rate, field in zip(self.rates, self.fields, strict=True)
        )

    @cached_property
    def derivatives(self) -> dict[str, tuple[str, Order]]:
        """The field and the order behind each name such as `u_xx`."""
        return _derivatives(self.outputs, self.axes)

    @cached_property
    def used(self) -> set[str]:
        """The names that the equations and the derived fields mention."""
        return set().union(*map(names, (*self.rates, *self.derived.values())))

    @cached_property
    def has_fixed_start(self) -> bool:
        formulas = [initial for initial in self.initial if not isinstance(initial, np.ndarray)]
        return all(names(formula).isdisjoint(self.parameters) for formula in formulas)

    @classmethod
    def read(cls, path: str | Path) -> "Spec":
        """Data files are found relative to the spec file."""
        try:
            text = Path(path).read_text(encoding="utf-8-sig")
            return cls.parse(text, lambda _, name: (Path(path).parent / name).read_bytes())
        except UnicodeDecodeError:
            raise SpecError(f"{path} is not UTF-8 text; save it as UTF-8") from None
        except SpecError as error:
            raise SpecError(f"{path}: {error}") from None

    @classmethod
    def outline(cls, text: str) -> "Spec":
        """For its names and limits alone: a field that starts from a file starts from NaN."""
        return cls.parse(text, None)

    @classmethod
    def parse(cls, text: str, read_data: ReadData | None = _no_files) -> "Spec":
        file = read_tables(text)
        axes = ("x", "y")[: len(file.domain.intervals)]
        fields = tuple(_field_of(key) for key in file.equation)
        _check_names((*fields, *file.derived), file.parameters, axes)
        if surplus := sorted(set(file.initial) - set(fields)):
            raise SpecError(f"initial: {unknown('field', surplus[0], fields)}")
        if missing := [field for field in fields if field not in file.initial]:
            raise SpecError(f"initial: the field {missing[0]!r} has no initial condition")
        if len(axes) == 2 and file.network.modes > _MOST_MODES_IN_2D:
            raise SpecError(f"network.modes: the limit in 2D is {_MOST_MODES_IN_2D}")

        known = [*file.parameters, *axes, "t", INVERSE_LAPLACIAN, *_derivatives(fields, axes)]
        derived = {}
        for name, formula in file.derived.items():  # Each may use those before it.
            derived[name] = _parse_entry(f"derived.{name}", formula, known)
            known += derivative_names(name, axes)
        initial: list[Expression | Doubles] = []
        data = {}
        for field in fields:
            given, label = file.initial[field], f"initial.{field}"
            if isinstance(given, str):
                initial.append(_parse_entry(label, given, [*file.parameters, *axes]))
            elif read_data is None:
                initial.append(np.nan)
            else:
                data[field] = read_data(field, given.file)
                initial.append(_samples(label, data[field], axes))
        return cls(
            text=text,
            name=file.name,
            description=file.description,
            parameters=file.parameters,
            domain=file.domain,
            axes=axes,
            fields=fields,
            rates=tuple(_parse_entry(f"equation.{k}", v, known) for k, v in file.equation.items()),
            derived=derived,
            initial=tuple(initial),
            data=data,
            network=file.network,
            training=file.training,
        )


def _field_of(key: str) -> str:
    if not key.endswith("_t"):
        raise SpecError(f"equation: the key {quote(key)} must be a time derivative, such as u_t")
    return key.removesuffix("_t")


def _derivatives(fields: tuple[str, ...], axes: tuple[str, ...]) -> dict[str, tuple[str, Order]]:
    return {
        name: (field, order)
        for field in fields
        for name, order in derivative_names(field, axes).items()
    }


def _check_names(
    fields: tuple[str, ...], parameters: Collection[str], axes: tuple[str, ...]
) -> None:
    for name in (*parameters, *fields):
        if not _NAME.fullmatch(name):
            raise SpecError(f"the name {quote(name)} must be a letter, then letters, digits or _")
    taken = set(_RESERVED)
    for name in (
        *parameters,
        *(name for field in fields for name in derivative_names(field, axes)),
    ):
        if name in taken:
            raise SpecError(f"the name {name!r} already has a meaning; choose another")
        taken.add(name)


def _parse_entry(label: str, text: str, known: Collection[str]) -> Expression:
    try:
        return parse(text, known)
    except SpecError as error:
        raise SpecError(f"{label}: {error}") from None


def _samples(label: str, content: bytes, axes: tuple[str, ...]) -> Doubles:
    """Values at evenly spaced points from each interval's left end, without its right end."""
    try:
        samples = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    except ValueError as error:
        raise SpecError(f"{label}: the file is not a .npy array: {error}") from None
    if samples.ndim != len(axes) or samples.dtype.kind not in "fiu" or not samples.size:
        raise SpecError(
            f"{label}: the file holds {samples.dtype} values of shape {samples.shape}; expected "
            f"real numbers as [{', '.join(axes)}]"
        )
    if not np.isfinite(samples).all():
        raise SpecError(f"{label}: the file holds values that are not finite")
    return samples.astype(np.float64)
