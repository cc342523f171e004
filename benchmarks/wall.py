"""The two walls of `examples/` under any outdoor temperature, by code that is none of ours.

Finite volumes around 241 nodes, and graded steps of Alexander's L-stable method of third order.
"""

import numba
import numpy as np

_SKIN = 0.3 - 0.05 * np.linspace(1, 0, 61) ** 2  # A step outdoors first warms a very thin layer.
X = np.r_[np.linspace(0, 0.2, 121)[:-1], np.linspace(0.2, 0.25, 61)[:-1], _SKIN]
SENSORS = X[[0, 60, 120, 180, 240]]
HOUR, HORIZON = 3600.0, 259200.0
_GAMMA = 0.435866521508459
_TABLEAU = np.array(
    [
        [0, 0],
        [(1 - _GAMMA) / 2, 0],
        [-(6 * _GAMMA**2 - 16 * _GAMMA + 1) / 4, (6 * _GAMMA**2 - 20 * _GAMMA + 5) / 4],
    ]
)


def truth(mu, signal, t, *, is_radiating, start=20.0, steps=20):
    """T [time, node] at rising times, for a signal as a request gives it."""
    knots, value = np.asarray(signal["t"], float), np.asarray(signal["value"], float)
    edges = np.union1d(np.r_[0, knots[knots < t[-1]]], t)
    first, last = (np.interp(own, knots, value) for own in (edges[:-1], edges[1:]))
    if signal.get("between") == "hold":
        first = last = value[knots.searchsorted(edges[:-1], "right") - 1]
    found = _march(*map(float, mu), float(is_radiating), start + 0 * X, edges, first, last, steps)
    return found[edges.searchsorted(t)]


def random_signal(rng, duration):
    """Steps, noise or a daily cycle with weather on top, within the examples' range."""
    t = HOUR * np.arange(int(duration / HOUR) + 2)
    kind = rng.choice(["steps", "noise", "cycle"])
    if kind == "steps":
        t = np.unique(np.r_[0, rng.uniform(0, duration, 3 + len(t) // 12), t[-1]])
        return {"t": t, "value": rng.uniform(-20, 40, len(t)), "between": "hold"}
    if kind == "noise":
        value = rng.uniform(-5, 25) + rng.uniform(1, 10) * rng.standard_normal(len(t))
    else:
        weather = np.convolve(rng.standard_normal(len(t) + 47), np.ones(48) / 2, "valid")
        value = rng.uniform(0, 20) + rng.uniform(2, 12) * np.sin(np.pi * t / 43200) + weather
    return {"t": t, "value": value.clip(-20, 40), "between": str(rng.choice(["linear", "hold"]))}


@numba.njit(cache=True)
def _march(k_wool, h_out, nonlinear, start, edges, first, last, steps):
    count, widths = len(X), X[1:] - X[:-1]
    is_brick = X[1:] <= 0.2
    conductance, slope = np.where(is_brick, 0.8, k_wool) / widths, np.where(is_brick, 0.002, 0.006)
    capacity, halves = np.zeros(count), np.where(is_brick, 1.6e6, 5e4) * widths / 2
    capacity[1:] += halves
    capacity[:-1] += halves
    found, rates = np.empty((len(edges), count)), np.zeros((3, count))
    found[0], u = start, start.copy()
    diagonal, right, link = np.empty(count), np.empty(count), np.empty(count - 1)
    for piece in range(len(edges) - 1):
        length = edges[piece + 1] - edges[piece]
        parts = steps * (1 + int(length / HOUR / 2))
        for step in range(parts):
            before, after = (step / parts) ** 2, ((step + 1) / parts) ** 2
            h, old = (after - before) * length, u.copy()
            for stage in range(3):
                share = before + (after - before) * (_TABLEAU[stage].sum() + _GAMMA)
                air = first[piece] + (last[piece] - first[piece]) * share
                known = old + h * (_TABLEAU[stage, 0] * rates[0] + _TABLEAU[stage, 1] * rates[1])
                for _ in range(20):
                    for i in range(count):
                        diagonal[i] = capacity[i] / (h * _GAMMA)
                        right[i] = diagonal[i] * known[i]
                    for i in range(count - 1):
                        link[i] = conductance[i] * (
                            1 + nonlinear * slope[i] * (u[i] + u[i + 1]) / 2
                        )
                        diagonal[i] += link[i]
                        diagonal[i + 1] += link[i]
                    kelvin, emission = u[-1] + 273.15, nonlinear * 0.9 * 5.67e-8
                    tangent = 4 * emission * kelvin**3
                    diagonal[0] += 7.7
                    right[0] += 7.7 * 20
                    diagonal[-1] += h_out + tangent
                    right[-1] += h_out * air + tangent * u[-1]
                    right[-1] += emission * ((air + 263.15) ** 4 - kelvin**4)
                    if _solve_into(u, diagonal, link, right) < 1e-4 or not nonlinear:
                        break
                rates[stage] = (u - known) / (h * _GAMMA)
        found[piece + 1] = u
    return found


@numba.njit(cache=True)
def _solve_into(u, diagonal, link, right):
    """By the Thomas algorithm. Returns the largest change of u."""
    for i in range(1, len(u)):
        factor = link[i - 1] / diagonal[i - 1]
        diagonal[i] -= factor * link[i - 1]
        right[i] += factor * right[i - 1]
    change = 0.0
    for i in range(len(u) - 1, -1, -1):
        new = (right[i] + (link[i] * u[i + 1] if i < len(link) else 0.0)) / diagonal[i]
        change, u[i] = max(change, abs(new - u[i])), new
    return change
