"""Layered walls, pipes and balls: their errors, and what they conserve."""

import numpy as np
import pytest

from tests.support import bounded, untrained

SYMMETRIES = {None: (0, 1.0), "cylinder": (1, 2 * np.pi), "sphere": (2, 4 * np.pi)}


class Layers:
    """2 to 6 random layers with sources, cooled at the right and heated or held at the left."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        count, self.symmetry = rng.integers(2, 7), list(SYMMETRIES)[seed % 3]
        widths = 10 ** rng.uniform(-3, -0.7, count)
        self.edges = rng.uniform(0.01, 0.3) + np.r_[0, widths.cumsum()]
        self.k, self.rho_c = 10 ** rng.uniform(-1.7, 2.3, count), 10 ** rng.uniform(4, 6.6, count)
        self.h, self.hot, self.is_held = 10 ** rng.uniform(0.5, 3), rng.uniform(30, 900), seed % 2
        resistance = (widths / self.k).sum() + 1 / self.h
        self.q = (rng.random(count) < 0.3) * rng.uniform(0, 100, count) / widths / resistance
        self.t = (widths @ self.rho_c) * resistance * np.sort(10 ** rng.uniform(-3.5, 0.5, 4))
        self.x = np.sort(np.r_[self.edges, rng.uniform(self.edges[0], self.edges[-1], 12)])

    def spec(self):
        regions = [
            f"[regions.layer{i}]\nx = [{low}, {high}]\nk = {k}\nrho_c = {rho_c}\nq = {q}"
            for i, (low, high, k, rho_c, q) in enumerate(
                zip(self.edges, self.edges[1:], self.k, self.rho_c, self.q, strict=False)
            )
        ]
        left = f"value {self.hot}" if self.is_held else f"flux {self.h} * ({self.hot} - u)"
        symmetry = f'symmetry = "{self.symmetry}"' if self.symmetry else ""
        return bounded(
            "rho_c * u_t = div(k * grad(u)) + q",
            f"left {left}; right flux {self.h} * (5 - u)",
            "20",
            domain=f"x = [{self.edges[0]}, {self.edges[-1]}]\n{symmetry}",
            more="\n".join(regions),
            t=f"[0, {self.t[-1]}]",
        )

    def by_finite_volumes(self, parts):
        """u [t, x] and the heat lost at the right [t]. They are exact in time."""
        power, angle = SYMMETRIES[self.symmetry]
        graded = (1 - np.cos(np.linspace(0, np.pi, parts + 1)[:-1])) / 2
        nodes = np.r_[(self.x[:-1, None] + np.outer(np.diff(self.x), graded)).ravel(), self.x[-1]]
        middles, areas = (nodes[1:] + nodes[:-1]) / 2, angle * nodes[[0, -1]] ** power
        layer = self.edges.searchsorted(middles) - 1
        halves = angle * np.diff([nodes[:-1], middles, nodes[1:]] ** np.array(power + 1), axis=0)
        mass, load = (
            (np.r_[own[layer] * halves[0], 0] + np.r_[0, own[layer] * halves[1]]) / (power + 1)
            for own in (self.rho_c, self.q)
        )
        links = self.k[layer] * angle * middles**power / np.diff(nodes)
        films = areas * [1e5 * links[0] / areas[0] if self.is_held else self.h, self.h]
        load[[0, -1]] += films * [self.hot - 20, 5 - 20]
        # The inverse's eigenvectors, since rounding would swamp the slow modes of the matrix
        # itself.
        root, resistance = np.sqrt(mass), np.cumsum(1 / np.r_[films[0], links, films[1]])
        inverse = (
            np.minimum.outer(resistance, resistance)
            - np.outer(resistance, resistance) / resistance[-1]
        )
        inverse = inverse[:-1, :-1]
        times, modes = np.linalg.eigh(root[:, None] * inverse * root)
        steady = inverse @ load
        decay = np.exp(-self.t[:, None] / times.clip(min=1e-100))
        u = 20 + steady - (decay * (modes.T @ (root * steady))) @ modes.T / root
        return u[:, ::parts], films[1] * (u[:, -1] - 5)

    def truth(self):
        """Extrapolated from two grids."""
        pairs = zip(self.by_finite_volumes(12), self.by_finite_volumes(24), strict=True)
        return [(4 * fine - coarse) / 3 for coarse, fine in pairs]


@pytest.mark.parametrize("seeds", [range(20), pytest.param(range(20, 200), marks=pytest.mark.slow)])
def test_no_error_exceeds_its_tolerance_in_random_layers(seeds):
    worst = 0
    for seed in seeds:
        layers = Layers(seed)
        model, (u, loss) = untrained(layers.spec()), layers.truth()
        span = np.ptp(np.r_[u.ravel(), 20])  # The true one is at least this.
        for tolerance in (1e-2, 1e-3):
            request = {"t": layers.t, "tolerance": tolerance}
            found = model.solve([1], x=layers.x, **request).u
            flux = model.solve([1], reduce="flux", over="right", **request).u
            shares = abs(found - u).max() / span, abs(flux + loss).max() / abs(loss).max()
            assert max(shares) <= tolerance, (seed, tolerance)
            worst = max(worst, max(shares) / tolerance)
    print(f"The worst error is {worst:.2g} of its tolerance.")


TWO = "[regions.one]\nx = [0, 0.3]\nk = 50\n[regions.two]\nx = [0.3, 1]\nk = 0.02"


@pytest.mark.parametrize("symmetry", SYMMETRIES)
@pytest.mark.parametrize(
    "equation",
    [
        "u_t = div(k * grad(u))",
        "u_t = div(k * (0.1 + u^2) * grad(u))",
        "u_t = div(k * grad(u) - [sin(3 * t) * x * u])",
    ],
)
def test_mass_is_kept_between_closed_ends(equation, symmetry):
    domain = "x = [0, 1]\n" + (f'symmetry = "{symmetry}"' if symmetry else "")
    box = "step(x - 0.2) * step(0.7 - x)"
    model = untrained(bounded(equation, "left flux 0; right flux 0", box, domain=domain, more=TWO))
    power, angle = SYMMETRIES[symmetry]
    mass = angle * (0.7 ** (power + 1) - 0.2 ** (power + 1)) / (power + 1)
    found = model.solve([1], t=[1e-3, 0.1, 0.37, 3], reduce="integral").u
    print(f"The mass is kept to {abs(found / mass - 1).max():.1e}.")
    np.testing.assert_allclose(found, mass, rtol=1e-8)
