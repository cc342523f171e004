"""Formulas for the outputs at t = 0, by symbolic differentiation of the start and the equations."""

import numpy as np

from ._calculus import along_axis, by_name, differentiate
from ._equation import Order
from ._expression import Call, Expression, is_local, names, substitute
from ._output import Output
from ._spec import Spec

_LONGEST_FORMULA = 20_000


class StartFormulas:
    """A field that starts from a file stays in the formulas under its own name."""

    def __init__(self, spec: Spec) -> None:
        self._spec, starts = spec, zip(spec.fields, spec.initial, strict=True)
        self._samples = {field for field, start in starts if isinstance(start, np.ndarray)}

    def formula(self, output: Output) -> Expression | None:
        """The output at t = 0, in the parameters and the axes. None if it has no such formula."""
        spec, along = self._spec, output.along
        of_files = {name for name, (field, _) in spec.derivatives.items() if field in self._samples}

        def at_start(formula: Expression) -> Expression:
            if not is_local(formula):
                raise LookupError
            held = names(formula) & spec.derivatives.keys() - of_files
            return _short(substitute(formula, {"t": 0.0, **{name: of(name) for name in held}}))

        def of(name: str) -> Expression:
            field, order = spec.derivatives[name]
            if field in spec.derived:
                found = at_start(spec.derived[field])
            else:
                start = spec.initial[spec.fields.index(field)]
                found = field if isinstance(start, np.ndarray) else start
            return self._along_axes(found, order)

        def in_time(name: str) -> Expression:
            if name not in spec.derivatives:
                return float(name == "t")
            field, order = spec.derivatives[name]
            if field in spec.fields:
                return self._along_axes(spec.rates[spec.fields.index(field)], order)
            return self._along_axes(differentiate(spec.derived[field], in_time), order)

        field = spec.outputs[output.field]
        try:
            if along == "t":
                return at_start(in_time(field))
            start = of(field)
            if along is None:
                return start
            return differentiate(
                start, along_axis(spec, along) if along in spec.axes else by_name(along)
            )
        except (LookupError, ValueError):  # Not local, too long, past fourth order, or not finite.
            return None

    def _along_axes(self, formula: Expression, order: Order) -> Expression:
        for axis, count in zip(self._spec.axes, order, strict=True):
            for _ in range(count):
                if not names(formula).isdisjoint(self._fourth_derivatives()):
                    raise LookupError
                formula = _short(differentiate(formula, along_axis(self._spec, axis)))
        return formula

    def _fourth_derivatives(self) -> list[str]:
        return [name for name, (_, order) in self._spec.derivatives.items() if sum(order) == 4]


def _short(formula: Expression) -> Expression:
    """Each derivative copies parts of a formula, so a few could otherwise make a vast one."""
    pending, count = [formula], 0
    while pending:
        if (count := count + 1) > _LONGEST_FORMULA:
            raise LookupError
        if isinstance(part := pending.pop(), Call):
            pending += part.arguments
    return formula
