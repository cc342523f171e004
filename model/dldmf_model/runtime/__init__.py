"""Running a trained network: in onnxruntime, in the fused kernel, or with torch on CUDA."""

from ._accelerator import RowFunction
from ._backend import Backend
from ._device import Device, choose_device
from ._onnx_backend import OnnxBackend
from ._surrogate import Surrogate

__all__ = ["Backend", "Device", "OnnxBackend", "RowFunction", "Surrogate", "choose_device"]
