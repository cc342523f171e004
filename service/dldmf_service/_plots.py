"""Pictures of answers, errors, fits and sensitivities."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dldmf_model import Calibration, InvalidRequestError, Readings, Sensitivity, Spec
from dldmf_model.serving import Query
from dldmf_model.support import Array

from ._formats import Answer

if TYPE_CHECKING:
    from dldmf_training import Case

_MOST_PROFILES = 10


def _label(mu: Mapping[str, float]) -> str:
    return ", ".join(f"{name} = {value:.4g}" for name, value in mu.items())


def _in_order(query: Query, values: Array) -> tuple[Array, list[Array], Array]:
    """t, the space axes and the values on them, sorted and without repeats."""
    given = (query.where.t,) if query.is_reduced else (query.where.t, *query.where.space)
    ordered = [np.unique(axis[0], return_index=True) for axis in given]
    t, *space = (axis for axis, _ in ordered)
    return t, space, values[np.ix_(*(index for _, index in ordered))]


def _picture(t: Array, space: list[Array], u: Array) -> tuple[dict[str, Array], Array, str]:
    """The two axes of a map, its values, and a note: space and time in 1D, the last frame in 2D."""
    if len(space) == 1:
        return {"x": space[0], "t": t}, u, ""
    return dict(zip("xy", space, strict=True)), u[-1].T, f" at t = {t[-1]:g}"


def _map(axes: Axes, t: Array, space: list[Array], u: Array, label: str, **style: Any) -> None:
    along, values, note = _picture(t, space, u)
    mesh = axes.pcolormesh(*along.values(), values, shading="nearest", **style)
    axes.set(**dict(zip(("xlabel", "ylabel"), along, strict=True)))
    axes.figure.colorbar(mesh, label=label + note)


def plot_solution(answer: Answer, path: Path) -> None:
    solution, query, spec = answer.solution, answer.query, answer.spec
    if {"mu", "point"} & set(solution.dims) or not {"t", "x", "node"} & set(solution.dims):
        raise InvalidRequestError("a picture shows one μ on a grid; use .npy or .csv for the rest")
    figure, field = Figure(figsize=(7, 4), layout="constrained"), spec.outputs[query.field]
    axes = figure.subplots()
    if solution.dims[-1] in ("sensor", "output"):
        t = query.where.t.reshape(len(solution.u), -1)[:, 0]
        labels = [*query.parts] or [f"sensor {n + 1}" for n in range(solution.shape[1])]
        axes.plot(np.sort(t), solution.u[t.argsort()], label=labels)
        axes.set(xlabel="t", ylabel="" if query.parts else field)
        axes.legend()
    elif query.where.is_listed and not query.is_reduced:
        _draw_points(figure, query, solution.u, field, spec)
    else:
        _draw_field(
            axes, *_in_order(query, solution.u[None] if spec.is_steady else solution.u), field, spec
        )
    mu = _label(dict(zip(spec.parameters, query.mu[0], strict=True)))
    figure.axes[0].set_title(f"{solution.model}: {mu} ({solution.source[0]})", fontsize="medium")
    figure.savefig(path, dpi=150)


def _draw_points(figure: Figure, query: Query, u: Array, field: str, spec: Spec) -> None:
    """A dot for each point in a plane or a volume, at the latest time."""
    t, points = query.where.t[0], query.where.space[0][0]
    figure.clear()
    axes = figure.add_subplot(projection="3d" if len(spec.axes) == 3 else None)
    values, size = u.reshape(len(t), -1)[t.argmax()], np.clip(6e4 / len(points), 0.5, 40)
    style: dict[str, Any] = {"c": values, "s": size, "linewidths": 0}
    dots = axes.scatter(*points.T, **style)
    axes.set(**{f"{axis}label": axis for axis in spec.axes})
    figure.colorbar(dots, label=field if spec.is_steady else f"{field} at t = {t.max():g}")


def _draw_field(axes: Axes, t: Array, space: list[Array], u: Array, field: str, spec: Spec) -> None:
    if u[0].size == 1:
        axes.plot(t, u.ravel(), marker=".")
        axes.set(xlabel="t", ylabel=field)
    elif len(space) == 1 and len(t) <= _MOST_PROFILES:
        for time, profile in zip(t, u, strict=True):
            axes.plot(space[0], profile, label="steady" if spec.is_steady else f"t = {time:g}")
        axes.set(xlabel="x", ylabel=field)
        axes.legend()
    else:
        _map(axes, t, space, u, field)


def plot_errors(case: "Case", model: str, horizon: float, path: Path) -> None:
    """The solution, its error map, and its error over time beside that of holding a frame."""
    figure = Figure(figsize=(13, 3.8), layout="constrained")
    solution, errors, over_time = figure.subplots(1, 3)
    last = np.searchsorted(case.t, horizon * (1 + 1e-9)) - 1
    shown = slice(last + 1) if "t" not in _picture(case.t, case.space, case.u)[0] else slice(None)
    error = (case.u - case.truth)[shown]
    limit = np.abs(_picture(case.t[shown], case.space, error)[1]).max()
    _map(solution, case.t[shown], case.space, case.u[shown], "surrogate")
    _map(errors, case.t[shown], case.space, error, "error", cmap="RdBu_r", vmin=-limit, vmax=limit)

    def size(values: Array) -> Array:
        return np.linalg.norm(values.reshape(len(values), case.u[0].size), axis=1).clip(min=1e-30)

    later = slice(last + 1, None)
    over_time.semilogy(case.t, size(case.u - case.truth) / size(case.truth), label="surrogate")
    held = size(case.u[last] - case.truth[later]) / size(case.truth[later])
    over_time.semilogy(case.t[later], held, label="holding the last trained frame")
    over_time.axvline(horizon, color="grey", linestyle=":")
    over_time.set(xlabel="t", ylabel="relative L2 error")
    over_time.legend()
    figure.suptitle(f"{model}: {_label(case.mu)}")
    figure.savefig(path, dpi=130)


def plot_fit(fit: Calibration, readings: Readings, path: Path) -> None:
    """The readings against the fitted values, and the residuals over time."""
    figure = Figure(figsize=(10, 4), layout="constrained")
    against, residuals = figure.subplots(1, 2)
    points, u = np.asarray(readings.points), np.asarray(readings.u)
    against.axline((u[0], u[0]), slope=1, color="grey", linewidth=1)
    against.scatter(fit.fitted, u, c=points[:, 0], s=12)
    against.set(xlabel="fitted", ylabel="reading")
    residuals.axhline(0, color="grey", linewidth=1)
    figure.colorbar(
        residuals.scatter(points[:, -1], u - fit.fitted, c=points[:, 0], s=12), label="x"
    )
    residuals.set(xlabel="t", ylabel="reading − fitted")
    figure.suptitle(f"{fit.model}: {_label(fit.mu)}")
    figure.savefig(path, dpi=130)


def plot_sensitivity(found: Sensitivity, query: Query, path: Path) -> None:
    """A map for each index and parameter; for one point or a reduction, curves over time."""
    is_cloud = query.where.is_listed and not query.is_reduced
    if is_cloud or "t" not in found.dims or {"sensor", "output"} & set(found.dims):
        raise InvalidRequestError(
            "a picture shows indices over time on a grid; use --json for these"
        )
    t, rows = query.where.t[0], {"first-order": found.first, "total": found.total}
    is_curve = found.varies.size == len(t)
    figure = Figure(figsize=(8 if is_curve else 4 * len(found.parameters), 6), layout="constrained")
    grid = figure.subplots(2, 1 if is_curve else len(found.parameters), squeeze=False)
    for row, (kind, indices) in zip(grid, rows.items(), strict=True):
        for column, name in enumerate(found.parameters):
            if is_curve:
                order = t.argsort()
                value, low, high = (
                    part[column].ravel()[order]
                    for part in (indices.value, indices.low, indices.high)
                )
                row[0].plot(t[order], value, marker=".", label=name)
                row[0].fill_between(t[order], low, high, alpha=0.2)
                row[0].set(xlabel="t", ylabel=f"{kind} index")
                row[0].legend()
            else:
                t_sorted, space, values = _in_order(query, indices.value[column])
                _map(
                    row[column], t_sorted, space, values, f"{kind} index of {name}", vmin=0, vmax=1
                )
    figure.suptitle(f"{found.model}: blank where the output does not vary beyond its error")
    figure.savefig(path, dpi=130)
