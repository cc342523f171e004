"""A model that follows one object through time, a step after another."""

import math
from collections.abc import Mapping
from copy import deepcopy
from typing import TYPE_CHECKING, Any

import numpy as np

from ..solvers import Task
from ..support import InvalidRequestError, is_number, quote
from ._axes import LARGEST
from ._options import Mu
from ._query import Query
from ._solution import Solution

if TYPE_CHECKING:
    from ..runtime.projected import ProjectedSurrogate
    from ._model import NumericalModel


class Twin:
    """It holds the time, the state and μ. A step that is refused changes none of them.

    Make one with `model.twin`. Only one thread may use it at once.
    """

    def __init__(self, model: "NumericalModel", mu: Mu, options: Mapping[str, Any]) -> None:
        self._model, self._mu, self._request = model, deepcopy(mu), dict(options)
        for key in ("t", "points", "signals"):
            if self._request.get(key) is not None:
                raise InvalidRequestError(
                    f"a twin takes no {key}; each step has its time and signals"
                )
        self.state: str | list[str] | None = self._request.pop("state", None)
        """That after the last step. `model.twin(mu, state=...)` carries on from it."""
        self._initial = self._request.pop("initial", None)
        places = (*model.spec.axes, "sensors", "outputs", "reduce")
        if model.spec.named_outputs and all(self._request.get(key) is None for key in places):
            self._request["outputs"] = list(model.spec.named_outputs)
        if model.spec.is_steady:
            raise InvalidRequestError(f"{model.spec.name} is steady, so there is no time to step")
        nowhere: dict[str, Any] = {"t": [LARGEST], "reduce": "mean"}
        drive = model.check(mu, **nowhere | {"initial": self._initial} | self._start()).drive
        self.t = drive.start if drive else 0.0
        """The time that it has reached."""
        self._quick: _QuickSteps | None = None

    def step(
        self, duration: float, signals: Mapping[str, Any] | None = None, mu: Mu | None = None
    ) -> Solution:
        """Advance by `duration`, and answer at the new time.

        A signal that is a number is held during the step, and one that is left out takes its
        default. A new `mu` holds from this step on.
        """
        if not ((type(duration) is float or is_number(duration)) and 0 < duration < math.inf):
            raise InvalidRequestError(
                f"a step is {quote(duration)}; it must be finite and positive"
            )
        t, quick = self.t + float(duration), self._quick
        found = None
        if quick and mu is None and self.state is quick.state:
            found = quick.step(self.t, t, {} if signals is None else signals)
        if found is None:
            model, mu = self._model, self._mu if mu is None else deepcopy(mu)
            query = model.check(mu, t=[t], signals=signals, **self._start(), **self._request)
            found = model.answer(model.plan(query))
            self._mu, self._quick = mu, _QuickSteps.after(model, query, found)
        self.t, self.state = t, found.state
        return found

    @property
    def mu(self) -> Mu:
        """That of the next step."""
        return deepcopy(self._mu)

    @mu.setter
    def mu(self, mu: Mu) -> None:
        self._mu, self._quick = deepcopy(mu), None

    def _start(self) -> dict[str, Any]:
        """Even an empty `initial` asks for a state."""
        return {"initial": self._initial or {}} if self.state is None else {"state": self.state}


class _QuickSteps:
    """Steps of the surrogate that are just like the last, and so need none of its checks again."""

    def __init__(self, model: "NumericalModel", query: Query, found: Solution, bound: Any) -> None:
        assert model.projected is not None
        self.state, self._bound, self._last = found.state, bound, found
        self._surrogate: ProjectedSurrogate = model.projected
        self._write, self._end = model.states.write, model.states.read(found.state)[1]
        self._names, self._shape, self._parts = (
            list(model.spec.signals),
            query.shape,
            list(query.parts),
        )
        self._ranges = [
            (-LARGEST, LARGEST) if self._surrogate.is_diagonal else own.range
            for own in model.spec.signals.values()
        ]
        parts = query.singles
        self._gains = [own.gain for own in parts]
        self._tolerance, self._atol, self._count = (
            query.tolerance,
            query.atol,
            math.prod(query.shape),
        )
        self._samples, self._times = np.zeros((2, len(self._names))), np.empty(1)
        self._layout = np.array([(i, i, 1) for i in range(len(self._names))], np.intp).reshape(
            -1, 3
        )

    @classmethod
    def after(cls, model: "NumericalModel", query: Query, found: Solution) -> "_QuickSteps | None":
        is_plain = "mu" not in query.dims and not query.point_reduction
        is_known = found.source == ["surrogate"] and None not in found.error_estimate
        if not (model.projected and is_plain and is_known):
            return None
        tasks = [Task(own.where, own.outputs) for own in query.singles]
        bound = model.projected.bound(query.mu, tasks, query.tolerance)
        return bound and cls(model, query, found, bound)

    def step(self, now: float, t: float, signals: Mapping[str, Any]) -> Solution | None:
        """None unless every signal is a plain number in range, and the errors are within limits."""
        if type(signals) is not dict or len(signals) != len(self._names):
            return None
        for index, name in enumerate(self._names):
            value, (low, high) = signals.get(name), self._ranges[index]
            if not (
                isinstance(value, (float, int)) and type(value) is not bool and low <= value <= high
            ):
                return None
            self._samples[1, index] = value
        self._times[0], values = t, np.empty((1, self._count))
        course = (now, self._times, self._samples, self._layout)
        end, errors = self._surrogate.advance(self._bound, self._end, 0.0, course, values)
        relative, absolute = 0.0, []
        for (share, size), gain in zip(errors.tolist(), self._gains, strict=True):
            if not (share <= self._tolerance and size * gain <= self._atol):
                return None
            relative = max(relative, share)
            absolute.append(size * gain)
        self._end, self.state, last = end, self._write(t, end), self._last
        found = Solution(
            last.model,
            last.dims,
            values.reshape(self._shape),
            ["surrogate"],
            [relative],
            [max(absolute)],
        )
        if self._parts:
            found.output_error = {
                name: [own] for name, own in zip(self._parts, absolute, strict=True)
            }
        found.state = self.state
        return found
