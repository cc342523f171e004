"""Make checkpoints from the equation alone, and measure them."""

from ._corners import Corner, try_corners
from ._errors import TrainingError
from ._evaluate import Case, Score, evaluate, evaluate_against, metrics
from ._finetune import finetune
from ._remeasure import remeasure
from ._run import Progress
from ._survey import Survey, survey
from ._train import has_interrupted_run, train
from ._trainable import training_obstacle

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
    "training_obstacle",
    "try_corners",
]
