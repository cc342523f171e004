"""A twin whose steps the service answers. The service keeps nothing between them."""

import math
import tomllib
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

from . import _models, _solve
from ._errors import InvalidRequestError
from ._exchange import Operation, Policy
from ._solve import Mu, Solution

_Step = TypeVar("_Step")
_PLACES = ("x", "sensors", "outputs", "reduce")


class Twin(Generic[_Step]):
    """It holds the time, the state and μ. A step that is refused changes none of them.

    Make one with a client's `twin`. After its first step it stays on that version of the model.
    """

    def __init__(
        self,
        carry_out: Callable[[Operation[Solution]], _Step],
        policy: Policy,
        model: str,
        mu: Mu,
        options: Mapping[str, Any],
    ) -> None:
        self._carry_out, self._policy, self.model, self.mu = carry_out, policy, model, mu
        self._request = {key: value for key, value in options.items() if value is not None}
        for key in self._request.keys() & {"t", "points", "signals"}:
            raise _invalid(f"a twin takes no {key}; each step has its time and signals")
        self.state: str | list[str] | None = self._request.pop("state", None)
        """That after the last step. `client.twin(model, mu, state=...)` carries on from it."""
        if self.state is None:
            self._request.setdefault("initial", {})  # Even an empty one asks for a state.
        self.t = 0.0 if self.state is None else _time_of(self.state)
        """The time that it has reached."""

    def step(
        self, duration: float, signals: Mapping[str, Any] | None = None, mu: Mu | None = None
    ) -> _Step:
        """Advance by `duration`, and answer at the new time. With `AsyncClient`, await it.

        A signal that is a number is held during the step, and one that is left out takes its
        default. A new `mu` holds from this step on.
        """
        if not 0 < duration < math.inf:
            raise _invalid(f"a step is {duration!r}; it must be finite and positive")
        return self._carry_out(self._step(float(duration), signals, self.mu if mu is None else mu))

    def _step(self, duration: float, signals: Any, mu: Mu) -> Operation[Solution]:
        policy, request, t = self._policy, self._request, self.t + duration
        if request.keys().isdisjoint(_PLACES):
            text = (yield from _models.card(policy, self.model))["spec"]
            request["outputs"] = (
                list(tomllib.loads(text.replace("\xa0", " ")).get("outputs", ())) or None
            )
        found = yield from _solve.solve(
            policy, self.model, mu, t=[t], signals=signals, state=self.state, **request
        )
        request.pop("initial", None)
        self.model, self.mu, self.t, self.state = found.model, mu, t, found.state
        return found


def _time_of(state: Any) -> float:
    try:
        return float((state if isinstance(state, str) else state[0]).split(":")[2])
    except (AttributeError, LookupError, TypeError, ValueError):
        raise _invalid("state is damaged; give that of an earlier answer, unchanged") from None


def _invalid(detail: str) -> InvalidRequestError:
    return InvalidRequestError(detail, 422, "invalid_request")
