"""Make checkpoints from the equation alone, and measure them."""

from ._corners import Corner
from ._errors import TrainingError
from ._evaluate import Case, Score, evaluate, evaluate_against, metrics
from ._findings import Survey
from ._finetune import finetune
from ._remeasure import remeasure
from ._run import Progress
from ._survey import survey
from ._train import has_interrupted_run, train

__all__ = [
    "Case",
    "Corner",
    "Progress",
    "Score",
    "Survey",
    "TrainingError",
    "evaluate",
    "evaluate_against",
    "finetune",
    "has_interrupted_run",
    "metrics",
    "remeasure",
    "survey",
    "train",
]
