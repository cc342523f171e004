"""dldmf finetune."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ._options import device_option, json_option, key_option, option, store_option, url_option
from ._values import box_option

if TYPE_CHECKING:
    from dldmf_client.schemas import JobResult


@click.command()
@click.argument("model")
@box_option("Such as beta=3,nu=0.5:2,rho=50.", required=True)
@option("--t-max", type=float, help="[default: the model's horizon]")
@option("--method", type=click.Choice(["svd", "full"]), default="svd")
@option("--outer-layers", is_flag=True, help="With svd, tune the first and last layers too.")
@url_option
@key_option
@store_option
@device_option
@json_option
def finetune(
    url: str | None, api_key: str | None, store: Path | None, device: Any, as_json: bool, **job: Any
) -> None:
    """Make a new version of MODEL that is accurate at a point, or in a box, of μ."""
    result = _ask_service(url, api_key, job) if url else _tune_here(store, device, **job)
    click.echo(
        json.dumps(result.model_dump())
        if as_json
        else f"Published {result.model}: the error there fell from {result.error_before:.3%} to "
        f"{result.error_after:.3%}. Ask for it by that name. {result.advice or ''}"
    )


def _ask_service(url: str, key: str | None, request: dict[str, Any]) -> "JobResult":
    from dldmf_client import Client

    with Client(url, api_key=key) as client:
        job = client.finetune(**request)
        try:
            result = client.wait(job, progress=True).result
        except KeyboardInterrupt:
            click.echo(f"The job {job.id} is {client.cancel(job).status}.", err=True)
            raise
    assert result is not None
    return result


def _tune_here(
    root: Path | None, device: Any, model: str, mu: Any, t_max: float | None, **options: Any
) -> "JobResult":
    from dldmf_client.progress import ProgressBar
    from dldmf_model import Store
    from dldmf_model.serving import target_region

    from ..jobs import result_of

    store = Store(root)
    parent = store.read(model)
    region = target_region(parent, mu, t_max)
    import dldmf_training

    with ProgressBar() as bar:
        checkpoint = dldmf_training.finetune(
            parent, region, device=device, report=lambda p: bar.show(p.stage, p.fraction), **options
        )
    store.add(checkpoint)
    return result_of(checkpoint.card)
