"""A request's options: their one declaration for the model. The client has the wire's."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

from numpy.typing import ArrayLike

from ..problem import Reduce

DEFAULT_TOLERANCE = 0.01
DEFAULT_DERIVATIVE_TOLERANCE = 0.05

Mu: TypeAlias = Mapping[str, float] | Sequence[Mapping[str, float] | ArrayLike] | ArrayLike
Axis: TypeAlias = Mapping[str, float] | ArrayLike
Fallback: TypeAlias = Literal["solver", "reject", "none", "always"]


class SolveOptions(TypedDict, total=False):
    """Give one of a grid's axes, `points`, `sensors` and `outputs`. A steady problem takes no t.

    With none of them, a model from data answers on its nodes, in their own order.
    An option that is None is not given.
    """

    x: Axis | None
    """Numbers in any order, or a mapping with `start`, `stop`, `num` and `endpoint`."""
    y: Axis | None
    """The same, for a model with two space dimensions."""
    z: Axis | None
    """The same, for a model with three."""
    t: Axis | None
    """The same, for time."""
    points: ArrayLike | None
    """Rows of [x, t], [x, y, t] or [x, y, z, t]."""
    sensors: ArrayLike | None
    """Rows of [x], [x, y] or [x, y, z], with `t`."""
    outputs: Sequence[str] | None
    """Names from the spec's `[outputs]`, with `t`."""
    field: str | None
    """By default the model's first."""
    tolerance: float
    """The largest error accepted: of any value, as a share of the field's span, and of the RMS
    over the domain at any requested time, as a share of the field's."""
    atol: float | None
    """The largest error accepted in any value, in its own units."""
    fallback: Fallback
    """For a μ that the surrogate cannot answer within tolerance: "solver" computes it numerically,
    "reject" raises, and "none" returns the surrogate's answer anyway. "always" gives every μ to
    the solver."""
    reduce: Reduce | None
    """Over the grid's points in space, or over the whole domain if only t is given."""
    over: str | None
    """The region or the boundary that `reduce` is over, in place of the whole domain."""
    signals: Mapping[str, Any] | None
    """By name: a number, a pandas Series, or a mapping with `t`, `value` and perhaps `between`,
    which is "linear" or "hold". One that is left out takes its default."""
    state: str | Sequence[str] | None
    """From an earlier answer, to carry on from its last time. A batch may have one for each μ."""
    initial: Mapping[str, ArrayLike] | None
    """By field: evenly spaced values to start from, in place of the spec's."""


class JacobianOptions(SolveOptions, total=False):
    derivatives: Sequence[str]
    """Any of "x", "y" and "t", beside the parameters."""
    derivative_tolerance: float
    """For each derivative, what `tolerance` is for u."""


DEFAULT_OPTIONS: dict[str, Any] = dict.fromkeys(JacobianOptions.__annotations__) | {
    "tolerance": DEFAULT_TOLERANCE,
    "fallback": "solver",
    "derivative_tolerance": DEFAULT_DERIVATIVE_TOLERANCE,
}
