"""dldmf check."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from ._options import json_option

if TYPE_CHECKING:
    from dldmf_model import Spec
    from dldmf_model.problem import DataSpec


@click.command()
@click.argument("spec_file", metavar="SPEC.toml", type=click.Path(exists=True, dir_okay=False))
@json_option
def check(spec_file: str, as_json: bool) -> None:
    """Show how a spec is understood, and solve it at a few corners."""
    import orjson

    from dldmf_model import Spec, SpecError
    from dldmf_model.problem import DataSpec

    spec = Spec.read(spec_file)
    is_from_data = isinstance(spec, DataSpec)
    lines = list(_data_statement(spec) if isinstance(spec, DataSpec) else _statement(spec))
    if not as_json:
        click.echo("\n".join(lines))
    import dldmf_training

    try:
        found = dldmf_training.survey(spec)
    except SpecError as error:
        raise SpecError(f"{spec_file}: {error}") from None
    corners, notes, loss = found.corners, found.notes, found.training.loss
    if as_json:
        facts = {"loss": loss, "modes": found.network.modes or None, "corners": corners}
        return click.echo(orjson.dumps({"problem": lines, **facts, "notes": notes}))
    click.echo("\nAt a few μ:")
    for corner in corners:
        mu = ", ".join(f"{name}={value:.4g}" for name, value in corner.mu.items())
        if corner.failure:
            click.echo(f"{mu}: the solver fails: {corner.failure}.")
            continue
        spans = zip(spec.outputs, corner.least, corner.largest, strict=True)
        sizes = "; ".join(f"{name} from {low:.6g} to {high:.6g}" for name, low, high in spans)
        click.echo(
            f"{mu}: {sizes}" + ("" if is_from_data else f" (solver error {corner.error:.0e})")
        )
    for name, offset in zip(spec.fields, found.scales.offset, strict=False):
        if offset:
            click.echo(f"Errors in {name} are relative to its distance from {offset:.6g}.")
    where = " where the solver converges" if any(corner.failure for corner in corners) else ""
    how = "on the solver's runs" if loss == "runs" else f"with {found.network.modes} modes"
    if found.network.dynamics == "projected":
        how = "as projected dynamics, from runs under random signals"
    if is_from_data:
        how = "on these runs"
    click.echo("\n".join([f"\nReady to train{where}, {how}.", *notes]))
    return None


def _data_statement(spec: "DataSpec") -> Iterator[str]:
    assert spec.dataset is not None
    counts, coverage = sorted(len(run.t) for run in spec.dataset.runs), spec.coverage
    yield f"{spec.name}: {len(counts)} runs of {', '.join(spec.fields)} on {spec.domain}"
    for name, parameter in spec.parameters.items():
        low, high = parameter.range
        yield f"  {name} from {low:g} to {high:g}, on a {parameter.scale} scale"
    if spec.is_steady:
        yield "  steady"
    else:
        times = " to ".join(map(str, sorted({counts[0], counts[-1]})))
        yield f"  t from {coverage.start:g} to {coverage.end:g}, with {times} times in a run"


def _statement(spec: "Spec") -> Iterator[str]:
    from dldmf_model.problem import Call, show

    yield f"{spec.name}: {spec.domain}, {spec.region}"
    for name, box in spec.domain.regions:
        yield f"  region {name}: " + " by ".join(f"[{low:g}, {high:g}]" for low, high in box)
    for name, ((low, high), default) in spec.signals.items():
        yield f"  signal {name} from {low:g} to {high:g}, and by default {show(default)}"
    yield from (f"  {name} = {show(value)}" for name, value in spec.derived.items())
    for field, balance, start, conditions in zip(
        spec.fields, spec.balances, spec.initial, spec.conditions, strict=True
    ):
        assert isinstance(balance, Call)
        yield f"  {show(balance.arguments[1])} = {show(balance.arguments[0])}"
        given = (
            show(start)
            if isinstance(start, float | str | Call)
            else f"samples of shape {getattr(start, 'shape', ())}"
        )
        at_start = f"{field}({', '.join(spec.axes)}, 0) ="
        yield f"  {f'first guess for {field}:' if spec.is_steady else at_start} {given}"
        for side, (kind, formula) in conditions.items():
            name = {"value": field, "slope": f"{field}_x", "flux": f"flux of {field} inward"}[kind]
            x = spec.domain.parts[side][0][0]
            yield f"  {name}({x:g}{'' if spec.is_steady else ', t'}) = {show(formula)}"
