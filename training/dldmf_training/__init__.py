"""Make checkpoints from the equation alone."""

from ._errors import TrainingError
from ._train import Progress, train

__all__ = ["Progress", "TrainingError", "train"]
