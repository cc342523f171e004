"""Manufactured solutions converge at the expected order, on fixed meshes and with fixed steps.

sympy derives each source and boundary value from the solution, with its own div and grad.
"""

import re

import numpy as np
import pytest
import sympy as sp

from dldmf_model import Spec
from dldmf_model.solvers import radau_rule
from dldmf_model.solvers.elements._radau import RadauStepper
from dldmf_model.spaces import DEGREES, Assembly, ElementSystem, SimplexMesh, WeakTerms
from tests.support import bounded

x, y, t = sp.symbols("x y t")
HELD = "left value {u}; right value {u}"
# Each has its equation, its conditions and its symmetry. {F} is the true value of the formula F.
OPERATORS = {
    "written out": ("u_t = u_xx - 2 * u_x - u", "left slope {u_x}; right value {u}", None),
    "flux form": ("(2 + x) * u_t = div((1 + x^2) * grad(u))", HELD, None),
    "dx": ("u_t + dx(u^2 / 2) = dx(dx(u))", HELD, None),
    "nonlinear": ("u * u_t = div((1 + u^2) * grad(u)) - u^3", HELD, None),
    "varying in time": ("u_t = div((2 + sin(t)) * grad(u))", HELD, None),
    "cylinder": ("u_t = div(3 * grad(u))", "right flux {3 * u_x}", "cylinder"),
    "sphere": ("u_t = div(u * grad(u))", "right value {u}", "sphere"),
    "fluxes": ("u_t = div(2 * grad(u))", "left flux {-2 * u_x}; right flux {2 * u_x}", None),
    "Robin": ("u_t = u_xx", "left slope u + {u_x - u}; right slope {u_x + u} - u", None),
    "radiation": ("u_t = div(grad(u))", "left value {u}; right flux {u_x + u^4} - u^4", None),
    "inflow": ("u_t + (1 + x) * u_x = -u", "left value {u}", None),
    "wave": ("u_tt = div((1 + x) * grad(u))", "left value {u}; right flux {2 * u_x}", None),
}


def manufactured(name, u, axes=(x,), domain="x = [0, 1]", operators=OPERATORS):
    """The spec that u solves."""
    equation, ends, symmetry = operators[name]
    volume = x ** {None: 0, "cylinder": 1, "sphere": 2}[symmetry]
    known = {f"u_{by}": u.diff(*sp.symbols(list(by))) for by in ("x", "y", "xx", "t", "tt")} | {
        "u": u,
        "dx": lambda f: f.diff(x),
        "grad": lambda f: sp.Matrix([f.diff(axis) for axis in axes]),
        "div": lambda v: sum((volume * v[i]).diff(axis) for i, axis in enumerate(axes)) / volume,
    }

    def true(formula):
        return f"({sp.sympify(formula, known)})".replace("**", "^")

    left, right = equation.split("=")
    spec = bounded(
        f"{equation} + {true(f'{left} - ({right})')}",
        re.sub(r"{(.*?)}", lambda match: true(match[1]), ends),
        {"u": "0", "u_t": "0"} if "u_tt" in equation else "0",
        domain=domain + (f'\nsymmetry = "{symmetry}"' if symmetry else ""),
    )
    return Spec.stored(spec, None)


def error_at_the_end(spec, u, cells, degree, steps, stages, end=1.0):
    """The RMS error of u."""
    mesh = SimplexMesh.of_edges(spec.domain, spec.domain.even_axes(cells + 1))
    system = ElementSystem(Assembly(WeakTerms(spec), mesh, degree), np.ones((1, 1)))
    exact = {
        name: sp.lambdify([t, *sp.symbols(spec.axes)], own)
        for name, own in (("u", u), ("u_t", u.diff(t)))
    }
    state = system.unknowns(lambda name, points: exact[name](0.0, *points.values()))[None, None]
    stepper, size = RadauStepper(system, radau_rule(stages)), np.array([[end / steps]])
    for step in range(steps):
        change = np.zeros((1, stages, state.shape[2]))
        for _ in range(4):  # Each call takes a new Jacobian, and Newton's method ends at rounding.
            change, *_ = stepper.step(
                state, step * size, size, change, lambda last, _: abs(last).max((1, 2)) / 1e-13
            )
        state = state + change[:, -1:]
    space = system.assembly.spaces[0]
    found = system.assembly.sampler(space.quadrature, 0).gather(state).ravel()
    return np.sqrt((found - exact["u"](end, *space.quadrature.x.T)) ** 2 @ space.shares)


@pytest.mark.parametrize("name", OPERATORS)
def test_the_order_in_space_is_one_more_than_the_degree(name):
    u = 2 + sp.cos(5 * x) * (1 + t) / 2  # The steps are exact for it.
    spec = manufactured(name, u)
    for degree in DEGREES[1]:
        coarse, fine = (error_at_the_end(spec, u, cells, degree, 4, 4, 0.1) for cells in (5, 10))
        assert np.log2(coarse / fine) > degree + 0.7


@pytest.mark.parametrize("name", OPERATORS)
def test_the_order_in_time_is_at_least_one_more_than_the_stages(name):
    """Stiffness and moving boundary values can lower Radau's order from 2s − 1 to s + 1."""
    u = 2 + (1 + x**2) * sp.sin(9 * t + 1) / 4  # The elements are exact for it.
    spec = manufactured(name, u)
    for stages in (4, 6):
        coarse, fine = (error_at_the_end(spec, u, 1, 4, steps, stages) for steps in (8, 16))
        assert np.log2(coarse / fine) > stages + 0.7


def test_the_same_code_converges_on_triangles():
    ends = "left value {u}; right flux {u * u_x}; bottom flux {-u * u_y}; top value {u}"
    u = 2 + sp.cos(2 * x + 3 * y) * (1 + t) / 2
    plane = {"plane": ("u_t = div(u * grad(u))", ends, None)}
    spec = manufactured("plane", u, (x, y), "x = [0, 1]\ny = [0, 1]", plane)
    coarse, fine = (error_at_the_end(spec, u, cells, 3, 2, 4, 0.1) for cells in (4, 8))
    assert np.log2(coarse / fine) > 3.7
