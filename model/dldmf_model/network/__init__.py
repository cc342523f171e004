"""The DLDMF network. This is the only part of the package that needs torch."""

from ._backend import TorchBackend, load_network
from ._export import export_onnx
from ._network import Network

__all__ = ["Network", "TorchBackend", "export_onnx", "load_network"]
