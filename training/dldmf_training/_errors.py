from dldmf_model import DldmfError


class TrainingError(DldmfError):
    """A run ended with nothing fit to publish."""

    code = "training_failed"
