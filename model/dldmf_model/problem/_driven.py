"""A spec as one request drives it: with its signals, from its time and from its start."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from jaxtyping import Float64
from numpy import ndarray

from ..support import Doubles
from ._boundary import Condition
from ._expression import Call, Expression, call, calls, plus
from ._profile import Sampled
from ._series import Series, SignalFunction, signal_key
from ._spec import Spec


class Snapshot(NamedTuple):
    """One μ's solution at one time. Beside it goes a cruder one, whose distance tells its error."""

    ranges: Float64[ndarray, "output 2"]
    """The least and the largest value that each of the `learned_outputs` is known to have had."""
    latent: Float64[ndarray, " _both"] | None = None
    """From projected dynamics: the coefficients of the one, and then those of the other."""
    fields: Sequence[tuple[Sampled, Sampled]] = ()
    """From a solver: each field, in the one and in the other."""


class Drive(NamedTuple):
    """What a request puts in place of a spec's signals and start."""

    signals: Mapping[str, Series] = {}
    start: float = 0.0
    snapshots: Sequence[Snapshot] = ()
    """At that time: one for all μ, or one for each. With none, it starts at t = 0."""
    initial: Mapping[str, Doubles] = {}

    def snapshot(self, row: int) -> Snapshot | None:
        return self.snapshots[row % len(self.snapshots)] if self.snapshots else None


def driven(
    spec: Spec,
    signals: Mapping[str, Series | float],
    start: float = 0.0,
    initial: Mapping[str, Sampled] | None = None,
) -> Spec:
    """The problem whose t = 0 is the time `start`. What is not given is as the spec has it.

    Raises:
        SpecError: A number makes a part of a formula infinite.
    """
    given: dict[str, Expression] = {
        name: own
        if isinstance(own, float)
        else Call(SignalFunction(name, own._replace(t=own.t - start)), ("t",))
        for name, own in signals.items()
    }

    def rewritten(formula: Expression) -> Expression:
        if not isinstance(formula, Call):
            return plus(formula, start) if formula == "t" else formula
        if not isinstance(formula.function, SignalFunction):
            return call(formula.function, *map(rewritten, formula.arguments))
        if (name := formula.function.name) in given:
            return given[name]
        return rewritten(spec.signals[name].default)

    whole = spec.with_open_signals
    starts = zip(spec.fields, whole.initial, strict=True)
    return replace(
        whole,
        balances=tuple(map(rewritten, whole.balances)),
        derived={name: rewritten(formula) for name, formula in whole.derived.items()},
        conditions=tuple(
            {side: Condition(kind, rewritten(formula)) for side, (kind, formula) in own.items()}
            for own in whole.conditions
        ),
        initial=tuple((initial or {}).get(field, own) for field, own in starts),
    )


def signals_in(*formulas: Expression) -> list[SignalFunction]:
    """Without repeats."""
    functions = (part.function for formula in formulas for part in calls(formula))
    return list(dict.fromkeys(own for own in functions if isinstance(own, SignalFunction)))


def with_signals_named(formula: Expression) -> Expression:
    """With each signal as a plain name, its `signal_key`."""
    if not isinstance(formula, Call):
        return formula
    if isinstance(formula.function, SignalFunction):
        return signal_key(formula.function.name)
    return Call(formula.function, tuple(map(with_signals_named, formula.arguments)))
