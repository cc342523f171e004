"""An optional accelerator, which runs a small network in one native call.

A general runtime spends more time between so small a network's operations than in them. Here a
function is traced for one μ, time and point (`_symbols`, `_onnx`), and assembled into a program
(`_assembler`, `_program`) for a vector machine that LLVM builds for this CPU (`_machine`). The
machine is the same for every model, so no native code ever comes from a checkpoint. It checks no
bounds, so a program checks its arrays' shapes first (`_layout`). Each program is compared with
onnxruntime or numpy before it is used.
"""

from ._machine import obstacle
from ._onnx import FusedGraph, mark_symmetry
from ._program import RowProgram

__all__ = ["FusedGraph", "RowProgram", "mark_symmetry", "obstacle"]
