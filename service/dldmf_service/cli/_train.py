"""dldmf train."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ._options import device_option, json_option, option, store_option

if TYPE_CHECKING:
    from dldmf_model import Card


@click.command()
@click.argument("spec_file", metavar="SPEC.toml", type=click.Path(exists=True, dir_okay=False))
@store_option
@option("--minutes", type=float, help="The time budget for training.  [default: the spec's, or 8]")
@option("--steps", type=int, help="Take exactly this many steps, and do not stop early.")
@option("--seed", type=int, help="[default: the spec's, or 0]")
@option("--resume", is_flag=True, help="Carry on with this spec's interrupted run.")
@option("--dask", metavar="ADDRESS", help="Run the solver on this Dask scheduler's workers.")
@option("--promote", is_flag=True, help="Make the new version what the bare name means.")
@device_option
@json_option
def train(spec_file: str, store: Path | None, promote: bool, as_json: bool, **options: Any) -> None:
    """Train a model from its equation or its data, measure its errors, and publish it."""
    from dldmf_client.progress import ProgressBar
    from dldmf_model import Spec, Store

    from ..jobs import result_of

    spec, target = Spec.read(spec_file), Store(store)
    import dldmf_training

    try:
        with ProgressBar() as bar:
            checkpoint = dldmf_training.train(
                spec,
                target,
                report=lambda now: bar.show(now.stage, now.fraction),
                note=lambda sentence: click.echo(sentence, err=True),
                **options,
            )
    except KeyboardInterrupt:
        click.echo("Interrupted. Run the same command with --resume to carry on.", err=True)
        raise click.exceptions.Exit(130) from None
    card = checkpoint.card
    if promote:
        target.promote(card.reference)
    is_default = target.resolve(card.name)[1] == card.version
    advice = result_of(card).advice
    if as_json:
        outcome = {"model": card.reference, "default": is_default, "advice": advice}
        click.echo(json.dumps(outcome | card.model_dump(include={"training", "validation"})))
    else:
        _describe(card, is_default, advice)


def _describe(card: "Card", is_default: bool, advice: str | None) -> None:
    measured = card.validation
    judge = f"Against the solver on {measured.samples} μ"
    if measured.data:
        judge = f"On {measured.samples} of its {measured.data.runs} runs, held out"
    click.echo(
        f"Published {card.reference}. {judge}, its mean error "
        f"is {measured.mean_error:.3%} and its worst {measured.worst_error:.3%}."
    )
    if advice:
        click.echo(advice)
    if not is_default:
        click.echo(f"To make {card.name} mean it: dldmf models promote {card.reference}")
