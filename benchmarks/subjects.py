"""The models that `benchmarks.trust` tries, each with a truth that shares no code with dldmf."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import brentq
from scipy.sparse import diags, kron

import dldmf_model
from dldmf_model import Model, Spec, Store
from dldmf_model.problem import Region
from dldmf_training import finetune, train

from . import cdr, flow

CASES = Path(__file__).parent.parent / "tests/data/cases"
FACES = (0, 1e-4, 1e-2)


@dataclass
class Subject:
    """`fine` gives u [mu, t, *point] on a grid whose every `stride`th point is in `space`."""

    label: str
    model: Model
    count: int
    together: int = 25
    stride: int = 1

    @property
    def horizon(self) -> float:
        return self.model.card.validation.region.t_max

    @property
    def box(self) -> np.ndarray:
        return np.transpose([*self.model.card.validation.region.mu.values()])

    def draw(self, reach: float, rng: np.random.Generator) -> np.ndarray:
        low, high = self.box
        return rng.uniform(low / reach, high * reach, (self.together, len(low)))

    def times(self, reach: float, rng: np.random.Generator) -> np.ndarray:
        """One from far down the logarithmic scale, and two that lean towards the start."""
        return self.horizon * reach * np.sort([10 ** rng.uniform(-6, -1), *rng.random(2) ** 2])

    def span_times(self, t: np.ndarray) -> np.ndarray:
        end = max(self.model.spec.horizon, t.max())
        return np.unique([0, *t, *end * np.geomspace(1e-6, 1, 40), *np.linspace(0, end, 21)])

    def values(self, fine: np.ndarray) -> np.ndarray:
        return fine[(..., *[slice(None, None, self.stride)] * len(self.space))]

    def reduced(self, mu: np.ndarray, t: np.ndarray, fine: np.ndarray) -> dict[str, np.ndarray]:
        flat = fine.reshape(*fine.shape[:2], -1)
        mean = flat.mean(-1)
        if not self.model.spec.domain.is_periodic:
            mean = np.trapezoid(flat, dx=1 / (flat.shape[-1] - 1))
        return {"min": flat.min(-1), "max": flat.max(-1), "mean": mean}

    def jacobian(self, mu: np.ndarray, t: np.ndarray) -> np.ndarray:
        """[mu, t, *point, parameter], by central differences."""
        columns = []
        for unit in np.eye(mu.shape[1]):
            step = 1e-4 * mu @ unit
            after, before = (
                self.values(self.fine(mu + k * step[:, None] * unit, t)) for k in (1, -1)
            )
            columns.append(((after - before).T / (2 * step)).T)
        return np.stack(columns, axis=-1)

    def has_jacobian(self, mu: np.ndarray) -> np.ndarray:
        return np.ones(len(mu), bool)


class Cdr(Subject):
    space = {"x": cdr.X}  # noqa: RUF012

    @property
    def _start(self) -> cdr.Initial:
        return cdr.sine if "sine" in self.model.card.name else cdr.gaussian

    def draw(self, reach: float, rng: np.random.Generator) -> np.ndarray:
        if self.model.card.validation.region.is_point:
            return self.box[0] * rng.uniform(
                *1 + np.array([-1, 1]) * 0.004 * reach**4, (self.together, 3)
            )
        mu = super().draw(reach, rng)
        return np.where(rng.random(mu.shape) < 0.1, rng.choice(FACES, mu.shape), mu)

    def _truth(self, mu: np.ndarray, t: np.ndarray, is_whole: bool = False) -> list[np.ndarray]:
        """The less diffusion, the more points. `is_whole` returns them all."""
        found = [None] * len(mu)
        sizes = np.select([mu[:, 1] >= 0.1, mu[:, 1] >= 1e-3], [2048, 4096], 16384)
        for points in np.unique(sizes):
            x = np.arange(points) * (2 * np.pi / points) if is_whole else cdr.X
            rows = np.flatnonzero(sizes == points)
            u = cdr.truth(
                mu[rows], t, self._start, x=x, points=points, first_step=self._first_step(mu)
            )
            for row, values in zip(rows, u, strict=True):
                found[row] = values
        return found

    def _first_step(self, mu: np.ndarray) -> float:
        return min(1e-4, 1e-3 / mu[:, 2].max())

    def span_times(self, t: np.ndarray) -> np.ndarray:
        return np.unique([0, *t, *np.geomspace(1e-5, max(self.model.spec.horizon, t.max()), 30)])

    def fine(self, mu: np.ndarray, t: np.ndarray) -> np.ndarray:
        return np.array(self._truth(mu, t))

    def reduced(self, mu: np.ndarray, t: np.ndarray, fine: np.ndarray) -> dict[str, np.ndarray]:
        """With no transport, the start's extremes stay on the grid."""
        still = self._truth(mu * [0, 1, 1], t, is_whole=True)
        found = {
            kind: np.array([getattr(u, kind)(-1) for u in still]) for kind in ("min", "max", "mean")
        }
        # Without diffusion a notch is narrower than any even grid.
        near = np.geomspace(1e-12, np.pi, 20_000)
        x = 1.5 * np.pi + np.r_[-near[::-1], near]
        for row in np.flatnonzero(mu[:, 1] == 0):
            u = cdr.truth(mu[[row]] * [0, 1, 1], t, self._start, x=x)[0]
            found["mean"][row] = np.trapezoid(u, x) / (2 * np.pi)
        return found

    def has_jacobian(self, mu: np.ndarray) -> np.ndarray:
        return mu[:, 1] >= 1e-2

    def jacobian(self, mu: np.ndarray, t: np.ndarray) -> np.ndarray:
        """The derivative by ν is a spike as wide as √(ν t), so the early times get more points."""
        parts = ((t[t < 3e-3], 32768), (t[t >= 3e-3], 2048 if mu[:, 1].min() >= 0.1 else 4096))
        options = {"initial": self._start, "first_step": self._first_step(mu)}
        found = [cdr.jacobian(mu, times, points=points, **options) for times, points in parts]
        return np.concatenate(found, axis=1)


class Flow(Subject):
    space = {"x": flow.X, "y": flow.X}  # noqa: RUF012

    def times(self, reach: float, rng: np.random.Generator) -> np.ndarray:
        return 0.5 * np.sort(rng.choice(np.arange(1, round(40 * reach**0.5)), 3, replace=False))

    def span_times(self, t: np.ndarray) -> np.ndarray:
        return np.arange(0, max(self.horizon, t.max()) + 0.1, 0.5)

    def fine(self, mu: np.ndarray, t: np.ndarray) -> np.ndarray:
        return flow.truth(
            mu[:, 0], t, points=96, x=np.arange(64 * self.stride) / (64 * self.stride)
        )


class Brake(Subject):
    """A 10 s pulse of heat on a steel plate, by the series of its eigenfunctions."""

    space = {"x": np.linspace(0, 0.05, 101)}  # noqa: RUF012

    def times(self, reach: float, rng: np.random.Generator) -> np.ndarray:
        near_the_edge = 10 + rng.choice([-1, 1]) * 10 ** rng.uniform(-3, 0.9)
        return rng.choice(
            [near_the_edge, *super().times(reach, rng)], 1
        )  # The surrogate suits only some.

    def span_times(self, t: np.ndarray) -> np.ndarray:
        return np.union1d(super().span_times(t), [10])

    def fine(self, mu: np.ndarray, t: np.ndarray) -> np.ndarray:
        return np.array([self._one(*row, t) for row in mu])

    def _one(self, q: float, k: float, t: np.ndarray) -> np.ndarray:
        length, film, x = 0.05, 50.0, np.linspace(0, 0.05, 100 * self.stride + 1)
        biot = film * length / k
        roots = np.array(
            [
                brentq(
                    lambda z: z * np.sin(z) - biot * np.cos(z),
                    n * np.pi,
                    (n + 0.5) * np.pi,
                    xtol=1e-14,
                )
                for n in range(1500)
            ]
        )
        waves = np.cos(np.outer(roots, x / length))
        sizes = q * length / k / roots**2 / (0.5 + np.sin(2 * roots) / (4 * roots))
        steady = q / film + q * (length - x) / k

        def switched_on(since: np.ndarray) -> np.ndarray:
            decay = np.exp(-k / 3.8e6 * np.outer(since.clip(min=0), (roots / length) ** 2))
            return np.where(since[:, None] > 0, steady - (decay * sizes) @ waves, 0)

        return 293 + switched_on(t) - switched_on(t - 10)


class Reactor(Subject):
    """An exothermic tubular reactor, by finite differences and scipy's BDF."""

    space = {"x": np.linspace(0, 5, 101)}  # noqa: RUF012

    def draw(self, reach: float, rng: np.random.Generator) -> np.ndarray:
        low, high = self.box
        beyond = (reach - 1) * np.array([5, 0.02])
        return rng.uniform(low - beyond, high + beyond, (self.together, 2))

    def times(self, reach: float, rng: np.random.Generator) -> np.ndarray:
        return self.horizon * reach * np.sort([10 ** rng.uniform(-3, -1), *rng.random(2)])

    def span_times(self, t: np.ndarray) -> np.ndarray:
        return np.union1d(t, np.linspace(0, max(self.horizon, t.max()), 41))

    def fine(self, mu: np.ndarray, t: np.ndarray) -> np.ndarray:
        """Extrapolated from two grids, which cancels their second-order error."""
        cells = 100 * self.stride
        return np.array(
            [
                (4 * self._one(*row, t, 2 * cells)[:, ::2] - self._one(*row, t, cells)) / 3
                for row in mu
            ]
        )

    def _one(self, inlet: float, speed: float, t: np.ndarray, cells: int) -> np.ndarray:
        h, dispersion, fed = 5 / cells, 0.005, np.array([2000, inlet])

        def rate(_: float, state: np.ndarray) -> np.ndarray:
            u = state.reshape(-1, 2)
            padded = np.vstack([u[1] - 2 * h * speed / dispersion * (u[0] - fed), u, u[-2]])
            moved = dispersion * np.diff(padded, 2, axis=0) / h**2
            moved -= speed * (padded[2:] - padded[:-2]) / (2 * h)
            burnt = 1e9 * np.exp(-7e4 / (8.314 * u[:, 1])) * u[:, 0]
            return (moved + np.c_[-burnt, (burnt - (u[:, 1] - 330)) / 40]).ravel()

        pattern = kron(diags([1.0] * 3, [-1, 0, 1], shape=(cells + 1,) * 2), np.ones((2, 2)))
        start = np.tile([0.0, 330.0], cells + 1)
        run = solve_ivp(
            rate, (0, t[-1]), start, "BDF", t, rtol=1e-8, atol=1e-6, jac_sparsity=pattern
        )
        return run.y[::2].T

    def has_jacobian(self, mu: np.ndarray) -> np.ndarray:
        return np.zeros(len(mu), bool)  # Differences of adaptive steps are no truth.


def _trained(spec: Spec, **options: float) -> Model:
    with tempfile.TemporaryDirectory() as folder:
        return Model(train(spec, Store(folder), device="cpu", **options), "cpu")


def _long_fine_tune() -> Model:
    region = Region(mu={"beta": (3, 3), "nu": (1, 1), "rho": (300, 300)}, t_max=160)
    return Model(finetune(Store().read("cdr"), region, method="full", device="cpu"), "cpu")


def _bundled(name: str) -> Model:
    return dldmf_model.load(name, device="cpu")


SUBJECTS = {
    "cdr": lambda: Cdr("`cdr`", _bundled("cdr"), 500),
    "cdr-sine": lambda: Cdr("`cdr-sine`", _bundled("cdr-sine"), 300),
    "cdr-paper": lambda: Cdr("`cdr-paper`", _bundled("cdr-paper"), 300),
    "navier-stokes": lambda: Flow("`navier-stokes`", _bundled("navier-stokes"), 18, 3, 8),
    "undertrained": lambda: Cdr(
        "`cdr` after 400 steps",
        _trained(Spec.parse(_bundled("cdr").spec.text.replace("samples =", "#")), steps=400),
        200,
    ),
    "fine-tune": lambda: Cdr("`cdr` tuned at ρ = 300 to t = 160", _long_fine_tune(), 100, 5),
    "brake": lambda: Brake(
        "A brake's heat pulse", _trained(Spec.read(CASES / "brake.toml"), minutes=1), 200, 5, 20
    ),
    "reactor": lambda: Reactor(
        "A stiff reactor", _trained(Spec.read(CASES / "reactor.toml"), minutes=1), 16, 2, 10
    ),
}
