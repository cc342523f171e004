"""Linear diffusion under loads: an eigenproblem for each μ, and then exact steps."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from ...problem import Series, by_name, calls, differentiate, names, signal_key, with_signals_named
from ...solvers import find_modes, has_modes
from ...spaces import ElementSystem
from ...support import Coordinates, Doubles, MuBatch, Rows
from ._compiled import compiled, next_piece
from ._system import ReducedSystem

_FADED = 40.0  # An exponent.
_SAME_LENGTH = 1e-10


def is_diagonal(system: ReducedSystem) -> bool:
    """Whether it `has_modes`, and t enters only through signals that its loads are linear in."""

    keys = set(map(signal_key, system.signals))
    formulas = [with_signals_named(term.formula) for term in system.terms.terms]
    slopes = (differentiate(formula, by_name(key)) for formula in formulas for key in keys)
    return (
        has_modes(system.terms)
        and not any("t" in names(formula) for formula in formulas)
        and all(names(slope).isdisjoint(keys) for slope in slopes)
        and not any(
            part.function == "sign" and not names(part).isdisjoint(keys)
            for formula in formulas
            for part in calls(formula)
        )
    )


class DiagonalDynamics(NamedTuple):
    """Its vector has the amplitudes of both solutions, the signals, a 1 and the signals' slopes."""

    entering: Float64[ndarray, "both own"]
    rates: Float64[ndarray, " mode"]
    forcing: Float64[ndarray, "load mode"]
    leaving: Float64[ndarray, "own solution"]

    def begin(self, latent: Float64[ndarray, " both"]) -> Float64[ndarray, " own"]:
        return latent.dot(self.entering)

    def advance(
        self, own: Doubles, now: float, times: Coordinates, samples: Doubles, layout: Rows
    ) -> Float64[ndarray, "time own"]:
        return _superpose(self.rates, self.forcing, own, now, times, samples, layout)


def diagonalise(system: ReducedSystem, mu: MuBatch) -> list[DiagonalDynamics] | None:
    """None where `find_modes` finds none."""
    count, loads = len(mu), len(system.signals) + 1
    # Each signal is 1 at a time of its own, and none is at the last.
    t = np.arange(loads, dtype=float)
    units = {name: Series(t, np.eye(loads)[i]).at for i, name in enumerate(system.signals)}
    whole = ElementSystem(system.assembly, mu, units)
    rest = np.zeros((count, 1, system.assembly.size))
    scales = system.scales(whole)
    forces = whole.integrands(rest, rest, t[None]) @ system.tests.T
    forces *= -scales[:, None]
    forces[:, :-1] -= forces[:, -1:]
    stiffness, mass = system.fixed_matrices(whole) * scales[..., None]

    frees = [np.flatnonzero(~system.is_imposed[:size]) for size in system.sizes]
    modes, fluxes = sum(map(len, frees)), slice(system.sizes[0], None)
    entering = np.zeros((count, sum(system.sizes), modes + 2 * loads - 1))
    leaving = np.zeros((count, entering.shape[2], system.width))
    rates, forcing = np.empty((count, modes)), np.empty((count, loads, modes))
    imposed, given = np.flatnonzero(system.is_imposed), slice(modes, modes + loads)
    owns = (slice(len(frees[0])), slice(len(frees[0]), modes))
    for which, (size, free, own) in enumerate(zip(system.sizes, frees, owns, strict=True)):
        order = np.append(free, imposed)
        k, m = (matrix[:, order[:, None], order] for matrix in (stiffness, mass))
        sign, horizon = system.terms.weak.signs[0], system.spec.horizon
        if (found := find_modes(k, m, free, imposed, sign, horizon)) is None:
            return None
        entering[:, system.latent[which], own], rates[:, own] = found.entering, found.rates
        forcing[..., own] = forces[..., :size] @ found.forcing
        latent, rate = leaving[..., system.latent[which]], leaving[..., system.rates[which]]
        latent[:, own], latent[:, given] = found.shapes, forces[..., imposed] @ found.lift
        rate[:, own] = -found.rates[..., None] * found.shapes
        rate[:, given] = forcing[..., own] @ found.shapes
        rate[:, given.stop :] = latent[:, given][:, :-1]
        flux = latent @ stiffness[:, fluxes, :size].mT + rate @ mass[:, fluxes, :size].mT
        flux[:, given] -= forces[..., fluxes]
        leaving[..., system.flux[which]] = flux
    return list(map(DiagonalDynamics, entering, rates, forcing, leaving))


@compiled
def _superpose(
    rates: Doubles,
    forcing: Doubles,
    own: Doubles,
    now: float,
    times: Doubles,
    samples: Doubles,
    layout: Rows,
) -> Doubles:
    """z' = −rate · z + load, where the load is linear in t between the samples."""
    count, signals = len(rates), len(layout)
    values, slopes = own[count : count + signals], own[count + signals + 1 :]
    own[count + signals] = 1.0
    found, weights, length = np.empty((len(times), len(own))), np.empty((3, count)), -1.0
    for index in range(len(times)):
        while True:
            end = next_piece(samples, layout, now, times[index], values, slopes)
            if abs(end - now - length) > _SAME_LENGTH * length:  # A logger's steps are all alike.
                length = end - now
                _weigh(rates, length, weights)
            for i in range(count):
                own[i] = weights[0, i] * own[i] + weights[1, i] * forcing[signals, i]
            for j in range(signals):
                value, slope = values[j], slopes[j]
                for i in range(count):
                    own[i] += forcing[j, i] * (weights[1, i] * value + weights[2, i] * slope)
                values[j] = value + slope * (end - now)
            now = end
            if end == times[index]:
                break
        for i in range(len(own)):
            found[index, i] = own[i]
    return found


@compiled
def _weigh(rates: Doubles, h: float, weights: Doubles) -> None:
    """What is left of each mode after the time h, and what a load of 1 and a load of t add."""
    for i in range(len(rates)):
        z = rates[i] * h
        if abs(z) < 0.01:  # Here the closed forms cancel.
            second = 1 / 2 - z * (1 / 6 - z * (1 / 24 - z * (1 / 120 - z * (1 / 720 - z / 5040))))
            first = 1 - z * second
            left = 1 - z * first
        else:
            left = math.exp(-z) if z < _FADED else 0.0
            first = (1 - left) / z
            second = (1 - first) / z
        weights[0, i], weights[1, i], weights[2, i] = left, h * first, h * h * second
