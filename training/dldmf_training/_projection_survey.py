"""A first look at a spec with signals: its corners, its sizes, and a mesh for all of them."""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import islice

import numpy as np

from dldmf_model import Spec
from dldmf_model.problem import ParameterBox, Region, Scales, spec_error_at
from dldmf_model.support import Coordinates

from ._corners import Corner, named, refusal
from ._driven_runs import DrivenRun, driven_runs
from ._findings import Survey
from ._workers import Workers

_PLACES = 129
_TOLERANCES = (5e-4, 1e-2)  # The second is for a problem that is too sharp for the first.
_SLACK = 2.0


def is_projected(spec: Spec) -> bool:
    """Whether it gets projected dynamics.

    Raises:
        SpecError: It asks for them, but cannot have them.
    """
    is_able = bool(spec.domain.boundaries) and not spec.is_steady
    network, is_asked = spec.network, spec.network.dynamics == "projected"
    if is_asked and not is_able:
        cause = "projected dynamics need a bounded domain and a t. Drop that line"
        raise spec_error_at(spec.text, "network.dynamics", cause)
    is_open = not network.dynamics and network.decoder == "separable"
    return is_asked or (
        is_able and is_open and bool(spec.signals) and spec.training.loss != "physics"
    )


def survey_for_projection(spec: Spec, region: Region, workers: Workers) -> Survey:
    """Its `nodes` are the mesh's edges."""
    rng, box = np.random.default_rng(0), ParameterBox(spec.parameters, region.mu)
    corners = np.resize(box.corners(rng), (8, len(box.names)))
    mu = np.concatenate([corners, box.uniform(8, rng)])
    x = np.union1d(spec.domain.even_axes(_PLACES)[0], spec.pieces.edges[0])
    for tolerance in _TOLERANCES:
        # A few quick failures are enough to tell.
        runs = driven_runs(spec, mu, x, tolerance, rng, workers.run, harsh=len(corners))
        first = list(islice(runs, 3))
        if not any(run.failure for run in first):
            break
    if all(run.failure for run in first):
        raise refusal(spec, spec.places[0], "the solver fails", mu[0], str(first[0].failure))
    tried = [*first, *runs]
    solved = [run for run in tried if run.edges is not None]
    spans = np.median([[own.span[0] for own in run.results] for run in solved], axis=0)
    scales = Scales(magnitude=tuple(spans.tolist()), rate=1 / spec.horizon)
    return Survey(
        scales,
        spec.network.model_copy(update={"dynamics": "projected"}),
        spec.training.with_changes(loss="runs"),
        [_corner(spec, run) for run in tried[:10]],
        [],
        truncation=tolerance,
        nodes=_common_mesh([run.edges for run in solved if run.edges is not None]),
    )


def _corner(spec: Spec, run: DrivenRun) -> Corner:
    fields = run.results[: len(spec.outputs)]
    return Corner(
        named(spec, run.mu[0]),
        [float(own.value.min()) for own in fields],
        [float(own.value.max()) for own in fields],
        max(float(own.rms_error.max()) for own in fields),
        run.failure,
    )


def _common_mesh(meshes: Sequence[Coordinates]) -> Coordinates:
    """It has the edges that all share, and no cell much larger than any of theirs in its place."""
    every, shared = reduce(np.union1d, meshes), reduce(np.intersect1d, meshes)
    middles = (every[1:] + every[:-1]) / 2
    sizes = np.min([np.diff(own)[own.searchsorted(middles) - 1] for own in meshes], axis=0)
    edges, allowed = [every[0]], math.inf
    for edge, size, following in zip(
        every[1:-1], sizes, zip(every[2:], sizes[1:], strict=True), strict=False
    ):
        allowed = min(allowed, _SLACK * size)
        if edge in shared or following[0] - edges[-1] > min(allowed, _SLACK * following[1]):
            edges.append(edge)
            allowed = math.inf
    return np.array([*edges, every[-1]])
