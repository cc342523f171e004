"""Accepting a job."""

from dldmf_client.schemas import FineTuneRequest, Job, TrainRequest
from dldmf_model import InvalidRequestError, Spec, TooLargeError
from dldmf_model.serving import target_region
from dldmf_model.spaces import make_basis

from ._records import JobRequest, Jobs

# For a spec from the network. `dldmf train` has only the spec file's own, wider limits.
_MOST_MINUTES = 60
_MOST_WIDTH = 256
_MOST_VALUES_IN_A_STEP = 5e7


def submit(jobs: Jobs, request: JobRequest, key: str | None, limit: int) -> Job:
    """Refuse a bad request now, and pin the version that a bare name means now."""
    if earlier := jobs.repeat_of(key, request):
        return earlier
    if isinstance(request, TrainRequest):
        _check_cost(Spec.parse(request.spec), request.minutes)
        return jobs.add(key, request, request, limit)
    return jobs.add(key, request, _pinned(jobs, request), limit)


def _pinned(jobs: Jobs, request: FineTuneRequest) -> FineTuneRequest:
    parent = jobs.store.read(request.model)
    target_region(parent, request.mu, request.t_max)
    return request.model_copy(update={"model": parent.card.reference})


def _check_cost(spec: Spec, minutes: float | None) -> None:
    minutes = spec.training.minutes if minutes is None else minutes
    if not 0 < minutes <= _MOST_MINUTES:
        raise InvalidRequestError(f"minutes is {minutes:g}; it must be in (0, {_MOST_MINUTES}]")
    if spec.training.samples:
        raise TooLargeError("samples has no time limit, so a job cannot set it. Use `dldmf train`")
    network, sizing = spec.network, make_basis(spec, 2).sizing
    basis = make_basis(spec, network.modes or sizing.most_modes)
    points, batch = basis.grid_size, basis.batch_for(len(spec.parameters))
    for_a_point = network.width if network.decoder == "concat" else len(spec.outputs)
    for_a_time = max(points * for_a_point, network.width * network.depth)
    values = (spec.training.batch or batch) * spec.training.times * for_a_time
    if values > _MOST_VALUES_IN_A_STEP or max(network.width, network.latent) > _MOST_WIDTH:
        raise TooLargeError(
            f"the spec is too costly for a job: a step takes {values:.2g} values, against a limit "
            f"of {_MOST_VALUES_IN_A_STEP:.0g}, and width and latent may be up to {_MOST_WIDTH}. "
            "Drop its [network] and [training] tables, or use `dldmf train`"
        )
