"""What a first look at a spec finds."""

from dataclasses import dataclass

from dldmf_model.problem import NetworkSettings, Scales, TrainingSettings
from dldmf_model.support import Coordinates

from ._corners import Corner


@dataclass(frozen=True)
class Survey:
    scales: Scales
    network: NetworkSettings
    training: TrainingSettings
    """Both are the spec's, with the choices that it left open made."""
    corners: list[Corner]
    notes: list[str]
    """What its author should know before training, in whole sentences."""
    truncation: float = 0.0
    """For the physics loss: the relative error that its modes leave, at the worst corner. For
    projected dynamics: the tolerance that the solver could keep."""
    nodes: Coordinates | None = None
    """For runs: those of the reduced basis. For projected dynamics: the mesh's edges."""
