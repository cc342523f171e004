"""A first look at a spec, in seconds: is it sound, and which loss and settings suit it?"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dldmf_model import Spec
from dldmf_model.network import Blueprint, Network
from dldmf_model.problem import (
    DataSpec,
    EvaluationPoints,
    Goal,
    NetworkSettings,
    ParameterBox,
    Scales,
    TrainingSettings,
    learned_outputs,
)
from dldmf_model.solvers import make_solver
from dldmf_model.spaces import ReducedBasis, make_basis
from dldmf_model.support import Coordinates

from ._choices import TIMES
from ._data_survey import check_trainable, data_notes, data_scales, some_runs
from ._findings import Survey
from ._loss_choice import choose_loss
from ._physics_survey import survey_for_physics
from ._pilot import run_pilot
from ._projection_survey import is_projected, survey_for_projection
from ._run import training_mode
from ._solutions import CONVERGED, tasks_for
from ._workers import Workers

_NO_EFFECT = 1e-7  # Of the span.
_FOR_RUNS = {"batch": 192, "times": 2, "learning_rate": 0.012, "betas": (0.95, 0.98)}
_FOR_WAVES = {"focus": "even", "learning_rate": 0.004}


def survey(spec: Spec, workers: Workers | None = None) -> Survey:
    """Raise a `SpecError` with the line and the cause if the problem cannot be trained."""
    with np.errstate(all="ignore"):
        if isinstance(spec, DataSpec):
            check_trainable(spec)
            scales = data_scales(spec)
            return Survey(scales, *_for_runs(spec, scales), some_runs(spec), data_notes(spec))
        if is_projected(spec):
            return _with_notes(survey_for_projection(spec, spec.region, workers or Workers(1)), [])
        if (loss := choose_loss(spec)) != "physics":
            found = _survey_for_runs(spec, workers or Workers(1))
        if loss == "physics" or (loss != "runs" and not found.scales.cycles):
            found = survey_for_physics(spec)
        idle = _idle_parameters(spec, found.scales)
    basis = found.nodes is not None and _stand_in_basis(spec, found.nodes)
    with training_mode(seed=0):
        # It refuses settings that do not suit the problem.
        centred = spec.centred(found.scales.offset)
        Network(Blueprint(centred, found.network, found.scales, found.training, basis or None))
    return _with_notes(found, idle)


def _with_notes(found: Survey, idle: Sequence[str]) -> Survey:
    notes = [
        f"The parameter {name} has no effect on the solution. Check the equation, or remove it."
        for name in idle
    ]
    if failed := sum(corner.failure is not None for corner in found.corners):
        notes.append(
            f"The solver fails for {failed} of the {len(found.corners)} μ tried, and requests near "
            "those will be refused. Narrow the ranges."
        )
    return replace(found, notes=notes + found.notes)


def _stand_in_basis(spec: Spec, nodes: Coordinates) -> ReducedBasis:
    zeros = np.zeros((len(learned_outputs(spec)), 1))
    return ReducedBasis(spec.domain, nodes, np.ones((1, len(nodes))), zeros, zeros)


def _survey_for_runs(spec: Spec, workers: Workers) -> Survey:
    pilot = run_pilot(spec, workers)
    return Survey(
        pilot.scales, *_for_runs(spec, pilot.scales), pilot.corners, [], nodes=pilot.nodes
    )


def _for_runs(spec: Spec, scales: Scales) -> tuple[NetworkSettings, TrainingSettings]:
    given = spec.network
    chosen = {"dynamics": given.dynamics or "relaxing"}
    defaults = _FOR_RUNS | (_FOR_WAVES if scales.cycles else {"focus": "early"})
    own = spec.training.model_dump(exclude_unset=True) | {"loss": "runs"}
    training = TrainingSettings().with_changes(**defaults).with_changes(**own)
    training = training.with_changes(batch=training.batch or _FOR_RUNS["batch"])
    return given.model_copy(update=chosen), training


def _idle_parameters(spec: Spec, scales: Scales) -> list[str]:
    """Those that give the same solution at both ends of their range, with the others between."""
    basis, box = make_basis(spec, 2), ParameterBox(spec.parameters, spec.region.mu)
    solver = make_solver(
        spec.centred(scales.offset), scales.magnitude, most_modes=basis.sizing.survey_modes
    )
    # Not quite the ends, which could be a whole period apart.
    unit = np.where(np.eye(len(box.names), dtype=bool)[:, None], [[0.03], [0.92]], 0.4)
    rows, outputs = box.place(unit.reshape(-1, len(box.names))), learned_outputs(spec)
    t = np.unique(spec.horizon * TIMES[1:])
    where = EvaluationPoints.grid(t, *make_basis(spec, basis.sizing.probe_modes).axes(t))
    tasks = [
        task._replace(goals=[Goal(CONVERGED, 0.1)] * len(task.outputs), network_modes=0)
        for task in tasks_for(where, outputs)
    ]
    is_idle = np.ones(len(box.names), bool)
    for solved in solver.solve_together(rows, tasks):
        for result in solved.results:
            change = (
                abs(result.value[::2] - result.value[1::2]).reshape(len(is_idle), -1).max(axis=1)
            )
            is_idle &= change <= _NO_EFFECT * result.span[::2]
    return [name for name, idle in zip(spec.parameters, is_idle, strict=True) if idle]
