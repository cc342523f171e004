"""Running a network with torch, which is how CUDA serves it."""

from ._backend import TorchBackend

__all__ = ["TorchBackend"]
