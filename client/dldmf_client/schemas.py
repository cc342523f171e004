"""The shapes of the service's requests and answers. What the values mean is the model's concern."""

from datetime import datetime
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import numpy as np
from pydantic import BaseModel, ConfigDict, Discriminator, Field, InstanceOf, Tag
from pydantic.json_schema import SkipJsonSchema


def _kind(value: object) -> str | None:
    """Picks one member of a union, so that a mistake gets one message and not one for each."""
    if isinstance(value, list):
        return "<list>"
    if isinstance(value, dict):
        return "<object>"
    return "<array>" if isinstance(value, np.ndarray) else None


def _kind_of_rows(value: object) -> str | None:
    is_batch = isinstance(value, list) and value and _kind(value[0])
    return "<batch>" if is_batch else _kind(value)


def _either(expected: str, choose: Any = _kind) -> Discriminator:
    return Discriminator(
        choose, custom_error_type="shape", custom_error_message=f"Input should be {expected}"
    )


class Request(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")


class Range(Request):
    """Evenly spaced values, as `numpy.linspace` gives them."""

    start: float
    stop: float
    num: int = Field(json_schema_extra={"minimum": 1})
    endpoint: bool = True


_LIST = Field(fail_fast=True, json_schema_extra={"minItems": 1})
_Numbers = Annotated[list[float], _LIST, Tag("<list>")]
_ByName = Annotated[dict[str, float], Tag("<object>")]
_Packed = Annotated[SkipJsonSchema[InstanceOf[np.ndarray]], Tag("<array>")]
_Row = Annotated[_ByName | _Numbers | _Packed, _either("an object by name or a list of numbers")]
_Mu = Annotated[
    _ByName | _Numbers | Annotated[list[_Row], _LIST, Tag("<batch>")] | _Packed,
    _either("an object by name, a list of numbers, or a list of either", _kind_of_rows),
]
_Axis = Annotated[
    _Numbers | Annotated[Range, Tag("<object>")] | _Packed,
    _either("a list of numbers, or an object with start, stop and num"),
]
_Point = Annotated[_Numbers | _Packed, _either("a list of numbers")]
_Points = Annotated[
    Annotated[list[_Point], _LIST, Tag("<list>")] | _Packed, _either("a list of rows")
]
_Sensors = Annotated[
    _Numbers | Annotated[list[_Point], _LIST, Tag("<batch>")] | _Packed,
    _either("a list of rows, or of numbers", _kind_of_rows),
]


_Samples = Annotated[_Numbers | _Packed, _either("a list of numbers")]


class TimeSeries(Request):
    """Samples at rising times, which must cover the times asked for."""

    t: _Samples
    value: _Samples
    between: Literal["linear", "hold"] = "linear"
    t_unit: str | None = Field(None, description="If t is not in the model's own unit")


_Number = Annotated[float, Tag("<number>")]
_Signal = Annotated[
    _Number | Annotated[TimeSeries, Tag("<object>")],
    _either("a number, or an object with t and value", lambda value: _kind(value) or "<number>"),
]
_Field = Annotated[
    _Number | _Numbers | Annotated[list[_Point], _LIST, Tag("<batch>")] | _Packed,
    _either("a list of numbers, or of rows", lambda value: _kind_of_rows(value) or "<number>"),
]
_States = Annotated[
    Annotated[str, Tag("<text>")] | Annotated[list[str], _LIST, Tag("<list>")],
    _either("an earlier answer's state", lambda value: _kind(value) or "<text>"),
]


class SolveRequest(Request):
    """Give the axes `x` and `t` of a grid, or `points`, or `t` with `sensors` or `outputs`.

    With none of them, a model from data answers on its nodes.
    """

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "model": "cdr",
                    "mu": {"beta": 3, "nu": 0.5, "rho": 2},
                    "x": {"start": 0, "stop": 6.28, "num": 8},
                    "t": [0, 0.5, 5],
                }
            ]
        }
    )

    model: str = Field(description="NAME or NAME@VERSION")
    mu: _Mu = Field(description="By name, or in the model's order. A list of either is a batch")
    x: _Axis | None = Field(None, description="In any order. A periodic coordinate wraps")
    y: _Axis | None = Field(None, description="Only for a model with two space dimensions")
    z: _Axis | None = Field(None, description="Only for a model with three")
    t: _Axis | None = Field(None, description="In any order, and not negative")
    points: _Points | None = Field(None, description="Rows of [x, (y, z,) t]")
    sensors: _Sensors | None = Field(None, description="Rows of [x, (y, z)], with t")
    outputs: list[str] | None = Field(
        None, max_length=256, description="Names from the spec's [outputs], with t"
    )
    field: str | None = Field(None, description="By default the model's first")
    tolerance: float = Field(
        0.01,
        description="The largest error accepted: of any value, as a share of the field's span over "
        "the domain and the horizon, and of the RMS at any requested time, as a share of the "
        "field's RMS then. Both count as at least 1% of the field's typical size",
        json_schema_extra={"exclusiveMinimum": 0},
    )
    atol: float | None = Field(
        None,
        description="The largest error accepted in any number returned, in its own units",
        json_schema_extra={"exclusiveMinimum": 0},
    )
    reduce: Literal["mean", "integral", "min", "max", "flux", "minimum", "maximum"] | None = Field(
        None, description="Over the grid's points in space, or with only t over the whole domain"
    )
    over: str | None = Field(None, description="The region or the boundary that `reduce` is over")
    fallback: Literal["solver", "reject", "none", "always"] = Field(
        "solver",
        description="For a μ that the surrogate cannot answer within tolerance: compute it "
        "numerically, refuse the request, or return the surrogate's answer regardless. "
        "`always` gives every μ to the solver",
    )
    signals: dict[str, _Signal] | None = Field(
        None, description="By name. One that is left out takes its default"
    )
    state: _States | None = Field(
        None, description="From an earlier answer, to carry on from its last time. t stays absolute"
    )
    initial: dict[str, _Field] | None = Field(
        None, description="By field: evenly spaced values to start from, in place of the spec's"
    )

    @classmethod
    def scalar_options(cls) -> list[str]:
        """The keys, other than `model`, that take one number or one word."""
        options = cls.model_fields.items()
        return [key for key, field in options if key != "model" and _is_scalar(field.annotation)]


def _is_scalar(annotation: object) -> bool:
    if get_origin(annotation) in (Union, UnionType):
        return all(map(_is_scalar, get_args(annotation)))
    return annotation in (str, float, NoneType) or get_origin(annotation) is Literal


class JacobianRequest(SolveRequest):
    derivatives: list[Literal["x", "y", "t"]] = Field([], max_length=3, description="Beside ∂u/∂μ")
    derivative_tolerance: float = Field(
        0.05,
        description="For each derivative, what `tolerance` is for u",
        json_schema_extra={"exclusiveMinimum": 0},
    )


class SolveResponse(BaseModel):
    model: str = Field(description="The NAME@VERSION that answered")
    dims: list[str] = Field(
        description="The axes of u: [mu,] and then t, x[, y, z]; point; or t, sensor|output|node"
    )
    shape: list[int]
    source: list[Literal["surrogate", "solver"]] = Field(description="One for each μ")
    error_estimate: list[float | None] = Field(
        description="For each μ, the smallest tolerance that it keeps; null where unknown"
    )
    error_absolute: list[float | None] = Field(
        description="For each μ, the largest error of any value of u, in its own units"
    )
    output_error: dict[str, list[float | None]] | None = Field(
        None, description="As `error_absolute`, for each of the `outputs` that were asked for"
    )
    state: str | list[str] | None = Field(
        None, description="With signals, a state or `initial`. A batch has one for each μ"
    )
    u: list[float] | list[list[float]] | list[list[list[float]]] | list[list[list[list[Any]]]]


class JacobianResponse(SolveResponse):
    jacobian: list[Any] = Field(description="The axes of u, and then one for the parameters")
    derivative_error: dict[str, list[float | None]] = Field(
        description="As `error_absolute`, for the derivative along each variable"
    )
    du_dx: list[Any] | None = None
    du_dy: list[Any] | None = None
    du_dt: list[Any] | None = None


class ModelVersion(BaseModel):
    """One stored version. A refused one has an `error`, and none of its card's entries."""

    model: str = Field(description="NAME@VERSION")
    name: str
    version: str
    default: bool = Field(description="Whether the bare name means this version")
    description: str | None = None
    parameters: dict[str, tuple[float, float]] | None = Field(None, description="As validated")
    t_max: float | None = None
    mean_error: float | None = Field(None, description="Relative L2, against the solver")
    measured: bool | None = Field(
        None, description="False for a format 1 version, until its errors are measured again"
    )
    parent: str | None = Field(None, description="The version that it was fine-tuned from")
    error: str | None = None


class ModelList(BaseModel):
    models: list[ModelVersion]


class Mesh(BaseModel):
    nodes: list[list[float]] = Field(description="Rows of [x, (y, z)], in the order of answers")


class Promotion(BaseModel):
    model: str = Field(description="The NAME@VERSION that the bare name now means")


_Side = Annotated[
    Annotated[float, Tag("<number>")]
    | Annotated[list[float], Field(min_length=2, max_length=2), Tag("<list>")],
    Discriminator(lambda value: "<list>" if isinstance(value, list) else "<number>"),
]


class FineTuneRequest(Request):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"model": "cdr", "mu": {"beta": 3, "nu": 1, "rho": 50}}]}
    )

    model: str = Field(description="NAME or NAME@VERSION")
    mu: dict[str, _Side] = Field(description="For each parameter, a value or [low, high]")
    t_max: float | None = Field(None, description="By default the model's own horizon")
    method: Literal["svd", "full"] = Field(
        "svd", description="Train the singular values of the decoder's inner layers, or all weights"
    )
    outer_layers: bool = Field(False, description="With svd, the first and last layers' too")


class TrainRequest(Request):
    spec: str = Field(description="A spec file's text. It cannot name a data file")
    minutes: float | None = Field(None, description="The time budget; by default the spec's")


class JobResult(BaseModel):
    model: str = Field(description="The new NAME@VERSION")
    error_before: float | None = Field(description="The parent's, for a fine-tune")
    error_after: float = Field(description="Mean relative L2 on the target, against the solver")
    advice: str | None = Field(None, description="What to change, if it is not accurate enough")


class Job(BaseModel):
    id: str
    status: Literal["queued", "running", "succeeded", "failed", "cancelled"] = "queued"
    progress: float = Field(0.0, description="From 0 to 1")
    stage: str | None = None
    result: JobResult | None = None
    error: str | None = None
    attempts: int = 0
    request: FineTuneRequest | TrainRequest
    created: datetime

    @property
    def has_ended(self) -> bool:
        return self.status not in ("queued", "running")


class JobList(BaseModel):
    jobs: list[Job]


class Limits(BaseModel):
    json_body_bytes: int
    binary_body_bytes: int
    nesting: int
    batch_rows: int
    axis_values: int
    output_values: int
    signal_samples: int | None = None
    waiting_solves: int = Field(description="Large or numerical solves that may wait for a thread")
    unfinished_jobs: int
    deadline_seconds: float


class Health(BaseModel):
    status: Literal["ok"] = "ok"
    device: str
    queue: Literal["ok", "unreachable"] = Field("ok", description="Jobs wait while it is not ok")


class Problem(BaseModel):
    """An RFC 9457 problem document."""

    type: str = "about:blank"
    title: str
    status: int
    code: str = Field(description="A stable name for the kind of problem")
    detail: str = Field(description="What arrived, what was expected, and what to do")
    rows: list[int] | None = Field(None, description="The first rows of mu that were unanswered")
