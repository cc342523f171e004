"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

_Command = TypeVar("_Command", bound=Callable[..., Any])


def option(name: str, *declarations: str, **settings: Any) -> Callable[[_Command], _Command]:
    """An option that is also an environment variable."""
    variable = "DLDMF_" + name.removeprefix("--").replace("-", "_").upper()
    return click.option(name, *declarations, envvar=variable, show_default=True, **settings)


store_option = option(
    "--store",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder of checkpoints.  [default: in the user's data directory]",
)
device_option = option("--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto")
json_option = option("--json", "as_json", is_flag=True, help="Print machine-readable output.")
key_option = option("--api-key", help="The key for the service at --url.")


def _check_picture(_: click.Context, __: click.Parameter, path: Path | None) -> Path | None:
    if path and path.suffix.lower() != ".png":
        raise click.BadParameter(f"{path} must end in .png")
    return path


def picture_option(what: str) -> Callable[[_Command], _Command]:
    kind = click.Path(dir_okay=False, path_type=Path)
    return option("--output", "-o", type=kind, callback=_check_picture, help=f"A .png of {what}.")


field_option = option("--field", help="By default the model's first.")
url_option = option("--url", help="Use a running service, and not the local store.")
