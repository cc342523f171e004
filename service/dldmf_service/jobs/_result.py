"""What a finished job reports."""

from dldmf_client.schemas import JobResult
from dldmf_model import Card

_ACCURATE_ENOUGH = 1e-3
_TRUSTED_ENOUGH = 0.97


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
    remedies = [
        f"train for longer than {card.training.seconds / 60:.2g} minutes",
        "narrow the ranges or shorten t",
        f"raise modes above {card.network.modes} in [network] if the solution has sharp fronts",
    ]
    if card.finetune:
        remedies = remedies[1:2]
        if card.finetune.method == "svd":
            remedies.insert(0, "use the method 'full'")
    if measured.unconverged:
        remedies.insert(
            0, f"leave out where the solver fails, as for {measured.unconverged} samples"
        )
    return (
        f"It is not accurate enough: its mean error is {measured.mean_error:.2%}, and for "
        f"{1 - measured.trusted_share:.0%} of μ there are times at which it misses the default "
        f"tolerance. The solver answers there. To improve it: {'; or '.join(remedies)}."
    )
