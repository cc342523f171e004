"""dldmf evaluate."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ._options import device_option, field_option, json_option, option, picture_option, store_option
from ._values import MU

if TYPE_CHECKING:
    from dldmf_training import Score

_COLUMNS = {
    "relative_l2": ("relative L2", ".3%"),
    "mean_absolute_error": ("mean absolute", ".1e"),
    "max_error": ("maximum", ".1e"),
    "explained_variance": ("explained variance", ".6g"),
}


@click.command()
@click.argument("name", metavar="MODEL")
@option("--samples", type=click.IntRange(1, 100_000), default=32, help="μ in and out of range.")
@option("--seed", type=click.IntRange(min=0), help="[default: fresh μ every time]")
@option(
    "--against", type=click.Path(exists=True, dir_okay=False), help="A .npz of x, t and u[t, x]."
)
@option("--mu", type=MU, help="The parameters of that file.")
@field_option
@picture_option("the worst μ in range: its solution, error map and error over time")
@store_option
@device_option
@json_option
def evaluate(
    name: str,
    against: str | None,
    mu: Any,
    output: Path | None,
    store: Path | None,
    device: Any,
    as_json: bool,
    **options: Any,
) -> None:
    """Measure MODEL's surrogate against the solver, in and beyond its trained range and times."""
    import orjson

    import dldmf_model
    from dldmf_client.progress import ProgressBar

    if (against is None) != (mu is None):
        raise click.UsageError("--against and --mu go together")
    model = dldmf_model.Model(dldmf_model.Store(store).read(name), device)
    import dldmf_training

    if against:
        found = dldmf_training.evaluate_against(model, against, mu, options["field"])
    else:
        with ProgressBar() as bar:
            found = dldmf_training.evaluate(
                model, report=lambda f: bar.show("solving", f), **options
            )
    region = model.card.validation.region
    if as_json:
        report = {
            "model": model.reference,
            "scores": found.scores,
            "unconverged": found.unconverged,
        }
        click.echo(orjson.dumps(report))
    else:
        click.echo(
            f"{model.reference}, trained for {region}. Each cell is the mean (worst) over μ."
        )
        header = ["", *(title for title, _ in _COLUMNS.values()), "hold last frame"]
        rows = [header, *map(_cells, found.scores)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            click.echo("  ".join(map(str.ljust, row, widths)).rstrip())
        if found.unconverged:
            click.echo(f"{found.unconverged} μ are left out: the solver did not converge for them.")
    if output and against and not found.worst_case:
        raise click.UsageError("a picture of errors needs nodes on a line; drop -o")
    if output and found.worst_case:
        from .._plots import plot_errors

        plot_errors(found.worst_case, model.reference, region.t_max, output)


def _cells(score: "Score") -> list[str]:
    cells = [
        f"{score.mean[n]:{style}} ({score.worst[n]:{style}})" for n, (_, style) in _COLUMNS.items()
    ]
    return [
        f"{score.parameters}, {score.times}",
        *cells,
        "" if score.hold is None else f"{score.hold:.3%}",
    ]
