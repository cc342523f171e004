"""Parameters and axes as they are typed on a command line."""

import re
from collections.abc import Callable
from typing import Any

import click

from ._options import field_option, option


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{text.strip()!r} is not a number") from None


def _numbers(text: str) -> list[float]:
    return [_number(part) for part in text.split(",")]


def _named(text: str) -> dict[str, str]:
    values: dict[str, str] = {}
    for part in text.split(","):
        name, equals, value = (piece.strip() for piece in part.partition("="))
        if not equals:
            raise ValueError(f"expected name=value, got {part!r}. Write decimals with a point")
        if name in values:
            raise ValueError(f"{name} is given twice")
        values[name] = value
    return values


def _mu(text: str) -> dict[str, float] | list[float]:
    if "=" not in text:
        return _numbers(text)
    return {name: _number(value) for name, value in _named(text).items()}


def _target(text: str) -> dict[str, float | list[float]]:
    sides = {name: [*map(_number, value.split(":"))] for name, value in _named(text).items()}
    return {name: side[0] if len(side) == 1 else side for name, side in sides.items()}


def _axis(text: str) -> dict[str, float] | list[float]:
    if ":" not in text:
        return _numbers(text)
    if not (parts := re.fullmatch(r"([^:]+):([^:]+):\s*([0-9]+)\s*", text)):
        raise ValueError(f"expected START:STOP:COUNT with a whole count, got {text!r}")
    start, stop, count = _number(parts[1]), _number(parts[2]), int(parts[3])
    if count == 1 and start != stop:
        raise ValueError(
            f"{text!r} is START:STOP:COUNT, and one value cannot reach from {start:g} to {stop:g}"
        )
    return {"start": start, "stop": stop, "num": count}


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _sensors(text: str) -> list[float] | list[list[float]]:
    return [_numbers(point) for point in text.split(";")] if ";" in text else _numbers(text)


class _Parsed(click.ParamType[object]):
    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        self.name, self._parse = name, parse

    def convert(
        self, value: str, param: click.Parameter | None, ctx: click.Context | None
    ) -> object:
        try:
            return self._parse(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)


MU = _Parsed("name=value,...", _mu)
AXIS = _Parsed("axis", _axis)


def box_option(text: str, *, required: bool = False) -> Callable[..., Any]:
    """A value or a range for some parameters, in one --mu or in several."""

    def join(_: click.Context, __: click.Parameter, parts: tuple[str, ...]) -> object:
        try:
            return _target(",".join(parts)) if parts else None
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    form = "NAME=VALUE|LOW:HIGH,..."
    return option("--mu", multiple=True, callback=join, metavar=form, required=required, help=text)


def named_option(
    name: str, form: str, text: str, convert: Callable[[str], object] = str, *others: str
) -> Callable[..., Any]:
    """Values by name, in one option or in several."""

    def join(_: click.Context, __: click.Parameter, parts: tuple[str, ...]) -> object:
        try:
            return (
                {key: convert(own) for key, own in _named(",".join(parts)).items()}
                if parts
                else None
            )
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    return option(name, *others, multiple=True, callback=join, metavar=form, help=text)


sensor_option = named_option(
    "--sensor",
    "COLUMN=X,...",
    "A sensor's place, for a file with a column for each. In 2D, write X:Y.",
    lambda text: [*map(_number, text.split(":"))],
    "sensors",
)


def grid_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Where a solution is wanted."""
    reductions = click.Choice(["mean", "integral", "min", "max", "flux"])
    for decorate in (
        field_option,
        option(
            "--outputs", type=_Parsed("name,...", _names), help="Names from the spec's [outputs]."
        ),
        option(
            "--sensors",
            type=_Parsed("x,x,...", _sensors),
            help="Points, as 0.1,0.2 or in 2D 0,1;2,3.",
        ),
        option("--over", help="The region or the boundary that --reduce is over."),
        option("--reduce", type=reductions, help="Over --x, or without it over the domain."),
        option("--t", type=AXIS, help="The same, for time, unless the problem is steady."),
        option("--z", type=AXIS, help="The same, for a model with three."),
        option("--y", type=AXIS, help="The same, for a model with two space dimensions."),
        option("--x", type=AXIS, help="START:STOP:COUNT, or a list such as 0,0.5,5."),
    ):
        command = decorate(command)
    return command
