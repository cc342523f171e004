"""Running a small network in one native call.

A general runtime spends more time between so small a network's operations than in them. Here a
function is traced for one μ, time and point (`_symbols`, `_onnx`), and assembled into a program
(`_assembler`, `_program`) for a vector machine that LLVM builds for this CPU (`_machine`). The
machine is the same for every model, so no native code ever comes from a checkpoint.
"""

from . import _symbols as symbols
from ._onnx import FusedGraph, examine
from ._program import Program
from ._symbols import Stage, UnsupportedError

__all__ = ["FusedGraph", "Program", "Stage", "UnsupportedError", "examine", "symbols"]
