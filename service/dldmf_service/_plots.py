"""Pictures of answers."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from dldmf_model import InvalidRequestError

from ._formats import Answer

_MOST_PROFILES = 10


def plot_solution(answer: Answer, path: Path) -> None:
    """Profiles for a few times, and a space–time map for many."""
    solution, query = answer.solution, answer.query
    if solution.dims != ("t", "x"):
        raise InvalidRequestError("a picture shows one μ on a grid; use .npy or .csv for the rest")
    t, times = np.unique(query.where.t[0], return_index=True)
    x, points = np.unique(query.where.x[0], return_index=True)
    u, field = solution.u[np.ix_(times, points)], answer.spec.fields[query.field]

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    if len(x) == 1:
        axes.plot(t, u[:, 0], marker=".")
        axes.set(xlabel="t", ylabel=f"{field} at x = {x[0]:g}")
    elif len(t) <= _MOST_PROFILES:
        for time, profile in zip(t, u, strict=True):
            axes.plot(x, profile, label=f"t = {time:g}")
        axes.set(xlabel="x", ylabel=field)
        axes.legend()
    else:
        figure.colorbar(axes.pcolormesh(x, t, u, shading="nearest"), label=field)
        axes.set(xlabel="x", ylabel="t")
    values = zip(answer.spec.parameters, query.mu[0], strict=True)
    mu = ", ".join(f"{name} = {value:g}" for name, value in values)
    axes.set_title(f"{solution.model}: {mu} ({solution.source[0]})", fontsize="medium")
    figure.savefig(path, dpi=150)
