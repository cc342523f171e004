"""The latent ODEs dz/dt = f(z, h_param)."""

from ._modal import ModalDynamics
from ._neural import NeuralDynamics
from ._quadratic import QuadraticDynamics
from ._relaxing import RelaxingDynamics
from ._settling import SettlingDynamics
from ._stepped import SteppedDynamics

__all__ = [
    "ModalDynamics",
    "NeuralDynamics",
    "QuadraticDynamics",
    "RelaxingDynamics",
    "SettlingDynamics",
    "SteppedDynamics",
]
