"""A start, or a guess, as a finite-element solution."""

from dataclasses import replace
from typing import TypeAlias

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from ...spaces import Assembly, CellPoints, ElementSystem, InitialCondition, SimplexMesh
from ._solution import ElementRun

Guess: TypeAlias = tuple[Assembly, Float64[ndarray, "mu unknown"]]
"""A steady solution on another mesh, or of another degree."""


def guess_from(run: ElementRun) -> Guess:
    return run.history.system.assembly, run.history.u[:, -1]


def project_start(
    initial: InitialCondition, system: ElementSystem, guess: Guess | None = None
) -> Float64[ndarray, "#mu unknown"]:
    """The projection of the initial condition, or of a guess."""
    assembly, parts = system.assembly, []
    for index, space in enumerate(assembly.spaces[: None if guess else len(system.spec.fields)]):
        if guess is None:
            rule = rule_for_samples(initial, assembly, index)
            values = initial.at_points(index, system.mu, (rule or space.quadrature).x)
        else:
            rule, points = None, guess[0].mesh.locate(space.quadrature.x)
            values = guess[0].sampler(points, index).gather(guess[1])
        parts.append(space.keeping_moments(values, rule) if rule else space.project(values))
    return system.join(parts)


def rule_for_samples(
    initial: InitialCondition, assembly: Assembly, field: int
) -> CellPoints | None:
    """A quadrature rule that sees all of a start that is no formula."""
    if (own := initial.sample_edges(field)) is None:
        return None
    mesh, element = assembly.mesh, assembly.element
    finer = SimplexMesh.of_edges(mesh.domain, list(map(np.union1d, mesh.skfem.p, own)))
    rule = finer.in_cells(element.points, element.weights)
    return replace(mesh.locate(rule.x), weights=rule.weights)
