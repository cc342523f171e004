"""dldmf models."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ._options import json_option, option, store_option

if TYPE_CHECKING:
    from dldmf_client.schemas import ModelVersion
    from dldmf_model import Store


def _shared(name: str) -> Any:
    """An option's value, whether it stands before or after the subcommand; typed ones win."""
    own = click.get_current_context()
    is_typed = own.get_parameter_source(name) == click.core.ParameterSource.COMMANDLINE
    return (own if is_typed else own.parent or own).params[name]


def _store() -> "Store":
    from dldmf_model import Store

    return Store(_shared("store"))


def _confirm(action: str, reference: str) -> None:
    as_json = _shared("as_json")
    click.echo(json.dumps({"model": reference}) if as_json else f"{action} {reference}")


@click.group(invoke_without_command=True)
@store_option
@json_option
@click.pass_context
def models(context: click.Context, store: Path | None, as_json: bool) -> None:
    """List the stored versions, or change them. A star marks what a bare name means."""
    if context.invoked_subcommand is None:
        from dldmf_model import Store

        from .._catalog import list_models

        found = list_models(Store(store))
        click.echo(found.model_dump_json() if as_json else "\n".join(map(_line, found.models)))


def _line(version: "ModelVersion") -> str:
    if version.parameters is None:
        return f"! {version.model}  {version.error}"
    box = " ".join(f"{name}={low:g}:{high:g}" for name, (low, high) in version.parameters.items())
    line = f"{'*' if version.default else ' '} {version.model}  {box} t<={version.t_max:g}"
    line += f"  mean error {version.mean_error:.3%}"
    if version.parent:
        line += f"  from {version.parent}"
    if not version.measured:
        line += "  (the solver answers until `dldmf models upgrade`)"
    return line


@models.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@store_option
@json_option
def add(folder: Path, **_: Any) -> None:
    """Copy the checkpoint in FOLDER into the store."""
    from dldmf_model import Checkpoint

    _confirm("Added", _store().add(Checkpoint.read(folder)))


@models.command()
@click.argument("model")
@store_option
@json_option
def promote(model: str, **_: Any) -> None:
    """Make MODEL, as NAME@VERSION, what its bare name means."""
    _confirm("Promoted", _store().promote(model))


@models.command()
@click.argument("model")
@store_option
@json_option
def remove(model: str, **_: Any) -> None:
    """Delete MODEL, as NAME@VERSION."""
    _store().remove(model)
    _confirm("Removed", model)


@models.command()
@click.argument("chosen", metavar="[MODEL]...", nargs=-1)
@option(
    "--samples",
    type=click.IntRange(32, 100_000),
    help="How many μ to solve.  [default: up to 2,048, as about a minute allows]",
)
@store_option
@json_option
def upgrade(chosen: tuple[str, ...], samples: int | None, **_: Any) -> None:
    """Measure format 1 versions again, in place, so that their surrogates answer again."""
    from dldmf_client.progress import ProgressBar
    from dldmf_model import DldmfError

    from .. import _upgrade

    store, as_json = _store(), _shared("as_json")
    waiting = _upgrade.unmeasured(store.entries())
    if chosen:
        named = ["@".join(store.resolve(model)) for model in chosen]
        waiting = [reference for reference in waiting if reference in named]
    failed = {}
    for reference in waiting:
        try:
            with ProgressBar() as bar:
                _upgrade.upgrade(store, reference, samples, bar.show)
        except DldmfError as error:  # The others may still succeed.
            failed[reference] = str(error)
        if not as_json and reference not in failed:
            click.echo(f"Measured {reference}")
    if as_json:
        click.echo(
            json.dumps({"measured": [r for r in waiting if r not in failed], "failed": failed})
        )
    elif not waiting:
        click.echo("Nothing needs measuring.")
    if failed:
        causes = (f"{reference} stays with the solver: {why}" for reference, why in failed.items())
        raise click.ClickException("\n".join(causes))
