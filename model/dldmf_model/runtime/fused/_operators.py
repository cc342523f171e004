"""ONNX's operators, on arrays of symbols."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from onnx import helper

from ...support import Array
from .._accelerator import UnsupportedError
from . import _symbols as symbols
from ._symbols import each, matmul


def _is_traced(x: Array) -> bool:
    return x.dtype == object


def _cast(x: Array, dtype: Any) -> Array:
    """A traced index stays a float, and so must be whole already."""
    if not _is_traced(x):
        return x.astype(dtype)
    is_whole = all(v.operation == "floor" if symbols.stage_of(v) else v % 1 == 0 for v in x.flat)
    if not (dtype in (np.float32, np.float64) or (dtype == np.int64 and is_whole)):
        raise UnsupportedError(f"a cast to {dtype}")
    return symbols.cast(x, dtype.itemsize)


def _cast_like(x: Array, like: Array) -> Array:
    """A constant takes its size from whatever it meets."""
    sizes = [value.size for value in like.flat if isinstance(value, symbols.Symbol)]
    return _cast(x, np.dtype(f"f{sizes[0]}")) if sizes and _is_traced(x) else x


def _clip(x: Array, low: Array = None, high: Array = None) -> Array:
    x = x if low is None else each("maximum", x, low)
    return x if high is None else each("maximum", x * -1, -high) * -1


def _gemm(a: Array, b: Array, c: Array = None, **given: float) -> Array:
    product = matmul(a.T if given.get("transA") else a, b.T if given.get("transB") else b)
    return product * given.get("alpha", 1) + (0 if c is None else c * given.get("beta", 1))


def _slice(x: Array, starts: Array, ends: Array, axes: Array, steps: Array = None) -> Array:
    index = [slice(None)] * x.ndim
    for i, axis in enumerate(axes):
        index[axis] = slice(starts[i], ends[i], 1 if steps is None else steps[i])
    return x[tuple(index)]


def _pad(x: Array, pads: Array, value: Array = None, *, mode: bytes = b"constant") -> Array:
    filling = 0.0 if value is None else value.item()
    return np.pad(x, pads.reshape(2, -1).T, mode.decode(), constant_values=filling)  # type: ignore[call-overload]


_ELEMENTWISE = "Abs Cos Equal Exp Floor Log Round Sigmoid Sin Sqrt Tanh"
ONNX_OPERATORS: dict[str, Callable[..., Any]] = {
    **{name: partial(each, name.lower()) for name in _ELEMENTWISE.split()},
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": lambda a, b: a // b if a.dtype.kind == "i" else each("divide", a, b),
    "Neg": lambda x: x * -1,
    "Reciprocal": partial(each, "divide", 1.0),
    "Clip": _clip,
    "Where": symbols.where,
    "MatMul": matmul,
    "Gemm": _gemm,
    "Cast": lambda x, to: _cast(x, helper.tensor_dtype_to_np_dtype(to)),
    "CastLike": _cast_like,
    "Constant": lambda value_float: value_float,
    "Identity": lambda x: x,
    "Shape": lambda x, start=0, end=None: np.array(x.shape[start:end], np.int64),
    "Reshape": lambda x, shape, allowzero=0: x.reshape(shape),
    "Expand": lambda x, shape: np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(shape))),
    "Squeeze": lambda x, axes=None: x.squeeze(axes if axes is None else tuple(axes)),
    "Unsqueeze": lambda x, axes: np.expand_dims(x, tuple(axes)),
    "Transpose": lambda x, perm: x.transpose(perm),
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "Split": lambda x, axis, num_outputs: tuple(np.split(x, num_outputs, axis)),
    "Slice": _slice,
    "Pad": _pad,
    "Gather": lambda x, index, axis=0: x.take(index, axis),
    "GatherElements": lambda x, index, axis: symbols.look_up(x, index),
}
