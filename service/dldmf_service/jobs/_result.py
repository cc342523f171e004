"""What a finished job reports."""

from collections.abc import Iterator

from dldmf_client.schemas import JobResult
from dldmf_model import Card
from dldmf_model.storage import Validation

_ACCURATE_ENOUGH = 1e-3
_TRUSTED_ENOUGH = 0.97
_WHOLE = "use the method 'full', or a smaller region"


def result_of(card: Card) -> JobResult:
    return JobResult(
        model=card.reference,
        error_before=card.finetune.error_before if card.finetune else None,
        error_after=card.finetune.error_after if card.finetune else card.validation.mean_error,
        advice=_advice(card),
    )


def _advice(card: Card) -> str | None:
    """What to change, if a model is not accurate enough."""
    measured = card.validation
    if measured.mean_error <= _ACCURATE_ENOUGH and measured.trusted_share >= _TRUSTED_ENOUGH:
        return None
    return " ".join([_verdict(measured), *_places(measured), _remedy(card)])


def _verdict(measured: Validation) -> str:
    if measured.trusted_share >= _TRUSTED_ENOUGH:
        return f"It keeps the default tolerance, but its mean error is {measured.mean_error:.2%}."
    return (
        f"It is not accurate enough: its mean error is {measured.mean_error:.2%}, and for "
        f"{1 - measured.trusted_share:.0%} of μ there are times at which it misses the default "
        "tolerance. The solver answers there."
    )


def _places(measured: Validation) -> Iterator[str]:
    if measured.trusted_share < _TRUSTED_ENOUGH:
        times = " and ".join(f"{low:.3g} to {high:.3g}" for low, high in measured.misses.times[:4])
        parts = [
            f"{name} from {low:.3g} to {high:.3g}"
            for name, (low, high) in measured.misses.mu.items()
        ]
        where = f"for {' and '.join(parts)}" if parts else "all over the range"
        yield f"The misses lie {f'at t from {times}, ' if times else ''}{where}."
    if measured.unconverged:
        yield f"The solver itself fails for {measured.unconverged} of {measured.samples} μ."


def _remedy(card: Card) -> str:
    """By what limits the network."""
    limit, narrow = card.validation.limit, "narrow the ranges or shorten t"
    if card.finetune and limit == "basis":
        return "The parent's basis is the limit: train a new model whose ranges hold this region."
    if card.finetune:
        return f"To improve it, {_WHOLE if card.finetune.method == 'svd' else narrow}."
    if limit == "basis":
        return (
            f"The basis is the limit, so longer training will not help: raise modes above "
            f"{card.network.modes} in [network], or {narrow}."
        )
    minutes = card.training.settings.minutes
    if limit == "runs":
        return (
            "Too few runs are the limit: it fits them far better than other μ. Train for "
            f"longer than {minutes:g} minutes, give the solver more cores or --dask, or {narrow}."
        )
    return (
        f"The network is the limit: train for longer than {card.training.seconds / 60:.2g} "
        f"minutes, raise width above {card.network.width} in [network], or {narrow}."
    )
