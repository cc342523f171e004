"""Make checkpoints from the equation alone, and measure them."""

from ._errors import TrainingError
from ._evaluate import Case, Score, evaluate, metrics
from ._finetune import finetune
from ._run import Progress
from ._train import train

__all__ = ["Case", "Progress", "Score", "TrainingError", "evaluate", "finetune", "metrics", "train"]
