"""Problems with closed-form solutions, which cover what a spec file can say."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy import cos, exp, pi, sin

from dldmf_model import Spec


@dataclass(frozen=True)
class Problem:
    """`solution(a, t, x[, y])` broadcasts, and is that of the last field."""

    text: str
    solution: Callable[..., np.ndarray]
    offset: float = 0.0

    @property
    def spec(self) -> Spec:
        return Spec.parse(self.text)

    def where(self) -> dict[str, np.ndarray]:
        spec = self.spec
        space = zip(spec.axes, spec.domain.intervals, strict=True)
        return {"t": np.linspace(0, spec.horizon, 41)} | {
            n: np.linspace(*ends, 57) for n, ends in space
        }

    def exact(self, a: float) -> np.ndarray:
        return self.solution(a, *np.meshgrid(*self.where().values(), indexing="ij"))


def _problem(
    equation: str,
    initial: str,
    ends: tuple[str, str] | None = None,
    domain: str = "x = [0, 1]\nt = [0, 1]",
    a: str = "[0.5, 2]",
) -> str:
    boundary = f"[boundary.u]\nleft = {{ {ends[0]} }}\nright = {{ {ends[1]} }}" if ends else ""
    tables = f"[parameters]\na = {{ range = {a} }}\n[domain]\n{domain}\n[equation]\n{equation}"
    return f'name = "exact"\n{tables}\n[initial]\n{initial}\n{boundary}\n'


def in_units(length: float, time: float, size: float, offset: float) -> Problem:
    """A travelling front of Burgers's equation, between walls that follow it."""
    front = f"{offset} + {size} * (1 - tanh((X / {length} - T / {time}) / (2 * a)))"
    rate = f"a * {length**2 / time} * u_xx - {length / time / size} * (u - {offset}) * u_x"
    ends = tuple(
        f'value = "{front.replace("X", f"({x})").replace("T", "t")}"' for x in (-length, 2 * length)
    )
    text = _problem(
        f'u_t = "{rate}"',
        f'u = "{front.replace("X", "x").replace("T", "0")}"',
        ends,
        f"x = [{-length}, {2 * length}]\nt = [0, {time}]",
        "[0.2, 0.5]",
    )
    return Problem(
        text,
        lambda a, t, x: offset + size * (1 - np.tanh((x / length - t / time) / (2 * a))),
        offset,
    )


PROBLEMS = {
    "values at both ends": Problem(
        _problem(
            'u_t = "a * u_xx / 10"', 'u = "a * x + sin(pi * x)"', ('value = "0"', 'value = "a"')
        ),
        lambda a, t, x: a * x + exp(-a * pi**2 * t / 10) * sin(pi * x),
    ),
    "slopes at both ends": Problem(
        _problem(
            'u_t = "a * u_xx / 10"', 'u = "x^2 + cos(pi * x)"', ('slope = "0"', 'slope = "2"')
        ),
        lambda a, t, x: x**2 + a * t / 5 + exp(-a * pi**2 * t / 10) * cos(pi * x),
    ),
    "a Robin end with a parameter": Problem(
        _problem(
            'u_t = "u_xx"',
            'u = "1 + cos(a * x)"',
            ('slope = "0"', 'slope = "-a * tan(a) * (u - 1)"'),
            a="[0.5, 1.2]",
        ),
        lambda a, t, x: 1 + exp(-(a**2) * t) * cos(a * x),
    ),
    "a diffusivity that varies in x and t": Problem(
        _problem(
            'u_t = "a * (1 + t) * (1 + x)^2 * u_xx / 10"',
            'u = "(1 + x)^2"',
            ('value = "exp(a * (t + t^2 / 2) / 5)"', 'slope = "u"'),
        ),
        lambda a, t, x: (1 + x) ** 2 * exp(a * (t + t**2 / 2) / 5),
    ),
    "a source that varies in time": Problem(
        _problem(
            'u_t = "a * u_xx + (5 * cos(5 * t) + a * sin(5 * t)) * sin(x)"',
            'u = "0"',
            domain='x = [0, "2 * pi"]\nt = [0, 2]',
        ),
        lambda a, t, x: sin(5 * t) * sin(x),
    ),
    "two fields": Problem(
        _problem(
            'height_t = "-flow_x"\nflow_t = "-a^2 * height_x"',
            'height = "cos(x)"\nflow = "0"',
            domain='x = [0, "2 * pi"]\nt = [0, 2]',
        ),
        lambda a, t, x: a * sin(a * t) * sin(x),
    ),
    "a plane": Problem(
        _problem(
            'u_t = "a * (u_xx + u_yy) / 10 - u_x - a * u_y"',
            'u = "sin(x) * cos(2 * y)"',
            domain='x = [0, "2 * pi"]\ny = [0, "pi"]\nt = [0, 1]',
        ),
        lambda a, t, x, y: exp(-a * t / 2) * sin(x - t) * cos(2 * (y - a * t)),
    ),
    "a front, in plain units": in_units(1.0, 1.0, 1.0, 0.0),
    "the same over 1e-3, until 1e6": in_units(1e-3, 1e6, 1e-9, 0.0),
    "the same over 1e3, as 0.001 on 300": in_units(1e3, 1e-3, 1e-3, 300.0),
}
