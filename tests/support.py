import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

from benchmarks.servers import DLDMF, Process, Redis, Server, free_port, wait_until
from dldmf_model import Checkpoint, NumericalModel, Spec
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


def case(name):
    return Spec.read(DATA / f"cases/{name}.toml")


def expectations(spec):
    lines = spec.text.splitlines()
    return [json.loads(line.removeprefix("# expect:")) for line in lines if "# expect:" in line]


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


def bounded(equation, ends, initial=None, *, domain="x = [0, 1]", more="", t="[0, 1]"):
    """The text of a spec with the parameter a. It is steady if it has no `initial`.

    Each argument is for the one field u, or a dict by field.
    """
    equation, ends, initial = (
        {"u": given} if isinstance(given, str) else given for given in (equation, ends, initial)
    )
    lines = ['name = "case"', "[parameters]", "a = { range = [0.5, 2] }", "[domain]", domain]
    if initial:
        lines += [f"t = {t}", "[initial]", *(f'{f} = "{text}"' for f, text in initial.items())]
    lines += ["[equation]", *(f'{field} = "{text}"' for field, text in equation.items())]
    for field, text in ends.items():
        lines.append(f"[boundary.{field}]")
        for condition in text.split(";"):
            side, kind, formula = condition.split(maxsplit=2)
            lines.append(f'{side} = {{ {kind} = "{formula}" }}')
    return "\n".join([*lines, more])


def untrained(text):
    return NumericalModel(Spec.parse(text))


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
