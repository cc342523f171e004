"""Stepping a finite-element system through time, with a step size for each μ."""

import math
from collections.abc import Sequence
from itertools import compress

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from ...spaces import ElementSystem
from ...support import Array
from .._budget import Budget, OutOfWorkError
from ._failures import describe_place
from ._levels import step_overreach
from ._radau import RadauRule, RadauStepper, radau_rule
from ._solution import Accuracy, ElementRun
from ._step_control import Schedule, StepController
from ._step_record import StepRecord

_NEWTON_SHARE = 0.05  # Of the error that a step may make.
# At its end a step is of twice the order, and where no output lies within it, only the end is
# handed on. That error is about the square of this times the estimate.
_END_GAIN = 10.0


def march(
    system: ElementSystem,
    start: Float64[ndarray, "mu unknown"],
    stages: int,
    schedule: Schedule,
    accuracy: Accuracy,
    budget: Budget,
) -> ElementRun:
    """Run from t = 0 to the last output. A μ that cannot be continued disturbs no other.

    A step's error is taken to be the last term of its polynomial's Chebyshev series. Outputs never
    shorten a step: they are read from that polynomial.
    """
    marcher = _Marcher(system, start, radau_rule(stages), schedule, accuracy)
    try:
        while marcher.step(budget):
            pass
    except OutOfWorkError as error:
        error.place = marcher.hardest_place()
        raise
    return marcher.record.finish(marcher.controllers, marcher.spans)


class _Marcher:
    """Its arrays have a row for each copy of each μ that is still being stepped."""

    def __init__(
        self,
        system: ElementSystem,
        start: Array,
        rule: RadauRule,
        schedule: Schedule,
        accuracy: Accuracy,
    ) -> None:
        self._rule, self._schedule, self._accuracy = rule, schedule, accuracy
        self._stepper = RadauStepper(system, rule)
        self._assembly = assembly = system.assembly
        self._is_linear, self._fields = assembly.terms.is_linear, len(assembly.spaces)
        # A value that is imposed on another field's equation takes two steps to settle.
        settling = 1 + any(carrier != i for i, carrier in enumerate(assembly.terms.weak.carriers))
        self.controllers = StepController.for_each(
            schedule, system.spec.horizon, settling, rule.stages
        )
        self._active, self._rows = self.controllers, np.arange(len(start))
        self.record = StepRecord(system, rule, schedule.outputs, start)
        self._u, self._last_change = (
            start[:, None],
            np.zeros((len(start), rule.stages, start.shape[1])),
        )
        values = self._sampled(self._u)[:, 0]
        self._low, self._high = values.min(axis=2), values.max(axis=2)
        self._sizes = np.maximum(self._high, -self._low)
        self._tried_spans, self.spans = np.zeros_like(self._low), np.zeros_like(self._low)
        self._newton_weights: Array = None
        self._tried_change = self._last_change
        self._unwatched = np.where(accuracy.is_watched, 1.0, np.inf)
        self._end_gain = (
            min(_END_GAIN * math.sqrt(accuracy.rms.min()), 1.0) if schedule.is_damped else 1.0
        )

    def _sampled(self, unknowns: Array) -> Array:
        """[row, any, field, point], with each copy as its difference from the original."""
        values = self._assembly.at_quadrature.gather(self._accuracy.apart(unknowns))
        return values.reshape(*unknowns.shape[:2], self._fields, -1)

    def _for_rows(self, values: Sequence[object]) -> Array:
        return np.array(values).repeat(self._accuracy.copies, axis=0)

    def step(self, budget: Budget) -> bool:
        """Try one step for each μ. Returns whether any has further to go."""
        rule, active = self._rule, self._active
        times = self._for_rows([(c.now, c.propose(), c.last_size) for c in active])
        now, size, guess = times[:, :1], times[:, 1:2], self._last_change
        if not self._is_linear:
            # The last step's polynomial, but no further than it can be trusted.
            reach = np.minimum(1 + size / times[:, 2:] * rule.nodes, 2.0)
            guess = rule.weights(reach) @ guess - guess[:, -1:]
        self._newton_weights = None
        change, contraction, work = self._stepper.step(self._u, now, size, guess, self._newton_size)
        if not self._is_linear and any(may_restart := [c.may_settle_again for c in active]):
            # A settling step that does not converge takes Newton's first iterate, and is repeated.
            is_repeated = self._for_rows(may_restart) & np.isinf(
                self._accuracy.worst_copy(contraction)
            )
            change[is_repeated] = self._stepper.first_iterate[is_repeated]
            contraction[is_repeated] = 0.0
            for controller in compress(active, is_repeated[:: self._accuracy.copies]):
                controller.settle_again()
        self._tried_change = change
        budget.spend(change.size * work // 2)

        end_and_error = rule.end_and_error @ change
        end_and_error[:, :1] += self._u
        values = self._sampled(end_and_error)
        low, high = values[:, 0].min(axis=2), values[:, 0].max(axis=2)
        sizes, low, high = (
            np.maximum(high, -low),
            np.minimum(self._low, low),
            np.maximum(self._high, high),
        )
        by_rms, by_point = self._errors(abs(values[:, 1]), high - low, sizes, contraction)
        if levels := self._schedule.levels:
            before, after = (
                self._assembly.at_quadrature.gather(u).reshape(values[:, 0].shape)
                for u in (self._u, end_and_error[:, :1])
            )
            # The controller then shortens the step in proportion.
            too_far = self._worst(step_overreach(levels, before, after) ** rule.stages)
        else:
            too_far = [0.0] * len(active)
        steps = [(c.written, c.settling > 0) for c in active]
        accepted = [
            c.judge(max(self._error(c, *own), reach), rate)
            for c, rate, reach, *own in zip(
                active, self._worst(contraction), too_far, by_rms, by_point, strict=True
            )
        ]
        if any(accepted):
            state: tuple[Array, ...] = (end_and_error[:, :1], low, high, sizes)
            if not all(accepted):
                rows, last = self._for_rows(accepted), (self._u, self._low, self._high, self._sizes)
                state = tuple(
                    np.where(rows, new.T, old.T).T for new, old in zip(state, last, strict=True)
                )
            counts = [
                (c.written - written, was_settling)
                for c, (written, was_settling) in zip(active, steps, strict=True)
            ]
            if any(count for count, _ in counts):
                self.record.add_outputs(self._rows, self._for_rows(counts), times, self._u, change)
            self._u, self._low, self._high, self._sizes = state
            self.record.add_ends(self._rows, self._for_rows([c.now for c in active]), self._u)
        if not self._is_linear:
            uses = self._for_rows(
                [
                    (ok and not s, not (ok or s or c.rejections > 1))
                    for c, ok, (_, s) in zip(active, accepted, steps, strict=True)
                ]
            )
            self._last_change = np.where(
                uses[:, :1, None], change, self._last_change * uses[:, 1:, None]
            )
        return self._drop_finished()

    def hardest_place(self) -> str:
        """Where the last step of the μ that lags most has its largest error."""
        row = int(np.argmin([c.now if c.is_going else np.inf for c in self._active]))
        errors = self._sampled(self._rule.end_and_error[1:] @ self._tried_change)[:, 0]
        shares = abs(errors) / (self._high - self._low + 1e-300)[..., None]
        x = self._assembly.points[None].x[shares[row * self._accuracy.copies].max(axis=0).argmax()]
        return describe_place(self._assembly.terms.spec, x, self._active[row].now)

    def _worst(self, values: Array) -> list[float]:
        """For each μ, over its copies."""
        copies = self._accuracy.copies
        return (values if copies == 1 else values.reshape(-1, copies).max(axis=1)).tolist()

    def _errors(
        self, errors: Array, spans: Array, sizes: Array, contraction: Array
    ) -> tuple[list[float], list[float]]:
        """Each μ's RMS and pointwise errors, over what is allowed."""
        if any(is_first := [c.is_first_try for c in self._active]):
            # A step that is too long still tells the scale, where a field starts from nothing.
            counts = self._for_rows(is_first) & (contraction < 1)
            self._tried_spans = np.fmax(self._tried_spans, spans * counts[:, None])
        rms, pointwise = self._accuracy.allowed(*self._scales(spans, sizes))
        by_rms = (np.sqrt(errors**2 @ self._assembly.shares) / (rms * self._unwatched)).max(axis=1)
        by_point = (errors.max(axis=2) / (pointwise * self._unwatched)).max(axis=1)
        return self._worst(by_rms), self._worst(by_point)

    def _scales(self, spans: Array, sizes: Array) -> tuple[Array, Array]:
        """While a field has yet to cover the span that was foreseen, it counts as that large."""
        return np.maximum(spans, self._tried_spans), np.maximum(sizes, self._tried_spans - spans)

    def _error(self, controller: StepController, by_rms: float, by_point: float) -> float:
        if not controller.is_going or math.isnan(by_rms + by_point):
            return math.nan
        nearness = controller.size / (controller.next_output - controller.now)
        if nearness >= 1 or self._schedule.may_hide_growth:
            return max(by_rms, by_point)
        return max(by_rms * self._end_gain, by_point * nearness * self._end_gain)

    def _newton_size(self, correction: Array, change: Array) -> Array:
        accuracy = self._accuracy
        if self._newton_weights is None:
            # A field that starts from nothing has no span but that of this very step.
            reached = abs(self._sampled(change[:, -1:])[:, 0]).max(axis=2)
            spans, sizes = (
                np.maximum(self._high - self._low, reached),
                np.maximum(self._sizes, reached),
            )
            allowed = accuracy.allowed(*self._scales(spans, sizes))[0]
            self._newton_weights = (1 / _NEWTON_SHARE / allowed)[:, None, self._assembly.field_of]
        return accuracy.worst_copy(
            (abs(accuracy.apart(correction)) * self._newton_weights).max(axis=(1, 2))
        )

    def _drop_finished(self) -> bool:
        """Binding a system to fewer rows takes time, so it waits until a third have finished."""
        is_going = [c.is_going for c in self._active]
        if 3 * sum(is_going) > 2 * len(is_going):
            return True
        self.spans[self._rows] = self._high - self._low
        if not any(is_going):
            return False
        self._active, rows = [c for c in self._active if c.is_going], self._for_rows(is_going)
        self._stepper = RadauStepper(self._stepper.system.take(rows), self._rule)
        self._accuracy = self._accuracy.take(rows)
        for name in ("_rows", "_u", "_last_change", "_low", "_high", "_sizes", "_tried_spans"):
            setattr(self, name, getattr(self, name)[rows])
        return True
