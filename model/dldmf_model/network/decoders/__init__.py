"""The decoders, which fuse z, h_param and h_x into the solution."""

from ._concat import ConcatDecoder
from ._direct import DirectDecoder
from ._reduced import ReducedDecoder
from ._separable import SeparableDecoder

__all__ = ["ConcatDecoder", "DirectDecoder", "ReducedDecoder", "SeparableDecoder"]
