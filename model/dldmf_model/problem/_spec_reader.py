"""From a spec file's tables to what they mean, or to the line and cause of a mistake."""

import io
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..support import Doubles, SpecError, unknown
from ._boundary import Condition
from ._calculus import differentiate
from ._domain import BoundedBox, Box, Domain, PeriodicBox
from ._equation import rate_name
from ._expression import Call, Expression, call, calls, is_local, limited, names, over, total
from ._reduction import NamedOutput, Reduction
from ._scope import Scope
from ._spec_file import OutputTable, SpecFile, read_tables, spec_error_at

ReadData = Callable[[str, str], bytes]
"""Gives a data file's content, from its field and the name that the spec gives it."""

_SAME_EDGE = 1e-12  # Of the domain's length: 0.1 + 0.2 is meant to be 0.3.


def no_files(field: str, name: str) -> bytes:
    raise SpecError("a spec given as text cannot name a file")


class Signal(NamedTuple):
    """An input that a request may give. Its `range` is what is trained."""

    range: tuple[float, float]
    default: Expression


class _Written(NamedTuple):
    """An equation's text."""

    place: str
    field: str
    left: str
    right: str


class SpecReader:
    def __init__(self, text: str, read_data: ReadData | None, *, is_open: bool = False) -> None:
        self._text, self._read_data = text, read_data
        self._file = read_tables(text, SpecFile)
        self._domain = self._read_domain()
        self._scope = Scope(text, self._file, self._domain, is_open=is_open)
        self._data: dict[str, bytes] = {}

    def entries(self) -> dict[str, Any]:
        """The arguments of `Spec`."""
        file, scope = self._file, self._scope
        written = self._declare_names([self._written(*entry) for entry in file.equation.items()])
        fields, derived = tuple(equation.field for equation in written), {}
        for name, formula in file.derived.items():  # Each may use those before it.
            if name not in fields:
                allowed = [*scope.variables, *self._domain.operators]
                derived[name] = scope.parse(f"derived.{name}", formula, allowed)
                scope.add_field(name)
        for name in list(scope):  # A mistake in a constant is reported even if nothing uses it.
            scope[name]
        for name in derived:
            if file.domain.t and any(
                re.search(rf"\b{name}_t\b", own.left + " " + own.right) for own in written
            ):
                with scope.at(f"derived.{name}"):
                    scope.add_rate(f"{name}_t", self._rate_of_derived(name, derived, fields))
        balances = tuple(self._balance(equation) for equation in written)
        used = set().union(*map(names, balances))
        self._check_tables(fields, (*fields, *derived))
        copied = ("name", "description", "parameters", "units", "network", "training")
        return {key: getattr(file, key) for key in copied} | {
            "text": self._text,
            "domain": self._domain,
            "extent": file.domain,
            "fields": fields,
            "balances": balances,
            "places": tuple(equation.place for equation in written),
            "pieces": scope.pieces,
            "derived": derived,
            "initial": tuple(self._initial(field, rate_name(field) in used) for field in fields),
            "conditions": tuple(map(self._conditions, fields)),
            "named_outputs": {
                name: read_output(self._text, name, table, (*fields, *derived), self._domain)
                for name, table in file.outputs.items()
            },
            "signals": {name: Signal(own.range, scope[name]) for name, own in file.signals.items()},
            "data": self._data,
        }

    def _read_domain(self) -> Domain:
        file, table = self._file, self._file.domain
        if table.z:
            raise spec_error_at(self._text, "domain.z", "an equation can have only x and y")
        if file.boundary:
            return BoundedBox(table.intervals, table.symmetry, self._read_regions())
        needs_ends = {"domain.symmetry": table.symmetry, "regions": file.regions}
        for place, is_given in (needs_ends | {"domain": table.t is None}).items():
            if is_given:
                what = "a steady problem (one with no t)" if place == "domain" else "this"
                cause = f"{what} needs [boundary] tables; without them the domain is periodic"
                raise spec_error_at(self._text, place, cause)
        return PeriodicBox(table.intervals)

    def _read_regions(self) -> tuple[tuple[str, Box], ...]:
        whole, regions = BoundedBox(self._file.domain.intervals), []
        edges = [list(ends) for ends in whole.intervals]

        def snapped(axis: int, end: float) -> float:
            nearest = min(edges[axis], key=lambda edge: abs(edge - end))
            if abs(nearest - end) > _SAME_EDGE * whole.lengths[axis]:
                edges[axis].append(nearest := end)
            return nearest

        for name, table in self._file.regions.items():
            given = [getattr(table, axis) for axis in whole.axes]
            box = tuple(
                (snapped(axis, ends[0]), snapped(axis, ends[1])) if ends else whole.intervals[axis]
                for axis, ends in enumerate(given)
            )
            pairs = zip(box, whole.intervals, strict=True)
            if not any(given) or not all(a <= low < high <= b for (low, high), (a, b) in pairs):
                cause = f"a region needs x = [low, high], with low < high, within {whole}"
                raise spec_error_at(self._text, f"regions.{name}", cause)
            if name in whole.boundaries:
                raise spec_error_at(self._text, f"regions.{name}", f"{name} names a boundary")
            regions.append((name, box))
        return tuple(regions)

    def _written(self, key: str, text: str) -> _Written:
        place = f"equation.{key}"
        field, is_short = re.subn(r"_tt?$", "", key)
        left, *right = text.split("=")
        if is_short and not right:
            return _Written(place, field, key, text)
        if is_short or len(right) != 1:
            cause = (
                f'write a whole equation, as {field} = "left = right", or make the key a time '
                f'derivative, as {field}_t = "right"'
            )
            raise spec_error_at(self._text, place, cause)
        return _Written(place, key, left, right[0])

    def _declare_names(self, written: list[_Written]) -> list[_Written]:
        """Returns every field's equation, with those that the file only implies."""
        file, scope = self._file, self._scope
        # A derived field with boundary conditions is an unknown like any other.
        bounded = [name for name in file.derived if name in file.boundary]
        written += [_Written(f"derived.{name}", name, name, file.derived[name]) for name in bounded]
        text = " ".join(f"{equation.left} {equation.right}" for equation in written)
        taken = {*file.parameters, *file.constants, *file.derived}
        for index, equation in enumerate(written.copy()):
            place, field, *_ = equation
            if re.search(rf"\b{re.escape(field)}_tt\b", text) and f"{field}_tt" not in taken:
                # The equation is of first order in the field's rate, which becomes a field.
                written[index] = _Written(place, field, "", "")
                written.append(equation._replace(field=f"{field}_t"))
        for place, field, *_ in written:
            scope.declare(place, field, is_field=True)
            scope.add_field(field)
        for name in file.derived.keys() - set(bounded):
            scope.declare(f"derived.{name}", name, is_field=True)
        scope.declare_constants()
        if file.domain.t is not None:
            for _, field, *_ in written:
                scope.add_rate(
                    f"{field}t" if field.endswith("_t") else f"{field}_t", rate_name(field)
                )
        return written

    def _rate_of_derived(
        self, name: str, derived: dict[str, Expression], fields: tuple[str, ...]
    ) -> Expression:
        """By the chain rule, as for an enthalpy or a water content."""
        plain = {*self._file.parameters, *self._domain.axes}

        def rate(other: str) -> Expression:
            if other in derived and is_local(derived[other]):
                formula = derived[other]
                if any(c.function == "sign" and not names(c) <= plain for c in calls(formula)):
                    raise SpecError(f"{name}_t is used, but {other} jumps; smooth it, as with tanh")
                return limited(differentiate(formula, rate))
            if other in fields:
                return rate_name(other)
            if other not in {*plain, "t"}:
                raise SpecError(f"{name}_t is used, so it cannot hold a derivative in space")
            return float(other == "t")

        return rate(name)

    def _balance(self, equation: _Written) -> Expression:
        place, field, left, right = equation
        if self._file.domain.t is None and re.search(rf"\b{field}_tt?\b", f"{left} {right}"):
            cause = "it has a time derivative, so [domain] needs t = [0, horizon]"
            raise spec_error_at(self._text, place, cause)
        if not (left or right):  # It says that another field is this one's rate.
            return call("-", f"{field}_t", rate_name(field))
        is_short = place == f"equation.{field}_t"
        sides = (
            self._scope.parse(place, right),
            rate_name(field) if is_short else self._scope.parse(place, left),
        )
        return Call("-", sides)

    def _check_tables(self, fields: tuple[str, ...], outputs: tuple[str, ...]) -> None:
        file = self._file
        for table in ("initial", "boundary"):
            for name in getattr(file, table):
                if name not in fields:
                    raise spec_error_at(
                        self._text, f"{table}.{name}", unknown("field", name, fields)
                    )
        known = ("t", *self._domain.axes, *outputs, *file.signals, *file.parameters, *file.outputs)
        for name in file.units:
            if name not in known:
                raise spec_error_at(self._text, f"units.{name}", unknown("name", name, known))
        with self._scope.at("network.modes"):
            fewest, most = self._domain.mode_limits
            if file.network.modes > most:
                raise SpecError(f"the limit on this domain is {most}")
            if 0 < file.network.modes < fewest:
                raise SpecError("that is too few to hold a field that varies")

    def _initial(self, field: str, is_needed: bool) -> Expression | Doubles:
        given, place = self._file.initial.get(field), f"initial.{field}"
        if isinstance(given, str):
            return self._scope.parse(place, given, [*self._file.parameters, *self._domain.axes])
        with self._scope.at(place):
            if given is None and is_needed:
                raise SpecError(f"the field {field} has no initial condition")
            if given is None:
                return self._first_guess(field)
            if self._read_data is None:
                return np.nan
            self._data[field] = self._read_data(field, given.file)
            return _samples(self._data[field], self._domain.axes)

    def _first_guess(self, field: str) -> Expression:
        """The mean of the field's boundary values, or else 1, where most formulas are finite."""
        values = [
            formula
            for kind, formula in self._conditions(field).values()
            if kind == "value" and names(formula).issubset(self._file.parameters)
        ]
        return over(total(values), float(len(values))) if values else 1.0

    def _conditions(self, field: str) -> dict[str, Condition]:
        found, sides = {}, self._domain.boundaries
        for side, table in self._file.boundary.get(field, {}).items():
            place = f"boundary.{field}.{side}"
            if side not in sides:
                raise spec_error_at(self._text, place, unknown("boundary", side, sides))
            (kind,) = table.model_fields_set
            found[side] = Condition(kind, self._scope.parse(place, getattr(table, kind)))
        return found


def read_output(
    text: str, name: str, table: OutputTable, fields: tuple[str, ...], domain: Domain
) -> NamedOutput:
    """One entry of `[outputs]`."""
    field, reduction = (
        table.field or fields[0],
        table.reduce and Reduction(table.reduce, table.over),
    )
    try:
        if not re.fullmatch(r"\w{1,64}", name, re.ASCII):
            raise ValueError("its name must be letters, digits and _")
        if field not in fields:
            raise ValueError(unknown("field", field, fields))
        if reduction:
            reduction.check(domain)
        elif (
            len(table.at or ()) != len(domain.axes)
            or not domain.contains(np.array([table.at])).all()
        ):
            raise ValueError(f"`at` must be one point within {domain}")
    except ValueError as error:
        raise spec_error_at(text, f"outputs.{name}", error) from None
    return NamedOutput(field, table.at, reduction)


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
