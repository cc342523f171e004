"""Formulas for the outputs at t = 0, by symbolic differentiation of the start and the equations."""

from ._calculus import along_axis, by_name, differentiate, expand_derivatives
from ._equation import Order, rate_name
from ._expression import Expression, is_local, limited, names, substitute
from ._output import Output
from ._profile import Sampled
from ._spec import Spec


class StartFormulas:
    """A field that starts from a file stays in the formulas under its own name."""

    def __init__(self, spec: Spec) -> None:
        self._spec, starts = spec, zip(spec.fields, spec.initial, strict=True)
        self._rates = set().union(*map(names, spec.balances))
        self._samples = {field for field, start in starts if isinstance(start, Sampled)}

    def formula(self, output: Output) -> Expression | None:
        """The output at t = 0, in the parameters and the axes. None if it has no such formula."""
        spec, along = self._spec, output.along
        of_files = {name for name, (field, _) in spec.derivatives.items() if field in self._samples}

        def at_start(formula: Expression) -> Expression:
            formula = expand_derivatives(formula, spec.derivatives, spec.domain)
            if not is_local(formula):
                raise LookupError
            held = names(formula) & spec.derivatives.keys() - of_files
            return limited(substitute(formula, {"t": 0.0, **{name: of(name) for name in held}}))

        def of(name: str) -> Expression:
            field, order = spec.derivatives[name]
            if field in spec.derived:
                found = at_start(spec.derived[field])
            else:
                if rate_name(field) not in self._rates:  # Its start is only a first guess.
                    raise LookupError
                start = spec.initial[spec.fields.index(field)]
                found = field if isinstance(start, Sampled) else start
            return self._along_axes(found, order)

        def in_time(name: str) -> Expression:
            if name not in spec.derivatives:
                return float(name == "t")
            field, order = spec.derivatives[name]
            if field in spec.fields:
                return self._along_axes(spec.rates[spec.fields.index(field)], order)
            return self._along_axes(differentiate(spec.expanded[field], in_time), order)

        field = spec.outputs[output.field]
        try:
            if output.reduction and output.reduction.kind == "flux":
                return None
            if along == "t":
                return at_start(in_time(field))
            start = of(field)
            if along is None:
                return start
            return differentiate(
                start, along_axis(spec.derivatives, along) if along in spec.axes else by_name(along)
            )
        except (LookupError, ValueError):  # Not local, too long, past fourth order, or not finite.
            return None

    def _along_axes(self, formula: Expression, order: Order) -> Expression:
        for axis, count in zip(self._spec.axes, order, strict=True):
            for _ in range(count):
                formula = limited(differentiate(formula, along_axis(self._spec.derivatives, axis)))
        return formula
