"""The reduced basis of projected dynamics: the POD of the solver's runs, in finite elements."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from dldmf_model import Spec
from dldmf_model.problem import weak_form
from dldmf_model.spaces import ElementSpace, SimplexMesh
from dldmf_model.support import Doubles

from ._driven_runs import DrivenRun

DEGREE = 6
_NEGLIGIBLE = 1e-9  # Of the first singular value.


def projection_functions(
    spec: Spec, mesh: SimplexMesh, runs: Sequence[DrivenRun], most: int
) -> tuple[Float64[ndarray, "mode _size"], ...]:
    """`Projection.functions`, from runs at the quadrature points.

    All fields share their functions, which keeps a wave's energy and a reaction's balance.
    """
    kinds, by_kind = weak_form(spec).is_continuous, {}
    for kind in set(kinds):
        own = (
            i
            for i in range(len(spec.fields))
            if kinds[i] == kind or kind not in kinds[: len(spec.fields)]
        )
        snapshots = [run.results[i].value[0, 0] / run.results[i].span for i in own for run in runs]
        space = ElementSpace(mesh, DEGREE, is_continuous=kind)
        by_kind[kind] = _modes(space, space.project(np.concatenate(snapshots)), most)
    count = min(map(len, by_kind.values()))
    return tuple(by_kind[kind][:count] for kind in kinds)


def _modes(space: ElementSpace, snapshots: Doubles, most: int) -> Doubles:
    """Two straight lines carry the values at the ends, so that a condition can impose those."""
    ends = np.transpose(space.domain.intervals)
    share = (space.quadrature.x[:, 0] - ends[0]) / (ends[1] - ends[0])
    lines, at_ends = (
        space.project(np.array([1 - share, share])),
        space.sampling(space.mesh.locate(ends)),
    )

    def inside(functions: Doubles) -> Doubles:
        return functions - at_ends.gather(functions) @ lines

    # Half of the norm is by volume and half by cell, so thin layers count.
    weights = np.sqrt((space.shares + 1 / len(space.shares)) / 2)
    snapshots = inside(snapshots)
    values = space.sampling(space.quadrature).gather(snapshots) * weights
    left, singular, _ = np.linalg.svd(values, full_matrices=False)
    count = min((singular > _NEGLIGIBLE * singular[0]).sum(), most - len(lines))
    return np.vstack([lines, inside((left[:, :count] / singular[:count]).T @ snapshots)])
