"""dldmf check."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from ._options import json_option

if TYPE_CHECKING:
    from dldmf_model import Spec


@click.command()
@click.argument("spec_file", metavar="SPEC.toml", type=click.Path(exists=True, dir_okay=False))
@json_option
def check(spec_file: str, as_json: bool) -> None:
    """Show how a spec is understood, and solve it at a few corners."""
    import orjson

    from dldmf_model import Spec, SpecError

    spec = Spec.read(spec_file)
    lines = list(_statement(spec))
    if not as_json:
        click.echo("\n".join(lines))
    import dldmf_training

    try:
        found = dldmf_training.survey(spec)
    except SpecError as error:
        raise SpecError(f"{spec_file}: {error}") from None
    if as_json:
        return click.echo(
            orjson.dumps(
                {
                    "problem": lines,
                    "modes": found.network.modes,
                    "corners": found.corners,
                    "notes": found.notes,
                }
            )
        )
    click.echo("\nAt a few μ and times:")
    for corner in found.corners:
        mu = ", ".join(f"{name}={value:.4g}" for name, value in corner.mu.items())
        spans = zip(spec.outputs, corner.least, corner.largest, strict=True)
        sizes = "; ".join(f"{name} from {low:.6g} to {high:.6g}" for name, low, high in spans)
        if corner.failure:
            click.echo(f"{mu}: the solver fails: {corner.failure}.")
        else:
            click.echo(f"{mu}: {sizes} (solver error {corner.error:.0e})")
    for name, offset in zip(spec.fields, found.scales.offset, strict=False):
        if offset:
            click.echo(f"Errors in {name} are relative to its distance from {offset:.6g}.")
    where = " where the solver converges" if any(c.failure for c in found.corners) else ""
    click.echo(f"\nReady to train{where}, with {found.network.modes} modes.")
    for note in found.notes:
        click.echo(note)
    return None


def _statement(spec: "Spec") -> Iterator[str]:
    from dldmf_model.problem import show

    yield f"{spec.name}: {spec.domain}, {spec.region}"
    yield from (f"  {name} = {show(value)}" for name, value in spec.derived.items())
    for field, rate, start, ends in zip(
        spec.fields, spec.rates, spec.initial, spec.boundary, strict=True
    ):
        yield f"  {field}_t = {show(rate)}"
        given = f"samples of shape {start.shape}" if hasattr(start, "shape") else show(start)
        yield f"  {field}({', '.join(spec.axes)}, 0) = {given}"
        for x, end in zip(spec.domain.intervals[0], ends or (), strict=False):
            name = f"{field}_x" if end.of_slope else field
            yield f"  {name}({x:g}, t) = {show(end.written)}"
