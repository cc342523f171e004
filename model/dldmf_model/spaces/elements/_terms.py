"""A weak form as lists of terms and tapes, which hold for any mesh and any μ."""

from typing import NamedTuple

import numpy as np

from ...problem import (
    PIECEWISE,
    Call,
    Expression,
    Order,
    Spec,
    Tape,
    by_name,
    calls,
    differentiate,
    names,
    plus,
    rate_name,
    times,
    weak_form,
)


class Slot(NamedTuple):
    """An unknown or a test function at the quadrature points of the volume or of a boundary."""

    side: str | None
    unknown: int
    order: Order = ()


class Term(NamedTuple):
    """∫ test · formula. One that `is_constraint` replaces the equation on its boundary."""

    test: Slot
    formula: Expression
    is_constraint: bool = False


class JacobianEntry(NamedTuple):
    """A term's derivative by one unknown, or by its rate."""

    term: int
    trial: Slot
    is_rate: bool
    formula: Expression
    name: str
    """Of what it is the derivative by, as the term spells it."""


def name_on(name: str, side: str | None) -> str:
    """One tape serves the volume and every boundary, so their names must differ."""
    return name if side is None else f"{name}|{side}"


class WeakTerms:
    """The tapes' arguments are t, and then the values of `inputs` and of `rate_inputs`."""

    def __init__(self, spec: Spec) -> None:
        self.spec, self.weak = spec, (weak := weak_form(spec))
        slopes = [tuple(row) for row in np.eye(len(spec.axes), dtype=int).tolist()]
        terms: list[Term] = []
        for index, (source, *flux) in enumerate(weak.volume):
            if spec.is_steady:  # A mass lets Newton's method fall back on steps in a false time.
                source = plus(source, times(weak.signs[index], rate_name(weak.unknowns[index])))
            tests = (Slot(None, index, order) for order in [(), *slopes])
            terms += map(Term, tests, (source, *flux))
            for side in spec.domain.boundaries:
                if (constraint := weak.constraints(side).get(index)) is not None:
                    terms.append(Term(Slot(side, index), constraint, is_constraint=True))
                elif spec.domain.measure(side):
                    terms.append(Term(Slot(side, index), times(-1.0, weak.inflow(index, side))))
        self.terms = [term for term in terms if term.formula != 0.0]

        spellings: dict[str, tuple[int, Order, bool]] = {
            rate_name(name): (index, (), True) for index, name in enumerate(weak.unknowns)
        }
        for name, (owner, order) in weak.derivatives.items():
            spellings[name] = (weak.unknowns.index(owner), order if any(order) else (), False)
        entries, inputs = [], (dict[str, Slot](), dict[str, Slot]())
        for place, (test, formula, _) in enumerate(self.terms):
            for name in sorted(names(formula) & spellings.keys()):
                index, order, is_rate = spellings[name]
                inputs[is_rate][name_on(name, test.side)] = trial = Slot(test.side, index, order)
                if (slope := differentiate(formula, by_name(name))) != 0.0:
                    entries.append(JacobianEntry(place, trial, is_rate, slope, name))
        self.inputs, self.rate_inputs = (list(own.values()) for own in inputs)
        varying = {*spellings, "t"}
        self.fixed_entries = [e for e in entries if names(e.formula).isdisjoint(varying)]
        self.varying_entries = [e for e in entries if not names(e.formula).isdisjoint(varying)]
        self.is_linear = all(names(e.formula).isdisjoint(spellings) for e in entries) and not any(
            part.function == "sign" and not names(part).isdisjoint(spellings)
            for term in self.terms
            for part in calls(term.formula)
        )

        self.arguments = arguments = ["t", *inputs[0], *inputs[1]]
        self.residual = Tape(
            [self.on_side(term.formula, term.test.side) for term in self.terms], arguments
        )
        self.fixed_slopes, self.varying_slopes = (
            Tape([self.on_side(entry.formula, entry.trial.side) for entry in own], arguments)
            for own in (self.fixed_entries, self.varying_entries)
        )

    def on_side(self, formula: Expression, side: str | None) -> Expression:
        """With the names that it has in a tape. See `name_on`."""
        if isinstance(formula, Call):
            function = formula.function
            function = name_on(function, side) if function.startswith(PIECEWISE) else function
            return Call(function, tuple(self.on_side(part, side) for part in formula.arguments))
        is_shared = (
            not isinstance(formula, str) or formula == "t" or formula in self.spec.parameters
        )
        return formula if is_shared else name_on(str(formula), side)
