"""A first look at a spec for the physics loss: its soundness, its sizes and its modes."""

import numpy as np
from jaxtyping import Float64
from numpy import ndarray

from dldmf_model import Spec
from dldmf_model.problem import Scales, evaluate, spec_error_at
from dldmf_model.solvers import is_too_coarse, make_solver
from dldmf_model.spaces import (
    SpectralSystem,
    first_sizes,
    initial_spectrum,
    make_basis,
    make_system,
)
from dldmf_model.support import Array, Doubles, MuBatch

from ._choices import TIMES, choose_focus, choose_modes, comes_to_rest
from ._corners import corners_of, refusal, solve_on_basis
from ._findings import Survey
from ._pilot import LEAST_OFFSET
from ._sampling import sample_mu

_SAMPLES = 64
_SHARP = 1e-3
_MOST_TIME_SCALES = 1000
_MOST_GROWTH = 1e12


def survey_for_physics(spec: Spec) -> Survey:
    """As `survey`, but its notes are only those that concern the spectral basis."""
    with np.errstate(all="ignore"):
        rng = np.random.default_rng(0)
        mu = sample_mu(spec, spec.region, _SAMPLES, rng)
        t = spec.horizon * rng.random((_SAMPLES, 1))
        chosen = corners_of(spec, mu, rng)
        sizing = make_basis(spec, 2).sizing
        coarse = make_basis(spec, sizing.probe_modes)
        _check_start(make_system(spec, coarse, np.concatenate([chosen, mu])))

        # Solved around the starting mean, so that a small variation on it is resolved too.
        mean = coarse.mean(coarse.to_coefficients(initial_spectrum(spec, coarse, mu))).mean(axis=0)
        centred = spec.centred(mean.tolist())
        early, late, _ = first_sizes(make_system(centred, coarse, mu), t)
        basis = make_basis(spec, 2 * sizing.most_modes)
        size = np.maximum(early, late)
        solver = make_solver(
            centred, np.where(size > 0, size, 1.0).tolist(), most_modes=sizing.survey_modes
        )
        u, tried = solve_on_basis(solver, basis, chosen, mean)
        _check_growth(spec, chosen, u, size)
        u = u[:, [corner.failure is None for corner in tried]]
        spectrum = basis.from_grid(u)
        count = len(spec.fields)
        is_flat = np.abs(mean) > LEAST_OFFSET * basis.rms(spectrum[:count]).max(axis=(1, 2))
        offset = np.where(is_flat, mean, 0.0)
        spectrum[:count, ..., 0] += (mean - offset)[:, None, None]

        typical = basis.rms(spectrum).mean(axis=(1, 2))
        early, _, rate = first_sizes(make_system(spec.centred(offset.tolist()), coarse, mu), t)
        # The start's own size will do, unless the solution leaves it far behind.
        magnitude = np.where(early > typical / 10, early, np.where(typical > 0, typical, 1.0))
        fastest = float((rate / magnitude[:count]).max()) * spec.horizon
        modes, truncation = choose_modes(spec, basis, spectrum, magnitude)
        doubled = first_sizes(make_system(spec.centred(offset.tolist()), coarse, 2 * mu), t)[2]
        # If doubling μ only doubles the speed, a small μ at a late time is in a state that
        # training saw for a large one.
        settles = np.allclose(doubled, 2 * rate, atol=0) and comes_to_rest(spec, basis, spectrum)
        dynamics = spec.network.dynamics or ("settling" if settles else "modal")
        has_unseen_parts = is_too_coarse(centred, make_basis(spec, modes).refined(), chosen)

    scales = Scales(
        magnitude=magnitude.tolist(),
        offset=offset.tolist() if offset.any() else (),
        rate=min(max(fastest, 3), _MOST_TIME_SCALES) / spec.horizon,
    )
    network = spec.network.model_copy(update={"modes": modes, "dynamics": dynamics})
    focus = "early" if settles else choose_focus(basis, spectrum)
    batch = spec.training.batch or make_basis(spec, modes).batch_for(len(spec.parameters))
    notes = []
    if has_unseen_parts:
        notes.append(
            "A part of the problem is thinner than the network's grid, so expect the solver to "
            "answer most requests."
        )
    elif truncation > _SHARP:
        notes.append(
            f"The modes miss {truncation:.1%} of the sharpest corner; the solver answers there."
        )
    return Survey(
        scales,
        network,
        spec.training.with_changes(loss="physics", focus=spec.training.focus or focus, batch=batch),
        tried,
        notes,
        truncation,
    )


def _check_start(system: SpectralSystem) -> None:
    spec, mu = system.spec, system.mu
    start, t = initial_spectrum(spec, system.basis, mu)[:, None], np.zeros((len(mu), 1))

    def require(holds: Array, places: list[str], cause: str) -> None:
        """`holds` is [mu, 1, place, any]."""
        if not holds.all():
            row, place = np.argwhere(~holds.all(axis=(1, 3)))[0]
            raise refusal(spec, places[place], cause, mu[row])

    equations = list(spec.places)
    require(
        np.isfinite(start),
        [f"initial.{f}" for f in spec.fields],
        "the initial condition is not finite everywhere",
    )
    if (at_ends := system.boundary_residual(start, t)) is not None:
        require(
            np.isfinite(at_ends),
            [f"boundary.{f}" for f in spec.fields],
            "a condition is not finite",
        )
    require(
        np.isfinite(system.outputs(start, t)),
        [f"derived.{f}" for f in spec.outputs],
        "it is not finite at t = 0",
    )
    require(np.isfinite(system.rate(start, t)), equations, "the equation is not finite at t = 0")

    # Far out, the highest derivative decides whether fine ripples die or explode.
    growth = np.zeros((len(mu), 1, len(spec.fields), system.basis.grid_size))
    wave = 1e6 / min(system.basis.lengths)
    terms = list(system.varying_factors(system.to_state(start), t)) + [
        (field, order, evaluate(factor, system.parameters))
        for field, equation in enumerate(spec.equations)
        for order, factor in equation.linear.items()
    ]
    for axis in range(len(spec.axes)):
        growth[:] = 0
        for field, order, factor in terms:
            if order[axis] == sum(order) in (2, 4):
                growth[:, :, field] += factor * (-(wave**2)) ** (order[axis] // 2)
        limit = 1e-6 * np.abs(growth).max(axis=-1, keepdims=True)
        require(
            growth <= limit,
            equations,
            "backward diffusion: the highest derivative has the wrong sign",
        )


def _check_growth(
    spec: Spec, mu: MuBatch, u: Float64[ndarray, "output mu time point"], size: Doubles
) -> None:
    """u is [output, mu, time, grid], less its starting mean."""
    count, place = len(spec.fields), spec.places[0]
    has_ends = any(spec.conditions)
    if not np.ptp(u[:count], axis=2).any():
        hint = "" if has_ends else "; with no [boundary] table the domain is periodic"
        raise spec_error_at(spec.text, place, f"the solution never changes, at any μ tried{hint}")
    # By a quarter of the horizon, any source or boundary value has made itself felt.
    extent = np.abs(u[:count]).max(axis=(0, 3))
    at_first = np.maximum(extent[:, TIMES <= 0.25].max(axis=1), size[:count].max())
    has_exploded = extent[:, -1] > _MOST_GROWTH * at_first
    if has_exploded.any() and not spec.is_driven:
        row = has_exploded.argmax()
        hint = " (check the signs: a slope is ∂/∂x at both ends)" if has_ends else ""
        cause = f"the solution blows up to {extent[row, -1]:.0e}{hint}"
        raise refusal(spec, place, cause, mu[row])
