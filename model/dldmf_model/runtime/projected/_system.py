"""A spec's weak form, with the reduced basis for its trial and its test functions."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Protocol

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from ...problem import Output, Spec, evaluate, learned_outputs, names, times
from ...spaces import Assembly, ElementSystem, Projection, SimplexMesh, WeakTerms, name_on
from ...support import Array, Coordinates, Doubles, Rows

_ON_THE_BOUNDARY = 1e-6


class ReducedSystem:
    """The unknowns go mode by mode, so those of the checking solution come first.

    Each flux under `[outputs]` is one more test function, whose residual is that flux. A solution
    is laid out as: its coefficients, the checking one's, their two rates, and their two fluxes.

    Args:
        spec: With a `SignalFunction` for each of the `signals`, and the others at their defaults.
    """

    def __init__(self, spec: Spec, projection: Projection, signals: Sequence[str]) -> None:
        self.spec, self.projection, self.signals = spec, projection, signals
        self.terms = terms = WeakTerms(spec)
        mesh = SimplexMesh.of_edges(spec.domain, [projection.edges])
        self.assembly = assembly = Assembly(terms, mesh, projection.degree)
        self.unknowns = count = len(assembly.spaces)
        trial = np.zeros((projection.modes, count, assembly.size))
        for index, own in enumerate(projection.functions):
            trial[:, index, assembly.unknowns_of[index]] = own
        self.trial = trial.reshape(-1, assembly.size)
        self.sizes = size, check = len(self.trial), projection.check_modes * count

        self.is_imposed: Array = (abs(self.trial[:, assembly.imposed]) > _ON_THE_BOUNDARY).any(
            axis=1
        )
        test = self.trial.copy()
        test[np.ix_(self.is_imposed, assembly.free)] = 0
        self.fluxes = [own for own in learned_outputs(spec) if self._is_residual(own)]
        weights = [assembly.inflow_weights(*self._place(flux)) for flux in self.fluxes]
        self.tests = np.vstack([assembly.testing.gather(test), *weights])
        """[test function or flux, the terms' points]"""
        both = (assembly.sampling, assembly.rate_sampling)
        self.inputs = np.vstack([own.gather(self.trial).T for own in both])
        """[the points of the inputs and then of their rates, unknown]"""
        self.first_rate = assembly.input_parts[-1].stop if assembly.input_parts else 0
        self.input_parts = assembly.input_parts + [
            slice(self.first_rate + own.start, self.first_rate + own.stop)
            for own in assembly.rate_parts
        ]

        ends = np.cumsum([0, size, check, size, check, *[len(self.fluxes)] * 2]).tolist()
        parts = [slice(*pair) for pair in pairwise(ends)]
        self.width, self.latent, self.rates, self.flux = ends[-1], parts[:2], parts[2:4], parts[4:]
        """The last three have the answer's part of a solution, and the checking one's."""

    def _is_residual(self, output: Output) -> bool:
        if not (output.is_flux and output.reduction and output.reduction.over):
            return False
        factor = self.terms.weak.equations[self._place(output)[0]].flux_factor
        is_fixed = names(factor) <= {*self.spec.parameters, *self.spec.axes}
        return is_fixed and self.spec.domain.measure(output.reduction.over) > 0

    def _place(self, flux: Output) -> tuple[int, str]:
        assert flux.reduction is not None
        return self.terms.weak.carriers[flux.field], str(flux.reduction.over)

    def rows(self, size: int) -> Rows:
        """Of `tests`, those for a solution with so many unknowns."""
        return np.r_[:size, self.sizes[0] : len(self.tests)]

    def scales(self, system: ElementSystem) -> Float64[ndarray, "mu test"]:
        """What makes each flux that of the `div` term as it was written."""
        found, weak = np.ones((len(system.mu), len(self.tests))), self.terms.weak
        for row, (equation, side) in enumerate(map(self._place, self.fluxes), self.sizes[0]):
            factor = times(weak.signs[equation], weak.equations[equation].flux_factor)
            given = self.assembly.fixed_at(self.assembly.points[side]) | system.parameters
            values = evaluate(factor, given) + np.zeros((len(system.mu), 1, 1))
            found[:, row] = 1 / values.mean(axis=(1, 2))
        return found

    def fixed_matrices(self, system: ElementSystem) -> Float64[ndarray, "2 mu test unknown"]:
        """The parts of the stiffness and of the mass that depend on neither u nor t."""
        slopes = system.fixed_slopes()
        found = np.zeros((2, len(slopes), len(self.tests), self.sizes[0]))
        for entry, part in zip(self.terms.fixed_entries, self.assembly.fixed_parts, strict=True):
            tests = self.tests[:, self.assembly.term_parts[entry.term]] * slopes[:, None, part]
            place = self.terms.arguments.index(name_on(entry.name, entry.trial.side)) - 1
            found[int(entry.is_rate)] += tests @ self.inputs[self.input_parts[place]]
        return found


class ProjectedDynamics(Protocol):
    """One μ's two solutions through time, as a vector of the method's own."""

    @property
    def leaving(self) -> Float64[ndarray, "own solution"]:
        """From that vector to the layout of `ReducedSystem`."""

    def begin(self, latent: Float64[ndarray, " both"]) -> Float64[ndarray, " own"]: ...

    def advance(
        self, own: Doubles, now: float, times: Coordinates, samples: Doubles, layout: Rows
    ) -> Float64[ndarray, "time own"]:
        """Its values at rising times, or NaN from where it fails. See `pack_signals`.

        `own` and `layout` are left as they are at the last time.
        """
