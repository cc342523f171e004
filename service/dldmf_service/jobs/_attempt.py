"""One attempt at one job, in a process of its own: `python -m ... STORE DEVICE JOB`.

Cancelling it is a kill.
"""

import sys
import threading
import time
from contextlib import suppress
from typing import Any

from dldmf_client.schemas import TrainRequest
from dldmf_model import Checkpoint, DldmfError, Spec, Store
from dldmf_model.serving import target_region

from .._children import run_as_child
from ._records import Jobs
from ._result import result_of

_SECONDS_BETWEEN_REPORTS = 0.5
# Where each stage starts and ends on the job's own scale.
_STAGES = {
    "solving": (0.1, 0.15),
    "tuning": (0.15, 0.7),
    "training": (0.15, 0.8),
    "validating": (0.8, 1.0),
}


def _keep_beating(jobs: Jobs, job_id: str) -> None:
    while True:
        jobs.beat(job_id)
        time.sleep(1)


def attempt(jobs: Jobs, job_id: str, device: Any) -> None:
    import dldmf_training

    reported = 0.0

    def report(now: dldmf_training.Progress) -> None:
        nonlocal reported
        if not now.fraction or time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS:
            start, end = _STAGES[now.stage]
            with suppress(OSError):  # Progress is not worth failing for.
                jobs.report(job_id, now.stage, start + (end - start) * now.fraction)
            reported = time.monotonic()

    def publish(checkpoint: Checkpoint) -> None:
        jobs.succeed(job_id, checkpoint, result_of(checkpoint.card))

    request, store = jobs.get(job_id).request, jobs.store
    try:
        if isinstance(request, TrainRequest):
            spec = Spec.parse(request.spec)
            has_begun = jobs.get(job_id).stage in ("solving", "training")
            resume = has_begun and dldmf_training.has_interrupted_run(spec, store)
            dldmf_training.train(
                spec,
                store,
                minutes=request.minutes,
                resume=resume,
                device=device,
                report=report,
                publish=publish,
            )
        else:
            parent = store.read(request.model)
            region = target_region(parent, request.mu, request.t_max)
            options: Any = request.model_dump(include={"method", "outer_layers"})
            publish(
                dldmf_training.finetune(parent, region, **options, device=device, report=report)
            )
    except DldmfError as error:
        jobs.fail(job_id, str(error))
    except TimeoutError:
        raise  # A frozen process holds a lock; a later attempt will get through.
    except OSError as error:
        jobs.fail(job_id, f"the result could not be stored: {error.strerror}")


if __name__ == "__main__":
    run_as_child()
    root, device, job_id = sys.argv[1:]
    jobs = Jobs(Store(root))
    threading.Thread(target=_keep_beating, args=(jobs, job_id), daemon=True).start()
    attempt(jobs, job_id, device)
