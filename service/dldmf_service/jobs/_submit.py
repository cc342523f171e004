"""Accepting a job."""

from dldmf_client.schemas import FineTuneRequest, Job
from dldmf_model.core import target_region

from ._records import Jobs


def submit_finetune(jobs: Jobs, request: FineTuneRequest, key: str | None, limit: int) -> Job:
    """Refuse a bad target now, and pin the version that the bare name means now."""
    if earlier := jobs.repeat_of(key, request):
        return earlier
    parent = jobs.store.read(request.model)
    target_region(parent, request.mu, request.t_max)
    pinned = request.model_copy(update={"model": parent.card.reference})
    return jobs.add(key, request, pinned, limit)
