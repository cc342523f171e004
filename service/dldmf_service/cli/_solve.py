"""dldmf solve."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ._drive import as_request, drive_options
from ._options import device_option, json_option, key_option, option, store_option, url_option
from ._values import MU, grid_options

if TYPE_CHECKING:
    from dldmf_model import Spec

    from .._formats import Answer

_SUFFIXES = (".npy", ".csv", ".json", ".png")


@click.command()
@click.argument("model")
@option("--mu", type=MU, multiple=True, required=True, help="Repeat it for a batch.")
@grid_options
@drive_options
@option(
    "--tolerance",
    type=float,
    help="The largest error accepted, as a share of the field's span and RMS.  [default: 0.01]",
)
@option("--atol", type=float, help="The largest error accepted, in the answer's own units.")
@option(
    "--fallback",
    type=click.Choice(["solver", "reject", "none", "always"]),
    help="What to do where the surrogate cannot keep the tolerance.  [default: solver]",
)
@option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    help=f"A file ending in {', '.join(_SUFFIXES)}.  [default: print CSV]",
)
@option(
    "--save-state",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the state at the last time to this file, for --state.",
)
@url_option
@key_option
@store_option
@device_option
@json_option
def solve(
    model: str,
    mu: tuple[Any, ...],
    output: Path | None,
    save_state: Path | None,
    url: str | None,
    api_key: str | None,
    store: Path | None,
    device: Any,
    as_json: bool,
    **given: Any,
) -> None:
    """Solve MODEL for some parameters. MODEL may be a SPEC.toml, which needs no training."""
    if output and output.suffix.lower() not in _SUFFIXES:
        raise click.BadParameter(f"{output} must end in {', '.join(_SUFFIXES)}", param_hint="-o")
    request = given | {"mu": mu[0] if len(mu) == 1 else list(mu)}
    if save_state and not given["state"]:
        request["initial"] = given["initial"] or {}  # Even an empty one asks for a state.
    answer = (
        _ask_service(url, api_key, model, request)
        if url
        else _solve_here(store, device, model, request)
    )
    _deliver(answer, output, as_json)
    if save_state and (state := answer.solution.state):
        from dldmf_model.support import write_durably

        write_durably(save_state, "\n".join([state] if isinstance(state, str) else state).encode())


def _solve_here(store: Path | None, device: Any, name: str, request: dict[str, Any]) -> "Answer":
    import dldmf_model

    from .._formats import Answer

    model = dldmf_model.load(name, store=store, device=device)
    query = model.check(**as_request(model.spec, request))
    return Answer(model.spec, query, model.answer(model.plan(query)))


def _ask_service(url: str, key: str | None, name: str, request: dict[str, Any]) -> "Answer":
    from dldmf_client import Client
    from dldmf_model import Solution
    from dldmf_model.serving import checker_for, is_spec_path

    from .._formats import Answer

    if is_spec_path(name):
        raise click.UsageError("a spec is solved on this machine; drop --url, or train it first")
    with Client(url, api_key=key) as client:
        card = client.card(name)
        reference = f"{card['name']}@{card['version']}"
        spec = _spec_of(card, lambda: client.mesh(reference).nodes)
        request = as_request(spec, request)
        query = checker_for(spec, card["network"]["modes"]).check(**request)
        solution = client.solve(reference, **request)
    return Answer(spec, query, Solution(**vars(solution)))


def _spec_of(card: dict[str, Any], nodes: Callable[[], list[list[float]]]) -> "Spec":
    """As much of a service's spec as it takes to check a request and to label the answer."""
    from dldmf_model import Spec
    from dldmf_model.problem import DataSpec, Outline, Region

    if not card["validation"].get("data"):
        return Spec.stored(card["spec"], None)
    outline = Outline.of_region(Region(**card["validation"]["measured"]), nodes())
    return DataSpec.from_outline(card["spec"], outline)


def _deliver(answer: "Answer", output: Path | None, as_json: bool) -> None:
    import orjson

    from .._formats import CSV, ENCODERS, JSON, NPY, summary

    solution = answer.solution
    if output is None:
        sys.stdout.buffer.writelines(ENCODERS[JSON if as_json else CSV](answer))
    elif (suffix := output.suffix.lower()) == ".png":
        from .._plots import plot_solution

        plot_solution(answer, output)
    else:
        with output.open("wb") as file:
            file.writelines(ENCODERS[{".npy": NPY, ".csv": CSV, ".json": JSON}[suffix]](answer))

    if as_json:
        click.echo(orjson.dumps(summary(solution) | {"output": str(output)}) if output else "")
    else:
        sys.stdout.flush()
        rows = zip(solution.source, solution.error_estimate, solution.error_absolute, strict=True)
        for source, relative, absolute in rows:
            estimate = "unknown"
            if relative is not None:
                estimate = f"{relative:.2g}, and up to {absolute:.2g} in any value"
            click.echo(f"{solution.model}: {source}, error estimate {estimate}", err=True)
