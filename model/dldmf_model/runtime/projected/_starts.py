"""Between fields and the coefficients of the two projected solutions."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache

import numpy as np

from ...problem import (
    ERROR_FLOOR,
    Drive,
    Expression,
    Profile,
    Sampled,
    Snapshot,
    SpecDetailFinder,
    no_ranges,
    profile_nodes,
)
from ...solvers import project_start, rule_for_samples
from ...spaces import ElementSystem, InitialCondition
from ...support import Doubles, MuBatch, Rows
from ._system import ReducedSystem


class LatentStarts:
    def __init__(self, system: ReducedSystem) -> None:
        self._system, assembly, spec = system, system.assembly, system.spec
        self._root = np.sqrt(np.tile(assembly.shares, system.unknowns))
        basis = self._weighted(system.trial)
        self._fits = [np.linalg.pinv(basis[:size]) for size in system.sizes]
        self._nodes = assembly.mesh.in_cells(profile_nodes(assembly.element.degree)[:, None])
        self._own = InitialCondition(spec, SpecDetailFinder(spec).start)
        self._fixed = cache(lambda: self._projected(self._own, np.ones((1, len(spec.parameters)))))

    def _weighted(self, u: Doubles) -> Doubles:
        """Values whose plain norm is the functions' RMS."""
        return self._system.assembly.at_quadrature.gather(u) * self._root

    def of(self, mu: MuBatch, drive: Drive, rows: Rows) -> list[tuple[Snapshot, float]]:
        """For the μ that are those rows: the start, and the share of it that the basis lacks."""
        spec = self._system.spec
        if drive.snapshots:
            snapshots = map(drive.snapshot, rows.tolist())
            return [self._of_snapshot(own, mu[:1]) for own in snapshots if own]
        if drive.initial:
            given = (drive.initial.get(*own) for own in zip(spec.fields, spec.initial, strict=True))
            found = self._projected(self._starting_from(given), mu)
        else:
            found = self._fixed() if spec.has_fixed_start else self._projected(self._own, mu)
        return found * (len(mu) // len(found))

    def _of_snapshot(self, snapshot: Snapshot, mu: MuBatch) -> tuple[Snapshot, float]:
        if snapshot.latent is not None:
            return snapshot, 0.0
        (answer, left_out), (check, _) = (
            self._projected(self._starting_from(fields), mu, snapshot.ranges)[0]
            for fields in zip(*snapshot.fields, strict=True)
        )
        assert answer.latent is not None
        assert check.latent is not None
        own, other = self._system.latent
        return answer._replace(latent=np.r_[answer.latent[own], check.latent[other]]), left_out

    def _starting_from(self, starts: Iterable[Expression | Sampled]) -> InitialCondition:
        return InitialCondition(replace(self._system.spec, initial=tuple(starts)), self._own.finder)

    def _projected(
        self, initial: InitialCondition, mu: MuBatch, known: Doubles | None = None
    ) -> list[tuple[Snapshot, float]]:
        system, assembly, spans = self._system, self._system.assembly, self._system.projection.spans
        weighted = self._weighted(project_start(initial, ElementSystem(assembly, mu)))
        latent = np.hstack([weighted @ fit for fit in self._fits])
        ranges = np.tile(no_ranges(system.spec) if known is None else known, (len(latent), 1, 1))
        left_out = np.zeros(len(latent))
        for field in range(len(system.spec.fields)):
            if system.terms.weak.transport[field].mass == 0.0:
                continue  # Its start may be only a first guess.
            rule = rule_for_samples(initial, assembly, field)
            exact = initial.at_points(field, mu, (rule or assembly.points[None]).x)
            low, high = ranges[:, field].T
            low[:], high[:] = np.fmin(low, exact.min(axis=1)), np.fmax(high, exact.max(axis=1))
            # The spec's own start was part of every trial, and may have a jump that soon fades.
            if rule and initial.spec.initial[field] is not system.spec.initial[field]:
                held = assembly.sampler(rule, field).gather(
                    latent[:, system.latent[0]] @ system.trial
                )
                span = np.maximum(high - low, ERROR_FLOOR * spans[field])
                left_out = np.maximum(left_out, abs(held - exact).max(axis=1) / span)
        return list(zip(map(Snapshot, ranges, latent), left_out.tolist(), strict=True))

    def as_fields(self, snapshot: Snapshot) -> Snapshot:
        """The same snapshot, as a solver takes it."""
        if snapshot.latent is None:
            return snapshot
        system, edges = self._system, self._system.projection.edges
        both = np.array(
            [snapshot.latent[own] @ system.trial[: own.stop - own.start] for own in system.latent]
        )
        values = (
            system.assembly.sampler(self._nodes, i).gather(both)
            for i in range(len(system.spec.fields))
        )
        fields = [
            (Profile.through(edges, own), Profile.through(edges, check)) for own, check in values
        ]
        return Snapshot(snapshot.ranges, None, fields)
