"""The DLDMF network in torch. Serving on a CPU never imports it."""

from ._export import export_graphs
from ._network import Network, load_network
from ._parts import Blueprint
from ._precision import full_precision
from .decoders import ReducedDecoder
from .dynamics import SteppedDynamics

__all__ = [
    "Blueprint",
    "Network",
    "ReducedDecoder",
    "SteppedDynamics",
    "export_graphs",
    "full_precision",
    "load_network",
]
