"""What a run keeps of its steps: their ends, and the polynomials of those that hold an output."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float64, Int
from numpy import ndarray

from ...spaces import ElementSystem
from ...support import Array, Coordinates, Rows
from ._radau import RadauRule
from ._solution import ElementRun, State
from ._step_control import StepController


class StepRecord:
    def __init__(
        self,
        system: ElementSystem,
        rule: RadauRule,
        outputs: Coordinates,
        start: Float64[ndarray, "mu unknown"],
    ) -> None:
        self._system, self._rule, self._outputs = system, rule, outputs
        self._ends, self._times = [start], [np.zeros(len(start))]
        self._steps: list[tuple[Array, ...]] = []

    def add_ends(
        self, rows: Rows, t: Float64[ndarray, " row"], u: Float64[ndarray, "row 1 unknown"]
    ) -> None:
        for history, values in ((self._ends, u[:, 0]), (self._times, t)):
            if len(rows) < len(history[-1]):
                history.append(history[-1].copy())
                history[-1][rows] = values
            else:
                history.append(values)

    def add_outputs(
        self,
        rows: Rows,
        counts: Int[ndarray, "row 2"],
        times: Float64[ndarray, "row _"],
        u: Float64[ndarray, "row 1 unknown"],
        change: Float64[ndarray, "row stage unknown"],
    ) -> None:
        """`counts` has the number of outputs in each row's step, and whether it was a settling one.

        `times` starts with the step's beginning and its length.
        """
        holds = counts[:, 0] > 0
        parts = (rows, counts, times[:, :2], u[:, 0], change)
        self._steps.append(parts if holds.all() else tuple(part[holds] for part in parts))

    def finish(
        self, controllers: Sequence[StepController], spans: Float64[ndarray, "mu field"]
    ) -> ElementRun:
        system, rule, outputs, ends = (
            self._system,
            self._rule,
            self._outputs,
            np.stack(self._ends, axis=1),
        )
        count, copies = len(ends), len(ends) // len(controllers)
        missing = np.repeat([len(outputs) - c.written for c in controllers], copies)
        if missing.any():  # A void step stands for the outputs that a row did not reach.
            void = np.full((count, rule.stages, ends.shape[2]), np.nan)
            self._steps.append(
                (np.arange(count), np.c_[missing, missing], np.ones((count, 2)), void[:, 0], void)
            )
        row, counts, times, u, change = map(np.concatenate, zip(*self._steps, strict=True))
        order = row.argsort(kind="stable")
        step_of, (begin, size) = order.repeat(counts[order, 0]).reshape(count, -1), times.T

        def at(t: Coordinates, moved: float) -> State:
            step = step_of[:, outputs.searchsorted(t)]
            share = np.where(counts[step, 1], 1.0, (t - begin[step]) / size[step]) + moved
            both = rule.weights_and_slopes(share) @ change[step]
            return State(
                system,
                u[step] + both[:, :, 0],
                both[:, :, 1] / size[step, None],
                t + moved * size[step],
            )

        history = State(
            system, ends, np.broadcast_to(0.0, ends.shape), np.stack(self._times, axis=1)
        )
        failed_at = np.where(missing, history.t[:, -1], np.inf)
        return ElementRun(
            history, at, lambda t: size[step_of[:, outputs.searchsorted(t)]], failed_at, spans
        )
