"""Putting an equation into conservation form: source = div(flux), with only first derivatives."""

import operator
from collections import Counter
from functools import reduce
from typing import NamedTuple

from ..support import SpecError
from ._calculus import (
    along_axis,
    as_divergence,
    differentiate,
    expand_derivatives,
    has_jumps,
    is_derivative,
)
from ._equation import derivatives_of, rate_name
from ._expression import (
    DIVERGENCE,
    Call,
    Expression,
    call,
    calls,
    limited,
    minus,
    names,
    over,
    plus,
    show,
    substitute,
    times,
    total,
)
from ._spec import Spec


class Conserved(NamedTuple):
    """An equation as source − div(flux) = 0. The source holds the time derivatives too."""

    source: Expression
    flux: tuple[Expression, ...]
    flux_factor: Expression = 1.0
    """What `flux` is, over the content of the `div` term as it was written."""
    flux_obstacle: str | None = "has no div term"
    """Why the equation defines no flux that a condition or a request could mean."""
    has_jumping_factor: bool = False
    """Whether a `u_xx` has a coefficient with a jump, which is rarely what was meant."""


class _Term(NamedTuple):
    """Π above / Π below × div(vector)."""

    above: tuple[Expression, ...]
    below: tuple[Expression, ...]
    vector: tuple[Expression, ...]
    is_written: bool
    """False for one that stands for a `u_xx`."""

    @property
    def factor(self) -> Expression:
        return over(reduce(times, [1.0, *self.above]), reduce(times, [1.0, *self.below]))


class ConservationForm:
    """Rewrites a spec's equations.

    A second derivative that cannot be moved into a flux, such as that in abs(u_xx), becomes an
    unknown of its own. `auxiliary` has each of those, with the equation that defines it.
    """

    def __init__(self, spec: Spec) -> None:
        self._spec, self._domain = spec, spec.domain
        self.auxiliary: dict[str, Conserved] = {}
        self.derivatives = derivatives_of(spec.fields, spec.axes)
        self._lifted: dict[Expression, str] = {}

    def inlined(self, formula: Expression) -> Expression:
        """With derived fields written out, and each `u_xx` as a call of `dx` on `u_x`."""
        spec = self._spec
        whole = {}
        for name in names(formula) & spec.derivatives.keys():
            field, order = spec.derivatives[name]
            found = self.inlined(spec.derived[field]) if field in spec.derived else field
            for axis, count in zip(spec.axes, order, strict=True):
                for _ in range(count):
                    is_field = isinstance(found, str) and found in spec.fields
                    # The second argument marks a derivative that was not written as a call.
                    mark = () if field in spec.derived else (0.0,)
                    found = f"{found}_{axis}" if is_field else Call(f"d{axis}", (found, *mark))
            whole[name] = found
        return limited(substitute(formula, whole))

    def local(self, formula: Expression) -> Expression:
        """An `inlined` formula in the unknowns and their first derivatives alone."""
        if not isinstance(formula, Call):
            return formula
        if not is_derivative(formula):
            return call(formula.function, *map(self.local, formula.arguments))
        formula = Call(formula.function, tuple(map(self.local, _operands(formula))))
        if any(name.endswith(rate_name("")) for name in names(formula)):
            raise SpecError("a time derivative cannot stand inside a derivative in space")
        if self._has_gradient(formula):
            return self._lift(formula)
        if self._has_jumps(formula):
            raise SpecError(
                f"{show(formula)} differentiates a formula with a jump. That is possible only as a "
                "term of its own, as in div(k * grad(u)); make what is inside grad the field"
            )
        return expand_derivatives(formula, self.derivatives, self._domain)

    def of(self, balance: Expression) -> Conserved:
        terms, rest = self._split(self.inlined(balance))
        leading = [term for term in terms if any(map(self._has_gradient, term.vector))] or terms
        # Dividing the equation by what its leading terms share leaves those as pure divergences.
        below = _shared([[f for f in term.below if self._varies(f)] for term in leading])
        above = _shared([[f for f in term.above if self._has_jumps(f)] for term in leading])
        jumps = [f for term in terms if not term.is_written for f in term.above + term.below]
        terms = [_divided(term, above, below) for term in terms]
        source = times(-1.0, times(_Term(below, above, (), False).factor, self.local(rest)))
        flux: tuple[Expression, ...] = (0.0,) * len(self._spec.axes)
        for term in terms:
            factor = self.local(term.factor)
            if self._has_jumps(factor) or self._has_gradient(factor):
                source = minus(source, times(factor, self.local(Call(DIVERGENCE, term.vector))))
                continue
            flux = tuple(map(plus, flux, (times(factor, part) for part in term.vector)))
            # The product rule: c div F = div(c F) − grad c · F.
            rules = (along_axis(self.derivatives, axis) for axis in self._spec.axes)
            slopes = (differentiate(factor, rule) for rule in rules)
            source = plus(source, total(map(times, slopes, term.vector)))
        has_jumping_factor = any(has_jumps(factor, self._spec.axes) for factor in jumps)
        return Conserved(source, flux, *self._written_flux(terms), has_jumping_factor)

    def _split(self, formula: Expression) -> tuple[list[_Term], Expression]:
        """The terms that are a factor times a divergence, and the rest."""
        if not any(map(is_derivative, calls(formula))) or not isinstance(formula, Call):
            return [], formula
        if is_derivative(formula):
            operands = tuple(map(self.local, _operands(formula)))
            is_gradient = formula.function != DIVERGENCE and operands[0] in self._spec.fields
            if is_gradient or not (self._varies(Call("", operands))):
                return [], formula
            vector, remainder = as_divergence(Call(formula.function, operands), self._domain)
            return [_Term((), (), vector, len(operands) == len(formula.arguments))], remainder
        if formula.function not in ("+", "-", "*", "/"):
            return [], formula
        left, right = formula.arguments
        (first, first_rest), (second, second_rest) = self._split(left), self._split(right)
        match formula.function:
            case "+":
                return first + second, plus(first_rest, second_rest)
            case "-":
                return first + _scaled(second, -1.0), minus(first_rest, second_rest)
            case "*" if not second:
                return _scaled(first, self.local(right)), times(first_rest, right)
            case "*" if not first:
                return _scaled(second, self.local(left)), times(left, second_rest)
            case "/" if not second:
                return _scaled(first, call("/", 1.0, self.local(right))), over(first_rest, right)
        return [], formula

    def _written_flux(self, terms: list[_Term]) -> tuple[Expression, str | None]:
        """`Conserved.flux_factor` and `flux_obstacle`."""
        if not terms or not all(term.is_written for term in terms):
            return 1.0, "has no div term"
        factors = {
            term._replace(above=tuple(f for f in term.above if f != -1.0)).factor for term in terms
        }
        if len(factors) > 1:
            return 1.0, "has div terms with different factors outside them"
        (factor,), gradients = factors, self.derivatives.keys() - self._spec.fields
        if factor != 1.0 and any(set(term.vector) <= gradients for term in terms):
            return 1.0, "has its coefficient outside the div"
        return call("abs", self.local(factor)), None

    def _lift(self, operator: Call) -> str:
        if operator not in self._lifted:
            self._lifted[operator] = name = f"#{len(self._lifted)}"
            vector, remainder = as_divergence(operator, self._domain)
            self.auxiliary[name] = Conserved(minus(name, remainder), vector)
            self.derivatives |= derivatives_of([name], self._spec.axes)
        return self._lifted[operator]

    def _has_gradient(self, formula: Expression) -> bool:
        return any(
            any(self.derivatives[name][1]) for name in names(formula) & self.derivatives.keys()
        )

    def _has_jumps(self, formula: Expression) -> bool:
        return has_jumps(formula, [*self._spec.axes, *self.derivatives])

    def _varies(self, formula: Expression) -> bool:
        """Whether it differs from point to point."""
        is_uniform = names(formula) <= {*self._spec.parameters, "t"}
        return not is_uniform or self._has_jumps(formula)


def _operands(operator: Call) -> tuple[Expression, ...]:
    return operator.arguments if operator.function == DIVERGENCE else operator.arguments[:1]


def _factors(formula: Expression) -> tuple[tuple[Expression, ...], tuple[Expression, ...]]:
    """Those above the fraction bar, and those below."""
    match formula:
        case Call("*" | "/" as symbol, (left, right)):
            first, second = _factors(left), _factors(right)[:: 1 if symbol == "*" else -1]
            return first[0] + second[0], first[1] + second[1]
        case float() if formula < 0 and formula != -1.0:
            return (-1.0, -formula), ()
    return () if formula == 1.0 else (formula,), ()


def _scaled(terms: list[_Term], factor: Expression) -> list[_Term]:
    above, below = _factors(factor)
    return [term._replace(above=term.above + above, below=term.below + below) for term in terms]


def _shared(groups: list[list[Expression]]) -> tuple[Expression, ...]:
    return tuple(reduce(operator.and_, map(Counter, groups)).elements()) if groups else ()


def _divided(term: _Term, above: tuple[Expression, ...], below: tuple[Expression, ...]) -> _Term:
    top, bottom = Counter(term.above + below), Counter(term.below + above)
    return term._replace(
        above=tuple((top - bottom).elements()), below=tuple((bottom - top).elements())
    )
