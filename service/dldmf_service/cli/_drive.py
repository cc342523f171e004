"""The options that give a model its signals and its start, and that say how to read a log."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ._options import option
from ._values import named_option

if TYPE_CHECKING:
    from dldmf_model import Spec

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
LOG_KEYS = ("units", "start", "timezone", "date_order", "between")


def _numbers_or_file(_: click.Context, __: click.Parameter, text: str | None) -> object:
    if text is None or Path(text).is_file():
        return text and Path(text)
    try:
        pairs = (part.split("=") for part in text.split(","))
        return {name.strip(): float(value) for name, value in pairs}
    except ValueError:
        raise click.BadParameter(f"{text} is no file, and not name=number,... either") from None


def drive_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for decorate in (
        option("--date-order", type=click.Choice(["dmy", "mdy"]), help="For dates like 05/01/26."),
        option("--timezone", help="That of timestamps which state none, such as Europe/Berlin."),
        option("--start", metavar="TIME", help="The time of t = 0, for a file with timestamps."),
        named_option("--units", "NAME=UNIT,...", "The model's, where its spec has none."),
        named_option("--initial", "FIELD=FILE.npy|NUMBER", "Evenly spaced values to start from."),
        option("--state", type=_FILE, help="Carry on from what --save-state wrote."),
        option(
            "--between",
            type=click.Choice(["linear", "hold"]),
            default="linear",
            help="What a signal does between its samples.",
        ),
        option(
            "--signals",
            metavar="FILE|NAME=NUMBER,...",
            callback=_numbers_or_file,
            help="A CSV or xlsx file with times and a column for each signal, or constants.",
        ),
    ):
        command = decorate(command)
    return command


def with_start(options: dict[str, Any]) -> dict[str, Any]:
    """With the state and the initial fields in place of their files."""
    from dldmf_model.support import decode_text

    found = dict(options)
    if path := options.get("state"):
        states = (decode_text(path.read_bytes()) or "").split() or [""]
        found["state"] = states if states[1:] else states[0]
    if initial := options.get("initial"):
        found["initial"] = {field: _samples(text) for field, text in initial.items()}
    return found


def _samples(text: str) -> Any:
    import numpy as np

    try:
        return np.load(text, allow_pickle=False) if text.lower().endswith(".npy") else float(text)
    except (ValueError, EOFError) as error:
        raise click.BadParameter(f"{text}: {error}", param_hint="--initial") from None


def as_request(spec: "Spec", options: dict[str, Any]) -> dict[str, Any]:
    """A solve's options, with every file read."""
    from dldmf_model import read_signals

    request = with_start({key: own for key, own in options.items() if own is not None})
    reading = {key: request.pop(key) for key in LOG_KEYS if key in request}
    if isinstance(path := request.get("signals"), Path):
        t = request.get("t", [0.0])
        until = max([t["start"], t["stop"]] if isinstance(t, dict) else t)
        request["signals"] = found = read_signals(path, spec, until=until, **reading)
        if found.start is not None and "state" in request and "start" not in reading:
            raise click.UsageError(f"{path} has timestamps, so with --state give --start too")
        if found.skipped:
            click.echo(f"{path}: skipped {found.skipped:,} blank cells.", err=True)
    return request
