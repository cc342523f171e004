"""The settings that a spec leaves open, chosen from a few solutions.

Their `spectrum` is [output, mu, time, mode], at the shares `TIMES` of the horizon.
"""

from typing import Literal, TypeAlias

import numpy as np
from jaxtyping import Float64, Inexact
from numpy import ndarray

from dldmf_model import Spec
from dldmf_model.spaces import Basis, make_basis
from dldmf_model.support import Array, Doubles

TIMES = np.linspace(0, 1, 17) ** 2
Focus: TypeAlias = Literal["early", "even"]

_LADDER = (4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384)
_TAIL = 2e-5
# A tail that falls only as a power is not worth chasing below this.
_SLOW_TAIL = 2e-4
# A kink in the start soon fades, but would cost every answer at t = 0 a tolerance of 0.1%.
_TAIL_AT_THE_START = 5e-4
_AT_REST = 0.1  # Of the mean speed.
_STRAIGHT = 1.25  # The path's length, over the distance between its ends.
_MOST_SETTLING_PARAMETERS = 4  # Each subset of them needs latent modes of its own.


def _moves(basis: Basis, shapes: Array) -> Doubles:
    """How far each μ's solution goes from each time to the next."""
    return basis.rms(np.diff(shapes, axis=2)).sum(axis=0)


def choose_focus(basis: Basis, spectrum: Inexact[Array, "output mu time mode"]) -> Focus:
    """Early, if the solution has done most of its changing by a quarter of the horizon."""
    moves = _moves(basis, basis.without_transport(spectrum))
    late = moves[:, TIMES[1:] > 0.25].sum(axis=1) / moves.sum(axis=1).clip(min=1e-300)
    return "even" if late.max() > 0.5 else "early"


def comes_to_rest(
    spec: Spec, basis: Basis, spectrum: Inexact[Array, "output mu time mode"]
) -> bool:
    """Whether all solutions share a start and move one way, and the quickest has come to rest."""
    if spec.is_driven or not spec.has_fixed_start:
        return False
    shapes = basis.without_transport(spectrum)
    moves, distance = _moves(basis, shapes), _moves(basis, shapes[:, :, [0, -1]])[:, 0]
    length, last_speed = moves.sum(axis=1), moves[:, -1] / (1 - TIMES[-2])
    moved = length > 0.01 * basis.rms(spectrum).max()
    return bool(
        # On a plane no shift carries the field, so turning phases would be left to the decoder.
        len(spec.axes) == 1
        and len(spec.parameters) <= _MOST_SETTLING_PARAMETERS
        and (length <= _STRAIGHT * distance)[moved].all()
        and (last_speed < _AT_REST * length)[moved].any()
    )


def choose_modes(
    spec: Spec,
    basis: Basis,
    spectrum: Inexact[Array, "output mu time mode"],
    magnitude: Float64[ndarray, " output"],
) -> tuple[int, float]:
    index = np.abs(basis.indices(TIMES)).max(axis=0)
    whole = np.trapezoid(basis.rms(spectrum) ** 2, TIMES).clip(min=(0.01 * magnitude[:, None]) ** 2)

    def tail(modes: int) -> float:
        cut = np.trapezoid(basis.rms(spectrum * (index >= modes)) ** 2, TIMES)
        return float(np.sqrt(cut / whole).max())

    def suits_the_start(modes: int) -> bool:
        start = spectrum[: len(spec.fields), :, 0]
        size = np.maximum(basis.rms(start), 1e-6 * magnitude[: len(start), None])
        return bool((basis.rms(start * (index >= modes)) <= _TAIL_AT_THE_START * size).all())

    def suffices(modes: int) -> bool:
        return tail(modes) <= (_SLOW_TAIL if tail(2 * modes) > tail(modes) / 5 else _TAIL)

    # A decoder of points can meet the equation on a coarse grid and nowhere between.
    fewest = 12 if spec.network.decoder == "concat" else basis.sizing.fewest_modes
    ladder = [modes for modes in _LADDER if fewest <= modes <= basis.modes // 2]
    enough = next(filter(suffices, ladder), ladder[-1])
    cheap = [modes for modes in ladder if make_basis(spec, modes).is_cheap]
    modes = spec.network.modes or max(enough, next(filter(suits_the_start, cheap), 0))
    return modes, tail(modes)
