"""dldmf calibrate and dldmf sensitivity."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from ._drive import as_request, drive_options, with_start
from ._options import device_option, field_option, json_option, option, picture_option, store_option
from ._values import box_option, grid_options, sensor_option

_box_option = box_option("Fix or bound parameters, as beta=3,nu=0:2.  [default: their ranges]")


def _print_json(entries: dict[str, Any]) -> None:
    import orjson

    click.echo(orjson.dumps(entries, default=lambda array: array.tolist()))


@click.command()
@click.argument("name", metavar="MODEL")
@click.argument("path", metavar="LOG.csv|LOG.xlsx", type=click.Path(exists=True, dir_okay=False))
@_box_option
@field_option
@sensor_option
@drive_options
@picture_option("the fit")
@store_option
@device_option
@json_option
def calibrate(
    name: str,
    path: str,
    output: Path | None,
    store: Path | None,
    device: Any,
    as_json: bool,
    **options: Any,
) -> None:
    """Fit MODEL's parameters to a log: x, [y,] t and u, or a column for each sensor."""
    import dldmf_model
    from dldmf_client.progress import ProgressBar

    model = dldmf_model.load(name, store=store, device=device)
    with ProgressBar(delay=2) as bar:
        fit = dldmf_model.calibrate(
            model, path, report=lambda f: bar.show("fitting", f), **with_start(options)
        )
    readings = fit.readings
    if as_json:
        _print_json(
            {key: own for key, own in vars(fit).items() if key not in ("fitted", "readings")}
            | {"columns": readings.columns, "skipped": readings.skipped}
        )
    else:
        click.echo(
            f"{fit.model} ({fit.source}), {len(fit.fitted)} readings, "
            f"RMS residual {fit.rms_residual:.3g}"
        )
        click.echo("Columns: " + ", ".join(f"{k} from {v!r}" for k, v in readings.columns.items()))
        if readings.skipped:
            click.echo(f"Skipped {readings.skipped:,} blank cells.")
        for parameter, (low, high) in fit.interval.items():
            note = f"95% interval {low:.5g} to {high:.5g}" if low < high else "fixed"
            click.echo(f"  {parameter} = {fit.mu[parameter]:.5g}  ({note})")
        for warning in fit.warnings:
            click.echo(f"Warning: {warning}")
    if output:
        from .._plots import plot_fit

        plot_fit(fit, readings, output)


@click.command()
@click.argument("name", metavar="MODEL")
@grid_options
@drive_options
@_box_option
@option("--evaluations", type=int, help="[default: 100,000, or 4,096 of a spec]")
@option("--tolerance", type=float, default=0.01, help="For each evaluation, as in solve.")
@option("--seed", type=click.IntRange(min=0), default=0)
@picture_option("the indices")
@store_option
@device_option
@json_option
def sensitivity(
    name: str, output: Path | None, store: Path | None, device: Any, as_json: bool, **options: Any
) -> None:
    """First-order and total Sobol indices of MODEL, at every point and time."""
    import dldmf_model
    from dldmf_client.progress import ProgressBar

    model = dldmf_model.load(name, store=store, device=device)
    request = as_request(model.spec, options)
    with ProgressBar(delay=2) as bar:
        found = dldmf_model.sensitivity(model, report=lambda f: bar.show("sampling", f), **request)
    if as_json:
        _print_json(asdict(found))
    else:
        click.echo(f"{found.model}, {found.evaluations:,} evaluations.")
        if found.unvouched_share:
            click.echo(
                f"{found.unvouched_share:.1%} of them lie outside the data or the tolerance."
            )
        if still := (~found.varies).sum():
            click.echo(
                f"{still} of {found.varies.size} outputs do not vary beyond the model's "
                "error, and get no index."
            )
        if found.varies.any():
            click.echo(
                "Weighted by variance over the outputs (--json has each, with its interval):"
            )
            for parameter, first, total in zip(
                found.parameters, found.first.overall, found.total.overall, strict=True
            ):
                click.echo(f"  {parameter}: first-order {first:.3f}, total {total:.3f}")
    if output:
        from .._plots import plot_sensitivity

        grid = {
            key: options[key]
            for key in ("x", "y", "z", "t", "reduce", "over", "sensors", "outputs")
        }
        anywhere = [parameter.range[0] for parameter in model.spec.parameters.values()]
        plot_sensitivity(found, model.check(anywhere, **grid), output)
