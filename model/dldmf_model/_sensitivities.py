"""The solver's derivatives, as differences between copies of a problem that are solved as one.

Separate solves would choose their own steps and modes, and a difference would magnify that.
"""

from collections.abc import Mapping
from dataclasses import replace

from ._boundary import Condition
from ._equation import derivative_names
from ._expression import Expression, call, substitute
from ._spec import Spec

_SECOND_ORDER = (-1.5, 2.0, -0.5)  # One-sided, so that a parameter on a face stays valid.
_LONGER = 100  # Than a first-order nudge.


def with_derivative(spec: Spec, output: int, along: str) -> Spec:
    """A spec whose last output is the derivative of `output` along a parameter, t or an axis.

    The fields that have equations keep their places; everything that is added follows them.
    """
    field, nudge = spec.outputs[output], spec.nudge(along) * _LONGER
    if along in spec.axes:
        return replace(spec, derived={**spec.derived, "derivative'": f"{field}_{along}"})
    extended, total = spec, call("*", _SECOND_ORDER[0] / nudge, field)
    for copy, weight in enumerate(_SECOND_ORDER[1:], 1):
        names: dict[str, Expression] = {along: call("+", along, copy * nudge)}
        for name in spec.outputs:
            twins = derivative_names(f"{name}'{copy}", spec.axes)
            names |= dict(zip(derivative_names(name, spec.axes), twins, strict=True))
        derived = {
            str(names[name]): substitute(value, names) for name, value in spec.derived.items()
        }
        if along == "t":  # The fields a moment later need no solving.
            pairs = zip(spec.fields, spec.rates, strict=True)
            derived |= {
                str(names[f]): call("+", f, call("*", copy * nudge, rate)) for f, rate in pairs
            }
        else:
            extended = _with_copy(extended, spec, names)
        extended = replace(extended, derived={**extended.derived, **derived})
        total = call("+", total, call("*", weight / nudge, names[field]))
    return replace(extended, derived={**extended.derived, "derivative'": total})


def _with_copy(extended: Spec, spec: Spec, names: Mapping[str, Expression]) -> Spec:
    def moved(end: Condition) -> Condition:
        return Condition(*(substitute(part, names) for part in vars(end).values()))

    starts = (s if hasattr(s, "shape") else substitute(s, names) for s in spec.initial)
    return replace(
        extended,
        fields=(*extended.fields, *(str(names[field]) for field in spec.fields)),
        rates=(*extended.rates, *(substitute(rate, names) for rate in spec.rates)),
        initial=(*extended.initial, *starts),
        boundary=(*extended.boundary, *(e and (moved(e[0]), moved(e[1])) for e in spec.boundary)),
    )
