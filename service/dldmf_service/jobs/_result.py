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
    remedy = _remedy_for_data(card) if measured.data else _remedy(card)
    return " ".join([_verdict(measured), *_places(measured), remedy])


def _verdict(measured: Validation) -> str:
    if measured.trusted_share >= _TRUSTED_ENOUGH:
        return f"It keeps the default tolerance, but its mean error is {measured.mean_error:.2%}."
    outcome = "Those requests are refused" if measured.data else "The solver answers there"
    return (
        f"It is not accurate enough: its mean error is {measured.mean_error:.2%}, and for "
        f"{1 - measured.trusted_share:.0%} of μ there are times at which it misses the default "
        f"tolerance. {outcome}."
    )


def _places(measured: Validation) -> Iterator[str]:
    covered = measured.data.covered_share if measured.data else 1.0
    if covered < _TRUSTED_ENOUGH:
        yield f"{1 - covered:.0%} of μ are outside the data, far from every run."
    if measured.trusted_share < _TRUSTED_ENOUGH * covered:
        times = " and ".join(f"{low:.3g} to {high:.3g}" for low, high in measured.misses.times[:4])
        parts = [
            f"{name} from {low:.3g} to {high:.3g}"
            for name, (low, high) in measured.misses.mu.items()
        ]
        where = f"for {' and '.join(parts)}" if parts else "all over the range"
        yield f"The misses lie {f'at t from {times}, ' if times else ''}{where}."
    if measured.unconverged:
        yield f"The solver itself fails for {measured.unconverged} of {measured.samples} μ."


def _remedy_for_data(card: Card) -> str:
    measured = card.validation
    if measured.limit == "runs":
        return (
            "The runs are the limit, so more training will not help: add runs where requests are "
            "refused, or snapshots if that is between their times."
        )
    if measured.limit == "basis":
        return (
            "The basis is the limit, so longer training will not help: train with modes above "
            f"{card.network.modes} in [network]. If the runs are noisy, nothing will help."
        )
    return _remedy(card)


def _remedy(card: Card) -> str:
    """By what limits the network."""
    limit, narrow = card.validation.limit, "narrow the ranges or shorten t"
    if card.finetune and limit == "basis" and card.network.dynamics != "projected":
        return "The parent's basis is the limit: train a new model whose ranges hold this region."
    if card.finetune and limit != "basis":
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
