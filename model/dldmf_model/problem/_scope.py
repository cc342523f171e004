"""The names that a spec declares, and what each of its formulas may use."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

from ..support import SpecError, listing, quote
from ._domain import Domain
from ._equation import derivative_names, rate_name
from ._expression import INVERSE_LAPLACIAN, Call, Expression, names
from ._parser import FUNCTIONS, parse
from ._regions import Pieces
from ._series import Series, SignalFunction
from ._spec_file import SpecFile, spec_error_at

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")
_RESERVED = {"x", "y", "t", "pi", INVERSE_LAPLACIAN, *FUNCTIONS}


class Scope(Mapping[str, Expression]):
    """As a mapping, it gives the formula of each constant, signal and time derivative.

    A constant is read when it is first needed, so it may use any other but itself. A signal is
    its default, or if it `is_open` a call that `driven` fills in.
    """

    def __init__(self, text: str, file: SpecFile, domain: Domain, *, is_open: bool) -> None:
        self._text, self._file, self._domain, self._is_open = text, file, domain, is_open
        self.pieces, self._taken = Pieces(domain), set(_RESERVED)
        self.variables = [*file.parameters, *domain.axes, *(["t"] if file.domain.t else [])]
        """The names that stay in a formula as they are."""
        self._by_region: dict[str, dict[str, str]] = {}
        for region, table in file.regions.items():
            for name, formula in (table.model_extra or {}).items():
                self._by_region.setdefault(name, {})[region] = formula
        self._formulas: dict[str, Expression | None] = dict.fromkeys(
            [*file.constants, *self._by_region, *file.signals]
        )
        self._reading: list[str] = []

    @contextmanager
    def at(self, place: str) -> Iterator[None]:
        """Errors within it get the line of the entry at `place`, unless they have a line."""
        try:
            yield
        except SpecError as error:
            if str(error).startswith("line "):
                raise
            raise spec_error_at(self._text, place, error) from None

    def declare(self, place: str, name: str, *, is_field: bool = False) -> None:
        with self.at(place):
            if not _NAME.fullmatch(name):
                raise SpecError(
                    f"the name {quote(name)} must be a letter, then letters, digits or _"
                )
            spellings = derivative_names(name, self._domain.axes) if is_field else [name]
            for spelling in spellings:
                if spelling in self._taken:
                    raise SpecError(f"the name {spelling!r} already has a meaning; choose another")
                self._taken.add(spelling)

    def declare_constants(self) -> None:
        """Declare the parameters, the signals and the constants, once the fields are."""
        for table in ("parameters", "signals", "constants"):
            for name in getattr(self._file, table):
                self.declare(f"{table}.{name}", name)
        for name, by_region in self._by_region.items():
            if name not in self._file.constants:
                self.declare(f"regions.{next(iter(by_region))}.{name}", name)

    def add_field(self, name: str) -> None:
        """Let later formulas use a field and its derivatives in space."""
        self.variables += derivative_names(name, self._domain.axes)

    def add_rate(self, spelling: str, formula: Expression) -> None:
        """Let formulas spell a time derivative so, unless that means something else."""
        if spelling not in self._taken:
            self._formulas[spelling] = formula

    def parse(self, place: str, text: str, allowed: Collection[str] | None = None) -> Expression:
        """A formula that uses only the `allowed` variables, or by default any and their rates."""
        with self.at(place):
            known = [*self.variables, *self._domain.operators] if allowed is None else allowed
            formula = parse(text, known, self, self._domain.axes)
            if allowed is not None and (strays := names(formula).difference(allowed)):
                stray = min(strays).replace(rate_name(""), "_t")
                stray = "a signal" if self._is_open else stray  # All else has been read before.
                raise SpecError(f"it depends on {stray}, but may use only {listing(allowed)}")
            return formula

    def __getitem__(self, name: str) -> Expression:
        if (formula := self._formulas[name]) is None:
            if name in self._reading or len(self._reading) > 100:
                raise SpecError(f"{name} is defined through itself, or through too many others")
            self._reading.append(name)
            formula = self._formulas[name] = self._read(name)
            self._reading.pop()
        return formula

    def _read(self, name: str) -> Expression:
        file, default = self._file, None
        if name in file.signals:
            if self._is_open:
                stand_in = SignalFunction(name, Series.constant(sum(file.signals[name].range) / 2))
                return Call(stand_in, ("t" if file.domain.t else 0.0,))
            allowed = [*file.parameters, *({"t"} & set(self.variables))]
            return self.parse(f"signals.{name}", file.signals[name].default, allowed)
        if name in file.constants:
            default = self.parse(f"constants.{name}", file.constants[name], self.variables)
            if name not in self._by_region:
                return default
        by_region = {
            region: self.parse(f"regions.{region}.{name}", text, self.variables)
            for region, text in self._by_region[name].items()
        }
        with self.at(f"regions.{list(by_region)[-1]}.{name}"):
            return self.pieces.join(name, default, by_region)

    def __contains__(self, name: object) -> bool:
        return name in self._formulas

    def __iter__(self) -> Iterator[str]:
        return iter(self._formulas)

    def __len__(self) -> int:
        return len(self._formulas)
