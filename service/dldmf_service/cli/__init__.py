"""The `dldmf` command. Commands import what they need when they run, so that --help is quick."""

from typing import Any

import click

from ._analyse import calibrate, sensitivity
from ._check import check
from ._evaluate import evaluate
from ._finetune import finetune
from ._models import models
from ._serve import serve, worker
from ._solve import solve
from ._train import train


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except Exception as error:
            from dldmf_client import ClientError
            from dldmf_model import DldmfError

            if isinstance(error, (DldmfError, ClientError, OSError)):
                raise click.ClickException(str(error)) from error
            raise


@click.group(
    cls=_Commands,
    commands=[
        serve,
        worker,
        solve,
        models,
        check,
        train,
        finetune,
        evaluate,
        calibrate,
        sensitivity,
    ],
)
@click.version_option(package_name="dldmf")
def main() -> None:
    """Solutions of parameterized PDEs in well under a millisecond.

    Every option is also an environment variable: --store is DLDMF_STORE, and so on.
    """
