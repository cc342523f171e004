"""Cases of tests/data/cases, stated again for the peers, with truths that do not use dldmf."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import sympy
from scipy.integrate import odeint
from scipy.interpolate import make_interp_spline

# Each is a multiple of three, so that a face lies on the wall's joint.
CELLS = (12, 15, 18, 24, 30, 36, 48, 60, 75, 96, 120, 150, 192, 240, 300, 384, 480, 600, 768, 1200)
CELLS += (1500, 1920, 2400, 3000, 3840, 4800, 6000, 7680)
TRUE_CELLS = 4800


@dataclass(frozen=True)
class Tuned:
    """A solver at settings that meet the goal."""

    run: Callable[[], object]
    error: float
    settings: str


@dataclass(frozen=True)
class End:
    """u is `given` if `fixed`. Otherwise, the inward flux is `given` − `transfer` × u."""

    given: str = "0"
    transfer: float = 0.0
    fixed: bool = False

    @cached_property
    def at(self) -> Callable[[float], float]:
        return sympy.lambdify("t", sympy.sympify(self.given), "math")

    def flux(self, conductance: float) -> tuple[float, float]:
        """(a, b), such that a × given − b × u flows into a cell through its outer half."""
        if self.fixed:
            return conductance, conductance
        share = conductance / (conductance + self.transfer)
        return share, share * self.transfer


@dataclass(frozen=True)
class Problem:
    """c u_t = div(k grad(u^power)) − speed u_x − decay u. A layer is (its right end, k, c)."""

    mu: tuple[float, ...]
    layers: tuple[tuple[float, float, float], ...]
    until: float
    left: End = End()
    right: End = End()
    start: float | Callable[[np.ndarray], np.ndarray] = 0.0
    origin: float = 0.0
    speed: float = 0.0
    decay: float = 0.0
    power: int = 1
    sphere: bool = False
    jumps: tuple[float, ...] = ()
    exact: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
    goal: float = 1e-3
    """The largest error allowed, as a share of the span."""

    @cached_property
    def t(self) -> np.ndarray:
        return np.linspace(0, self.until, 25)[1:]

    @cached_property
    def x(self) -> np.ndarray:
        return self.centres(40)

    def width(self, cells: int) -> float:
        return (self.layers[-1][0] - self.origin) / cells

    def centres(self, cells: int) -> np.ndarray:
        return self.origin + (np.arange(cells) + 0.5) * self.width(cells)

    def layer(self, x: np.ndarray) -> np.ndarray:
        return np.searchsorted([end for end, _, _ in self.layers], x)

    def materials(self, cells: int) -> tuple[np.ndarray, np.ndarray]:
        """k on the faces, as a harmonic mean, and c in the cells."""
        _, k, c = np.array(self.layers)[self.layer(self.centres(cells))].T
        return np.r_[k[0], 2 / (1 / k[:-1] + 1 / k[1:]), k[-1]], c

    def initial(self, cells: int) -> np.ndarray:
        """Means over the cells, which beat samples where the start has a jump."""
        if not callable(self.start):
            return np.full(cells, self.start)
        return self.start(self.centres(200 * cells)).reshape(cells, -1).mean(axis=1)

    def exchange(self, cells: int) -> tuple[np.ndarray, np.ndarray]:
        """[end, cell] and [cell], such that c u_t gains given @ the first − u × the second."""
        h, (k, _) = self.width(cells), self.materials(cells)
        area, volume = self.geometry(cells)
        gain, loss = np.zeros((2, cells)), np.full(cells, self.decay)
        for side, end in ((0, self.left), (-1, self.right)):
            a, b = np.multiply(end.flux(2 * k[side] / h), area[side] / volume[side])
            gain[side, side] += a
            loss[side] += b
        gain[0, 0] += self.speed / h
        loss[-1] += self.speed / h
        return gain, loss

    def geometry(self, cells: int) -> tuple[np.ndarray, np.ndarray]:
        """The areas of the faces and the volumes of the cells."""
        faces = self.origin + np.arange(cells + 1) * self.width(cells)
        order = 3 if self.sphere else 1
        return faces ** (order - 1), np.diff(faces**order) / order

    def sample(self, frames: np.ndarray, degree: int) -> np.ndarray:
        """From [t, cell] to [t, x], by a spline within each layer."""
        centres, found = self.centres(frames.shape[1]), np.empty((len(frames), len(self.x)))
        for index in range(len(self.layers)):
            have, want = self.layer(centres) == index, self.layer(self.x) == index
            spline = make_interp_spline(centres[have], frames[:, have], degree, axis=1)
            found[:, want] = spline(self.x[want])
        return found

    def finite_volumes(self, cells: int, rtol: float) -> np.ndarray:
        h, (k, c) = self.width(cells), self.materials(cells)
        (area, volume), (gain, loss) = self.geometry(cells), self.exchange(cells)
        flow = np.zeros(cells + 1)

        def rate(u: np.ndarray, t: float) -> np.ndarray:
            flow[1:-1] = k[1:-1] * np.diff(u**self.power) / h - self.speed * (u[1:] + u[:-1]) / 2
            given = np.array([self.left.at(t), self.right.at(t)])
            return (np.diff(area * flow) / volume + given @ gain - loss * u) / c

        options = {"ml": 1, "mu": 1, "rtol": rtol, "atol": rtol / 100, "mxstep": 10**5}
        return self.in_stretches(rate, self.initial(cells), **options)

    def in_stretches(
        self, rate: Callable[[np.ndarray, float], np.ndarray], start: np.ndarray, **options: object
    ) -> np.ndarray:
        """[t, cell] by LSODA, which starts afresh at each jump."""
        frames = [start]
        for begin, end in pairwise([0, *self.jumps, self.until]):
            # Each stretch stops just short of its end, so that no step meets a jump.
            times = np.r_[begin, self.t[(self.t > begin) & (self.t < end)], end * (1 - 1e-12)]
            frames += [*odeint(rate, frames[-1], times, tcrit=times[-1:], **options)[1:]]
        return np.array(frames[1:])

    @cached_property
    def truth(self) -> np.ndarray:
        if self.exact:
            return self.exact(self.t[:, None], self.x)
        coarse, fine = (
            self.sample(self.finite_volumes(cells, 1e-10), 3)
            for cells in (TRUE_CELLS // 2, TRUE_CELLS)
        )
        return (4 * fine - coarse) / 3

    @cached_property
    def span(self) -> float:
        return float(np.ptp(self.truth))

    def error(self, u: np.ndarray, when: int | slice = slice(None)) -> float:
        return float(abs(u - self.truth[when]).max() / self.span)

    def cell_error(self, frames: np.ndarray, when: int | slice = slice(None)) -> float:
        """A peer's error, with whichever interpolation suits it better."""
        if not abs(frames).max() < 1e100:
            return np.inf
        return min(self.error(self.sample(frames, degree), when) for degree in (1, 3))


def _barenblatt(t: np.ndarray | float, x: np.ndarray) -> np.ndarray:
    width = (t + 1e-3) ** (1 / 3)
    return np.maximum(0, 1 - (x / width) ** 2 / 12) / width


PROBLEMS = {
    "nafems-t3": Problem(
        (35,),
        ((0.1, 35, 7200 * 440.5),),
        32,
        End(fixed=True),
        End("100 * sin(pi * t / 40)", fixed=True),
    ),
    "box-start": Problem(
        (1,), ((1, 1, 1),), 1, origin=-1, start=lambda x: 1.0 * ((x > -0.2) & (x < 0.3))
    ),
    "switch-on": Problem(
        (1,), ((1, 1, 1),), 24, right=End("Heaviside(t - 5, 1)", fixed=True), decay=1.0, jumps=(5,)
    ),
    "particle": Problem(
        (1e-14, 1.537e-5),
        ((8.5e-6, 1e-14, 1),),
        3600,
        right=End("1.537e-5"),
        start=25458.0,
        sphere=True,
    ),
    "column": Problem(
        (2e-5, 0.004, 2, 1e-6),
        ((1, (0.004 * 2e-5 + 1e-9) / 2, 1),),
        120_000,  # By then the front has left the column.
        End("1e-3", fixed=True),
        speed=1e-5,
        decay=1e-6,
    ),
    "layered-wall": Problem(
        (0.04, 25),
        ((0.2, 0.8, 1.6e6), (0.3, 0.04, 5e4)),
        259_200,
        End("7.7 * 20", 7.7),
        End("25 * (5 + 6 * sin(2 * pi * t / 86400))", 25),
        start=20.0,
    ),
    "brake": Problem(
        (1.8e6, 35),
        ((0.05, 35, 3.8e6),),
        60,  # Times over the whole horizon would miss the pulse.
        End("1.8e6 * Heaviside(10 - t, 0)"),
        End("50 * 293", 50),
        start=293.0,
        jumps=(10,),
    ),
    "porous-medium": Problem(
        (1,),
        ((1, 1, 1),),
        0.01,
        origin=-1,
        start=lambda x: _barenblatt(0, x),
        power=2,
        exact=_barenblatt,
    ),
}
