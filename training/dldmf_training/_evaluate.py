"""Judging a model on fresh μ, inside and beyond what it was trained for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from jaxtyping import Float, Float64
from numpy import ndarray

from dldmf_model import InvalidRequestError, Model, Spec, SpecError
from dldmf_model.problem import DataSpec, Goal, ParameterBox, read_run
from dldmf_model.serving import Query
from dldmf_model.solvers import Task
from dldmf_model.spaces import make_basis
from dldmf_model.support import Coordinates, Doubles, MuBatch

from ._solutions import CONVERGED

_GOAL = Goal(5e-5, 1e-2)
_OUT_OF_RANGE = 0.25


def metrics(u: Doubles, truth: Doubles) -> dict[str, float]:
    """The four metrics of the DLDMF paper, for one μ. Its "absolute L2" is the second."""
    error = u - truth
    with np.errstate(all="ignore"):
        return {
            "relative_l2": float(np.linalg.norm(error) / np.linalg.norm(truth)),
            "mean_absolute_error": float(np.abs(error).mean()),
            "max_error": float(np.abs(error).max()),
            "explained_variance": float(1 - error.var() / truth.var()),
        }


@dataclass(frozen=True)
class Case:
    """One μ's answer and its truth, as [t, x] or [t, x, y]."""

    mu: Mapping[str, float]
    t: Float64[ndarray, " time"]
    space: list[Coordinates]
    u: Float[ndarray, " time *point"]
    truth: Doubles


@dataclass(frozen=True)
class Score:
    """Each metric's mean and worst over some μ. `hold` is for keeping the last trained frame."""

    parameters: str
    times: str
    samples: int
    mean: dict[str, float]
    worst: dict[str, float]
    hold: float | None


@dataclass(frozen=True)
class Evaluation:
    scores: list[Score]
    unconverged: int
    worst_case: Case | None
    """Of the μ in range, the one with the largest error at the trained times."""


def evaluate(
    model: Model,
    *,
    samples: int = 32,
    seed: int | None = None,
    field: str | None = None,
    report: Callable[[float], None] = lambda _: None,
) -> Evaluation:
    """Compare the surrogate alone with the solver, up to twice the trained horizon.

    A field with an offset is judged without it.
    Out-μ has at least one parameter above its range, by up to a quarter of the range's top.
    """
    if not model.has_solver:
        measured = model.card.validation
        raise InvalidRequestError(
            f"{model.reference} is a model from data, so there is no solver to evaluate it "
            f"against. On {measured.samples} runs that were held out, its mean error was "
            f"{measured.mean_error:.3%}. To compare it with a new run, give --against FILE and --mu"
        )
    spec, region, rng = model.spec, model.card.validation.region, np.random.default_rng(seed)
    sizing = make_basis(spec, 2).sizing
    frames = sizing.frames
    t = np.unique(np.linspace(0, 2 * region.t_max, 2 * frames - 1))
    space = spec.domain.even_axes(sizing.evaluation_side)
    request: dict[str, Any] = dict(zip(spec.axes, space, strict=True))
    request |= {} if spec.is_steady else {"t": t}
    box = ParameterBox(spec.parameters, region.mu)
    inside = box.uniform(1 if region.is_point else samples, rng)
    groups = {"in range": inside, "Out-μ": _outside(spec, box, samples, rng)}
    windows = {"In-t": slice(frames), "Out-t": slice(frames, None)}
    if spec.is_steady:
        windows = {"steady": slice(1)}

    trained = next(iter(windows))
    scores, unconverged, worst_case, largest = [], 0, None, -1.0
    for done, (group, rows) in enumerate(groups.items()):
        found: dict[str, list[dict[str, float]]] = {name: [] for name in (*windows, "hold")}
        for index, mu in enumerate(rows):
            report((done + (index + 1) / len(rows)) / len(groups))
            query = model.check(mu, **request, field=field, fallback="none")
            if (solved := _both(model, query)) is None:
                unconverged += 1
                continue
            u, truth = solved
            for name, window in windows.items():
                found[name].append(metrics(u[window], truth[window]))
            if not spec.is_steady:
                found["hold"].append(metrics(u[frames - 1 : frames], truth[frames:]))
            if not done and (size := found[trained][-1]["relative_l2"]) > largest:
                worst_case, largest = Case(box.named(mu), t, space, u, truth), size
        if found[trained]:
            scores.append(score(group, trained, found[trained]))
        if found["hold"]:
            hold = float(np.mean([row["relative_l2"] for row in found["hold"]]))
            scores.append(score(group, "Out-t", found["Out-t"], hold))
    return Evaluation(scores, unconverged, worst_case)


def _both(model: Model, query: Query) -> tuple[Doubles, Doubles] | None:
    """The surrogate's u [t, ...] and the solver's, unless the solver does not converge."""
    initial, output = model.solver.initial, query.outputs[0]
    # A jump in the start has no numerical solution, and needs none.
    plan = model.plan(query)
    task = Task(plan.after_start, query.outputs, [_GOAL], network_modes=model.card.network.modes)
    (exact,) = model.solver.solve(query.mu, task).results
    if not exact.rms_error[0, 0, bool(query.latest) :].max() <= CONVERGED:
        return None
    if model.projected:
        u, truth = model.answer(plan).u, exact.value[0, 0]
        truth[0] = u[0]
        return u, truth
    u, truth = (
        model.surrogate.solve(query.mu, task).values[0, 0, 0].astype(float),
        exact.value[0, 0],
    )
    if plan.exact_start:
        u[0] = truth[0] = initial.values(output, query.mu, query.where.space)[0, 0]
    return u, truth


def evaluate_against(
    model: Model, path: str | Path, mu: Any, field: str | None = None
) -> Evaluation:
    """Compare the surrogate with a .npz file that holds x, [y,] t and u[t, x(, y)] for one μ.

    A model from data takes a run in any format that it can be trained on.
    """
    if isinstance(model.spec, DataSpec):
        return _against_run(model, model.spec, Path(path), mu, field or model.spec.fields[0])
    names = ("t", *model.spec.axes)
    try:
        with np.load(path, allow_pickle=False) as file:
            arrays = {name.lower(): file[name] for name in file}
    except (ValueError, TypeError, EOFError, BadZipFile) as error:
        raise InvalidRequestError(f"{path} is not a .npz file of plain arrays: {error}") from None
    arrays.setdefault("u", arrays.get((field or model.spec.outputs[0]).lower()))
    if missing := [name for name in (*names, "u") if arrays.get(name) is None]:
        raise InvalidRequestError(
            f"{path} has no array named {missing[0]}; it needs {', '.join(names)} and u"
        )
    axes: dict[str, Any] = {name: arrays[name].ravel() for name in names}
    u, truth = model.solve(mu, **axes, field=field, fallback="none").u.astype(float), arrays["u"]
    if truth.shape != u.shape or truth.dtype.kind not in "fiu" or not np.isfinite(truth).all():
        raise InvalidRequestError(
            f"u in {path} is {truth.dtype} of shape {truth.shape}; expected finite real numbers "
            f"of shape {u.shape}, as [{', '.join(names)}]"
        )
    named = dict(zip(model.spec.parameters, model.check(mu, **axes).mu[0].tolist(), strict=True))
    t, *space = axes.values()
    return Evaluation(
        [score("given μ", "given t", [metrics(u, truth)])], 0, Case(named, t, space, u, truth)
    )


def _against_run(model: Model, spec: DataSpec, path: Path, mu: Any, field: str) -> Evaluation:
    try:
        run = read_run(path, [field]).on(spec.domain.nodes, model.reference)
        if spec.is_steady and len(run.t) > 1:
            raise SpecError(f"it varies in time, but {model.reference} is steady")
    except SpecError as error:
        raise InvalidRequestError(f"{path}: {error}") from None
    query = model.check(mu, t=None if spec.is_steady else run.t, field=field, fallback="none")
    truth, case = run.values[:, 0], None
    if len(query.mu) > 1:
        raise InvalidRequestError("a run has one μ, but mu is a batch")
    u = model.answer(model.plan(query)).u.reshape(truth.shape).astype(float)
    if len(spec.axes) == 1:
        x, order = np.unique(run.nodes[:, 0], return_index=True)
        named = dict(zip(spec.parameters, query.mu[0].tolist(), strict=True))
        case = Case(named, run.t, [x], u[:, order], truth[:, order])
    return Evaluation([score("given μ", "given t", [metrics(u, truth)])], 0, case)


def score(
    parameters: str, times: str, rows: list[dict[str, float]], hold: float | None = None
) -> Score:
    columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    worst = {
        n: float(v.min() if n == "explained_variance" else v.max()) for n, v in columns.items()
    }
    mean = {name: float(values.mean()) for name, values in columns.items()}
    return Score(parameters, times, len(rows), mean, worst, hold)


def _outside(spec: Spec, box: ParameterBox, count: int, rng: np.random.Generator) -> MuBatch:
    """μ with at least one parameter above the box. There are none if no such μ is valid."""
    valid = [parameter.valid[1] for parameter in spec.parameters.values()]
    top = np.minimum(box.high + _OUT_OF_RANGE * np.maximum(abs(box.low), abs(box.high)), valid)
    if not (roomy := np.flatnonzero(top > box.high)).size:
        return np.empty((0, len(top)))

    def between(low: Doubles) -> MuBatch:
        sides = dict(zip(box.names, np.c_[low, top].tolist(), strict=True))
        return ParameterBox(spec.parameters, sides).uniform(count, rng)

    is_above = np.arange(len(top)) == rng.choice(roomy, (count, 1))
    return np.where(is_above, between(box.high), between(box.low))
