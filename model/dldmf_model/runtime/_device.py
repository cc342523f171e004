"""Choosing between the CPU and CUDA."""

import ctypes
import os
from typing import Literal, TypeAlias, get_args

from ..support import DeviceError, unknown

Device: TypeAlias = Literal["auto", "cpu", "cuda"]


def choose_device(device: str) -> Literal["cpu", "cuda"]:
    if device not in get_args(Device):
        raise DeviceError(unknown("device", device, get_args(Device)))
    if device == "cpu":
        return "cpu"
    obstacle = _cuda_obstacle()
    if obstacle and device == "cuda":
        raise DeviceError(f"CUDA was asked for, but {obstacle}. Use the device 'cpu' or 'auto'")
    return "cpu" if obstacle else "cuda"


def _cuda_obstacle() -> str | None:
    # Looking for the driver first spares a machine without one the seconds of importing torch.
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return "no NVIDIA driver is installed"
    import torch

    return None if torch.cuda.is_available() else f"torch {torch.__version__} finds no GPU"
