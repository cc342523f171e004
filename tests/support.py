import subprocess
from pathlib import Path

import numpy as np
import pytest

from benchmarks.servers import DLDMF, Process, Redis, Server, free_port, wait_until
from dldmf_model import Checkpoint, Spec
from dldmf_model.problem import EvaluationPoints, Goal, Output
from dldmf_model.runtime import choose_device
from dldmf_model.runtime._accelerator import can_fuse
from dldmf_model.solvers import Task, make_solver

__all__ = ["DLDMF", "Process", "Redis", "Server", "free_port", "wait_until"]

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests/data"

needs_gpu = pytest.mark.skipif(choose_device("auto") == "cpu", reason="needs a GPU")
needs_fused = pytest.mark.skipif(not can_fuse(), reason="needs the fused kernel")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]

HEAT = """
name = "heat"

[parameters]
kappa = { range = [0.1, 1], scale = "log", valid = [0, inf] }
height = { range = [1, 2] }

[domain]
x = [-1, 1]
t = [0, 0.5]

[equation]
u_t = "kappa * u_xx"

[initial]
u = "1 + height * cos(pi * x)"

[network]
modes = 4
width = 32
"""


def heat_spec():
    return Spec.parse(HEAT)


def heat_solution(kappa, height, x, t):
    return 1 + height * np.outer(np.exp(-kappa * np.pi**2 * np.asarray(t)), np.cos(np.pi * x))


def spec_of(
    equation, initial, *, x='[0, "2 * pi"]', y=None, parameters="a = { range = [0, 1] }", more=""
):
    """A spec from formulas: text for the one field u, or a dict by field."""
    equation, initial = ({"u": v} if isinstance(v, str) else v for v in (equation, initial))
    lines = ['name = "case"', "[parameters]", parameters, "[domain]", f"x = {x}", "t = [0, 1]"]
    lines += [f"y = {y}"] if y else []
    lines += ["[equation]", *(f'{field}_t = "{text}"' for field, text in equation.items())]
    lines += ["[initial]", *(f'{field} = "{text}"' for field, text in initial.items())]
    return Spec.parse("\n".join([*lines, more]))


def by_solver(spec, mu, t, accuracy, x, y=None, field=0, along=None):
    """An output [mu, t, x(, y)], and each μ's relative error: inf where it did not converge."""
    where = EvaluationPoints.grid(
        *(np.array(axis, float) for axis in (t, x, y) if axis is not None)
    )
    solver = make_solver(spec, [1.0] * len(spec.outputs))
    solved = solver.solve(
        np.array(mu, float), Task(where, [Output(field, along)], [Goal(accuracy, accuracy)])
    )
    (result,) = solved.results
    errors = result.relative_error.max(axis=(1, 2))
    assert set(solved.failures) == set(np.flatnonzero(errors > accuracy))
    return result.value[:, 0], errors


def variant(checkpoint, **changes):
    """Another version with the same weights."""
    card = checkpoint.card
    spec = card.spec.replace(f'"{card.name}"', f'"{changes.get("name", card.name)}"', 1)
    return Checkpoint.create(card.model_copy(update=changes | {"spec": spec}), checkpoint.files)


def error_by_time(u, exact):
    """The largest relative RMS error at any time."""
    return np.sqrt(((u - exact) ** 2).mean(-1) / (exact**2).mean(-1)).max(-1)


def dldmf(*arguments, **options):
    command = [*DLDMF, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)
