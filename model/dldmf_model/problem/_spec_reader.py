"""From a spec file's tables to what they mean, or to the line and cause of a mistake."""

import io
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..support import Doubles, SpecError, quote, unknown
from ._boundary import Condition
from ._domain import BoundedBox, PeriodicBox
from ._equation import derivative_names, derivatives_of
from ._expression import FUNCTIONS, INVERSE_LAPLACIAN, Expression, names, parse, show
from ._spec_file import read_tables, spec_error_at

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")
_RESERVED = {"x", "y", "t", "pi", INVERSE_LAPLACIAN, *FUNCTIONS}
_LONGEST_CONSTANT = 300

ReadData = Callable[[str, str], bytes]
"""Gives a data file's content, from its field and the name that the spec gives it."""


def no_files(field: str, name: str) -> bytes:
    raise SpecError("a spec given as text cannot name a file")


class SpecReader:
    def __init__(self, text: str, read_data: ReadData | None) -> None:
        self._text, self._read_data = text, read_data
        self._file = read_tables(text)
        kind = BoundedBox if self._file.boundary else PeriodicBox
        self._domain = kind(self._file.domain.intervals)
        self._axes = self._domain.axes
        self._taken = set(_RESERVED)
        self._constants: dict[str, Expression] = {}
        self._data: dict[str, bytes] = {}

    def entries(self) -> dict[str, Any]:
        """The arguments of `Spec`."""
        file, axes = self._file, self._axes
        fields = self._declare_names()
        known = [*file.parameters, *axes, "t", *derivatives_of(fields, axes)]
        known += self._domain.operators
        derived = {}
        for name, formula in file.derived.items():  # Each may use those before it.
            derived[name] = self._parse(f"derived.{name}", formula, known)
            known += derivative_names(name, axes)
        rates = [self._parse(f"equation.{key}", text, known) for key, text in file.equation.items()]
        with self._at("network.modes"):
            fewest, most = self._domain.mode_limits
            if file.network.modes > most:
                raise SpecError(f"the limit on this domain is {most}")
            if 0 < file.network.modes < fewest:
                raise SpecError("that is too few to hold a field that varies")
        copied = ("name", "description", "parameters", "network", "training")
        return {key: getattr(file, key) for key in copied} | {
            "text": self._text,
            "domain": self._domain,
            "extent": file.domain,
            "fields": fields,
            "rates": tuple(rates),
            "derived": derived,
            "initial": tuple(map(self._initial, fields)),
            "boundary": tuple(
                self._boundary(f, r, derived) for f, r in zip(fields, rates, strict=True)
            ),
            "data": self._data,
        }

    @contextmanager
    def _at(self, place: str) -> Iterator[None]:
        try:
            yield
        except SpecError as error:
            raise spec_error_at(self._text, place, error) from None

    def _parse(self, place: str, text: str, known: Collection[str]) -> Expression:
        with self._at(place):
            return parse(text, known, self._constants)

    def _declare(self, place: str, name: str, is_field: bool = False) -> None:
        with self._at(place):
            if not _NAME.fullmatch(name):
                raise SpecError(
                    f"the name {quote(name)} must be a letter, then letters, digits or _"
                )
            for spelling in derivative_names(name, self._axes) if is_field else [name]:
                if spelling in self._taken:
                    raise SpecError(f"the name {spelling!r} already has a meaning; choose another")
                self._taken.add(spelling)

    def _declare_names(self) -> tuple[str, ...]:
        file = self._file
        for key in file.equation:
            if not key.endswith("_t"):
                cause = "the key must be a first time derivative, such as u_t"
                raise spec_error_at(self._text, f"equation.{key}", cause)
            self._declare(f"equation.{key}", key.removesuffix("_t"), is_field=True)
        for table in ("derived", "parameters", "constants"):
            for name in getattr(file, table):
                self._declare(f"{table}.{name}", name, is_field=table == "derived")
        for name, formula in file.constants.items():
            self._constants[name] = self._parse(f"constants.{name}", formula, file.parameters)
            # Each use is a copy, so a few constants could otherwise make a vast formula.
            if len(show(self._constants[name])) > _LONGEST_CONSTANT:
                cause = f"written out, it is over the limit of {_LONGEST_CONSTANT} characters"
                raise spec_error_at(self._text, f"constants.{name}", cause)

        fields = tuple(key.removesuffix("_t") for key in file.equation)
        for table in ("initial", "boundary"):
            for name in getattr(file, table):
                if name not in fields:
                    raise spec_error_at(
                        self._text, f"{table}.{name}", unknown("field", name, fields)
                    )
        return fields

    def _initial(self, field: str) -> Expression | Doubles:
        given, place = self._file.initial.get(field), f"initial.{field}"
        if isinstance(given, str):
            return self._parse(place, given, [*self._file.parameters, *self._axes])
        with self._at(place):
            if given is None:
                raise SpecError("the field has no initial condition")
            if self._read_data is None:
                return np.nan
            self._data[field] = self._read_data(field, given.file)
            return _samples(self._data[field], self._axes)

    def _boundary(
        self, field: str, rate: Expression, derived: dict[str, Expression]
    ) -> tuple[Condition, Condition] | None:
        file, place = self._file, f"boundary.{field}"
        if not file.boundary:
            return None
        ends = file.boundary.get(field)
        with self._at(place if ends else f"equation.{field}_t"):
            if len(self._axes) == 2:
                raise SpecError("a 2D domain must be periodic; drop the [boundary] tables")
            of_derived = derivatives_of(derived, self._axes)
            if any(of_derived[name][1] != (0,) for name in names(rate) & set(of_derived)):
                raise SpecError(
                    "on a bounded domain, write a derived field's derivative out in full"
                )
            own = derivative_names(field, self._axes)
            order = max((own[name][0] for name in names(rate) & set(own)), default=0)
            if order != (2 if ends else 0):
                given = 2 if ends else 0
                fault = "a missing" if order > given else "a surplus"
                raise SpecError(
                    f"{fault} boundary condition: the equation has order {order} in x and "
                    f"{given} conditions. A bounded field needs order 2 with one at each end, or 0"
                )
        if ends is None:
            return None
        found = []
        for side in ("left", "right"):
            with self._at(f"{place}.{side}"):
                found.append(
                    Condition.read(getattr(ends, side), field, file.parameters, self._constants)
                )
        return found[0], found[1]


def _samples(content: bytes, axes: tuple[str, ...]) -> Doubles:
    try:
        samples = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    except ValueError as error:
        raise SpecError(f"the file is not a .npy array: {error}") from None
    if samples.ndim != len(axes) or samples.dtype.kind not in "fiu" or min(samples.shape) < 2:
        raise SpecError(
            f"the file holds {samples.dtype} values of shape {samples.shape}; expected real "
            f"numbers as [{', '.join(axes)}]"
        )
    if not np.isfinite(samples).all():
        raise SpecError("the file holds values that are not finite")
    return samples.astype(np.float64)
