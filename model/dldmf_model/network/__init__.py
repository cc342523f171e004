"""The DLDMF network. This is the only part of the package that needs torch."""

from ._backend import TorchBackend, load_network
from ._export import export_graphs
from ._network import Network
from ._parts import Blueprint
from ._precision import full_precision

__all__ = [
    "Blueprint",
    "Network",
    "TorchBackend",
    "export_graphs",
    "full_precision",
    "load_network",
]
