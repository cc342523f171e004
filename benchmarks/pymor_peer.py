"""The layered wall as pyMOR's reduced model, with the fewest modes and steps that will do."""

import itertools

import numpy as np
from pymor.algorithms.pod import pod
from pymor.algorithms.timestepping import ImplicitMidpointTimeStepper
from pymor.analyticalproblems.functions import GenericFunction
from pymor.core.logger import set_log_levels
from pymor.models.basic import InstationaryModel
from pymor.operators.numpy import NumpyMatrixOperator
from pymor.parameters.functionals import ProjectionParameterFunctional
from pymor.reductors.basic import InstationaryRBReductor
from scipy.sparse import diags

from . import wall

_MODES, _STEPS_IN_AN_HOUR = (8, 12, 16), (1, 2, 4, 8)


def reduced_wall(error_of, goal):
    """A function of μ and an hourly signal, with its error and its setting."""

    set_log_levels({"pymor": "ERROR"})
    full, rng = _full_model(), np.random.default_rng(0)
    snapshots = []
    for mu in itertools.product((0.03, 0.06), (10, 30)):
        signal = wall.random_signal(rng, 2 * wall.HORIZON)
        t = np.linspace(0, 2 * wall.HORIZON, 300)[1:]
        snapshots.append(wall.truth(mu, signal, t, is_radiating=False) - 20)
    basis = pod(
        full.solution_space.from_numpy(np.vstack(snapshots).T), full.mass, _MODES[-1], rtol=0
    )[0]
    for steps, modes in itertools.product(_STEPS_IN_AN_HOUR, _MODES):
        reduced = InstationaryRBReductor(full, basis[:modes], product=full.mass).reduce()

        def run(mu, signal, reduced=reduced, steps=steps):
            hours = len(signal["t"]) - 1
            stepper = ImplicitMidpointTimeStepper(steps * hours)
            model = reduced.with_(T=signal["t"][-1], time_stepper=stepper, num_values=hours + 1)
            values = {"k": mu[0], "h": mu[1], "air": _as_function(signal)}
            return 20 + model.output(model.parameters.parse(values)).T[1:]

        if (error := error_of(run)) <= goal:
            break
    return run, error, f"{modes} modes, {steps} midpoint steps an hour"


def _as_function(signal):

    return GenericFunction(lambda t: np.interp(t, signal["t"], signal["value"]) - 20, 1, (1,))


def _full_model():
    """For T − 20, on the nodes of the truth."""

    widths, is_brick, unit = np.diff(wall.X), wall.X[1:] <= 0.2, np.eye(len(wall.X))
    difference = diags([-1.0, 1.0], [0, 1], (len(widths), len(wall.X)))
    brick, wool = (
        difference.T @ diags(own / widths) @ difference for own in (0.8 * is_brick, ~is_brick)
    )
    capacity = abs(difference).T @ (np.where(is_brick, 1.6e6, 5e4) * widths / 2)
    k, h, air = map(ProjectionParameterFunctional, ("k", "h", "air"))
    fixed, by_k, by_h, mass = (
        NumpyMatrixOperator(own.tocsc())
        for own in (brick + diags(7.7 * unit[0]), wool, diags(unit[-1]), diags(capacity))
    )
    return InstationaryModel(
        wall.HORIZON,
        mass.source.zeros(),
        fixed + k * by_k + h * by_h,
        (h * air) * NumpyMatrixOperator(unit[:, -1:]),
        mass,
        time_stepper=ImplicitMidpointTimeStepper(1),
        output_functional=NumpyMatrixOperator(unit[::60]),
    )
